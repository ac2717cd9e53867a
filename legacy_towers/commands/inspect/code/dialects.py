"""What a program's files show about the Python, TensorFlow and installed packages that it was written for."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path

from ....tf1.installed import is_library, needs_tf1
from ....tf1.names import views_for
from ....tf1.older.evidence import last_version_for_call, last_version_with
from ....tf1.versions import Dialect
from .obstacles import Obstacle, explain_missing, is_available, library_names
from .program import Program
from .repository import Repository
from .search_path import installed_spec
from .sources import Reach, text_of

_ONLY_TENSORFLOW_1 = re.compile(rb"\btf\.(contrib|placeholder|Session|get_variable|variable_scope|layers|logging)\b")
_USES_COMPAT = re.compile(rb"compat\.v[12]|tensorflow\.compat import v[12]")


def python2_signs(program: Program) -> Iterator[Obstacle]:
    """What Python 3 would stop at."""
    for source in program.imported_sources:
        sign = source.python2
        if sign and sign.certain:
            # `run` refuses such a file, and no `except ImportError` catches that.
            reach = Reach.CERTAIN if program.reach[source.top] == Reach.CERTAIN else Reach.POSSIBLE
            yield Obstacle(source.place(sign.line), sign.what, reach)

    names = {source: source.python2_names for source in program.imported_sources if source.python2}
    for scope, node, reach in program.nodes(ast.Name, ast.Call):
        if what := names.get(scope.source, {}).get(node):
            yield Obstacle(scope.source.place(node.lineno), what, reach)

    for place, name, reach in library_names(program):
        if old_name := _only_in_python2(".".join(name.split(".")[:2])):
            yield Obstacle(place, f"it uses {old_name}", reach)


@cache
def _only_in_python2(name: str) -> str | None:
    top, _, member = name.partition(".")
    if top not in views_for(python2=True).table or top in views_for(python2=False).table:
        return None
    if top not in sys.stdlib_module_names:
        return None if is_available(top, python2=False) else top

    is_submodule = top == "urllib" and member in ("error", "parse", "request", "response", "robotparser")
    is_todays = not member or is_submodule or hasattr(import_module(top), member)
    return None if is_todays or explain_missing(name, Dialect(python2=True)) else name


def older_tensorflow(program: Program) -> tuple[str, Obstacle] | None:
    """The version to ask for and the sign of it, if the program is from before 1.0.

    A stray old line in later code is not such a sign: that version's argument orders would break the rest.
    """
    signs = [
        (version, Obstacle(place, f"it uses {name.replace('tensorflow', 'tf', 1)}", reach))
        for place, name, reach in library_names(program)
        if (version := last_version_with(name))
    ]
    is_later = False
    for scope, call, reach in program.nodes(ast.Call):
        name = scope.dotted(call.func)
        is_later |= reach >= Reach.POSSIBLE and _has_later_arguments(name, call)
        if version := last_version_for_call(name, call):
            what = f"{name.replace('tensorflow', 'tf', 1)} has its older arguments"
            signs.append((version, Obstacle(scope.source.place(call.lineno), what, reach)))

    least = Reach.CERTAIN if is_later else Reach.POSSIBLE
    counted = [(version, sign) for version, sign in signs if sign.reach >= least]
    return min(counted, key=lambda found: (found[0], -found[1].reach), default=None)


def _has_later_arguments(name: str, call: ast.Call) -> bool:
    has_axis = any(word.arg == "axis" for word in call.keywords)
    starts_with_list = bool(call.args) and isinstance(call.args[0], ast.List | ast.Tuple)
    return name in ("tensorflow.concat", "tensorflow.split") and (has_axis or starts_with_list)


def old_packages(program: Program) -> set[str]:
    """The installed packages that it imports and that are TensorFlow 1 code themselves."""
    tops = {name.partition(".")[0] for _, name, reach in library_names(program) if reach >= Reach.POSSIBLE}
    return set(filter(_is_old_package, tops))


@cache
def _is_old_package(top: str) -> bool:
    is_known = top in sys.stdlib_module_names or top in views_for(python2=True).table or top == "legacy_towers"
    spec = None if is_known else installed_spec(top)
    if not spec or not spec.origin or not is_library(top, spec.origin) or needs_tf1(top, spec.origin):
        return False  # `run` needs no telling about the last two

    files = [file for folder in spec.submodule_search_locations or () for file in Path(folder).rglob("*.py")]
    texts = (file.read_bytes() for file in files or [Path(spec.origin)] if file.is_file())
    users = [text for text in texts if re.search(rb"^\s*import tensorflow", text, re.M)]
    return any(map(_ONLY_TENSORFLOW_1.search, users)) and not any(map(_USES_COMPAT.search, users))


def flags_written_the_old_way(program: Program) -> Iterator[str]:
    """Where a README or a shell script passes `--name False`, which has meant true since TensorFlow 1.5."""
    calls = (call for scope, call, _ in program.nodes(ast.Call) if ".flags.DEFINE_bool" in scope.dotted(call.func))
    booleans = {text_of(call.args[0]) for call in calls if call.args}
    for place, flag, command in _false_flags(program.repository):
        if flag in booleans and program.entry.path.stem in command:
            yield f"{place} passes `--{flag} False`"


@cache
def _false_flags(repository: Repository) -> list[tuple[Path, str, str]]:
    found = []
    for file in repository.files:
        if file.suffix in (".md", ".sh"):
            for command in repository.text(file).splitlines():
                found += [(file, flag, command) for flag in re.findall(r"--(\w+) +[Ff]alse\b", command)]
    return found
