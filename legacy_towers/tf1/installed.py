"""Which modules are installed libraries, and which of those are old code all the same."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from traceback import walk_tb

from ..errors import OLD_CODE, UsageError

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}

# Libraries that need TensorFlow 1 themselves, and the first major version that does not.
_TF1_LIBRARIES = {"tensorlayer": 2, "tflearn": 1, "sonnet": 2, "bilm": 1}

# Old code's names are built from these, as they are today.
_NEVER_OLD = {"legacy_towers", "tensorflow", "tf_keras", "tf_slim", "keras", "numpy", *sys.stdlib_module_names}

# How Python says that a name or a module is not in today's TensorFlow.
_MISSING_NAME = re.compile(
    r"""(?:module|No module named|cannot import name '\w+' from) '(?:tensorflow|keras|tf_keras)[.']"""
    r"|is not available with Keras 3"
)

# The packages that the user has said are old code. They stay so, since a package may import its modules late.
_marked: set[str] = set()


def check_package_names(names: Iterable[str]) -> None:
    for name in names:
        if not all(part.isidentifier() for part in name.split(".")):
            raise UsageError(f"name each old package as it is imported, such as tensorflow_hub, and not {name!r}.")
        if name.partition(".")[0] in _NEVER_OLD:
            raise UsageError(
                f"{name} cannot be an old package. Old code already gets its old behaviour, so leave it out."
            )


def mark_as_old(names: Iterable[str]) -> None:
    names = set(names) - _marked
    check_package_names(names)
    for name in sorted(names & sys.modules.keys()):
        if OLD_CODE not in vars(sys.modules[name]).get("__builtins__", {OLD_CODE}):
            raise UsageError(
                f"{name} has already been imported with today's TensorFlow, so it cannot be an old package."
            )
    _marked.update(names)


def is_marked(module: str) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in _marked)


def advice_on(error: BaseException | None) -> str | None:
    """What to do if an installed package has asked today's TensorFlow for a name that it lacks."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        if package := _package_that_missed_a_name(error):
            names = ",".join(sorted({*_marked, package}))
            return (
                f"The installed package {package} was given today's TensorFlow. If it was written for TensorFlow 1, "
                f"pass --old_packages={names} to `legacy-towers run` before the script's name, "
                f"or old_packages={names.split(',')} to `tf1_imports`."
            )
        error = error.__cause__ or error.__context__
    return None


def _package_that_missed_a_name(error: BaseException) -> str | None:
    if not isinstance(error, AttributeError | ImportError) or not _MISSING_NAME.search(str(error)):
        return None
    for frame, _ in reversed(list(walk_tb(error.__traceback__))):
        spec = frame.f_globals.get("__spec__")
        module = spec.name if spec else ""
        top = module.partition(".")[0]
        if OLD_CODE in frame.f_builtins or not module:
            return None
        if top not in _NEVER_OLD:
            return top if is_library(module, frame.f_code.co_filename) else None
    return None


def is_library(module: str, file: str) -> bool:
    """Whether a module belongs to Python, to us or to a package that pip installed."""
    top = module.partition(".")[0]
    if top == __name__.partition(".")[0]:
        return True

    path = Path(file).absolute()
    is_standard = top in sys.stdlib_module_names and path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or bool(_PACKAGE_FOLDERS.intersection(path.parts)) or bool(_installed_version(top, path))


def needs_tf1(module: str, file: str) -> bool:
    """Whether a library is itself old code."""
    top = module.partition(".")[0]
    if top not in _TF1_LIBRARIES:
        return False

    major = _installed_version(top, Path(file).absolute()).partition(".")[0]
    return major.isdigit() and int(major) < _TF1_LIBRARIES[top]


def _installed_version(top: str, file: Path) -> str:
    """The version that pip has recorded beside the file's top package, as with `--target`. Empty if there is none."""
    stems = [os.path.splitext(part)[0] for part in file.parts]
    return _versions(file.parts[: stems.index(top)]).get(top, "") if top in stems else ""


@cache
def _versions(folder: tuple[str, ...]) -> dict[str, str]:
    """The version of each top module that pip has put in a folder."""
    versions = {}
    for distribution in distributions(path=[os.path.join(*folder)]):
        # A clone's own egg-info has no RECORD.
        record = distribution.read_text("RECORD") or ""
        paths = [line.partition(",")[0] for line in record.splitlines()]
        tops = {path.partition("/")[0].removesuffix(".py") for path in paths}
        if tops:
            versions.update(dict.fromkeys(tops, distribution.version))
    return versions
