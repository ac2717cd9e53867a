"""What a program's files show about the Python and the installed packages that it was written for."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path

from ....tf1.installed import is_library, needs_tf1
from ....tf1.names import views_for
from ....tf1.versions import Dialect
from .obstacles import Obstacle, explain_missing, is_available, library_names
from .program import Program
from .search_path import installed_spec
from .sources import Reach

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
    # Their objects had `iteritems` on Python 3 as well.
    has_lookalikes = bool(program.imported_tops & {"pandas", "sortedcontainers"})
    for scope, node, reach in program.nodes(ast.Name, ast.Call):
        if what := names.get(scope.source, {}).get(node):
            surest = Reach.POSSIBLE if has_lookalikes and isinstance(node, ast.Call) else Reach.CERTAIN
            yield Obstacle(scope.source.place(node.lineno), what, min(reach, surest))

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
