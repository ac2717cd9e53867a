"""Tells libraries, which keep today's TensorFlow, from the owner's code."""

import sys
import sysconfig
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}

# Libraries that need TensorFlow 1 themselves, and the first major version that does not.
_TF1_LIBRARIES = {"tensorlayer": 2, "tflearn": 1, "sonnet": 2, "bilm": 1}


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
    places = [place for place in (file, *file.parents) if place.stem == top]
    return _versions(places[-1].parent).get(top, "") if places else ""


@cache
def _versions(folder: Path) -> dict[str, str]:
    """The version of each top module that pip has put in a folder."""
    versions = {}
    for distribution in distributions(path=[str(folder)]):
        # A clone's own egg-info has no RECORD.
        record = distribution.read_text("RECORD") or ""
        paths = [line.partition(",")[0] for line in record.splitlines()]
        tops = {path.partition("/")[0].removesuffix(".py") for path in paths}
        if tops:
            versions.update(dict.fromkeys(tops, distribution.version))
    return versions
