"""What would stop a program: files that cannot be read, missing packages and names, and code that must be compiled."""

import ast
import io
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from ....errors import Failure
from ....tf1 import coverage, wheels
from ....tf1.names import originals, views_for
from ....tf1.versions import Dialect
from . import compiled
from .program import Import, Program
from .readmes import requirement_for
from .repository import Repository, TooLarge
from .search_path import is_installed
from .sources import Reach, Scope, catches_absence, last_name

# Modules that pip knows by another name.
_PACKAGES = {
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "future": "future",
    "past": "future",
    "PIL": "pillow",
    "pyximport": "cython",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


@dataclass(frozen=True)
class Obstacle:
    place: str
    message: str
    reach: Reach

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


def obstacles(program: Program, dialect: Dialect) -> Iterator[Obstacle]:
    for scope, node, reach in program.nodes(ast.Import, ast.ImportFrom, ast.Call, ast.Constant):
        messages = [message for found in program.imports.get(node, ()) for message in _import_fails(found, program)]
        if isinstance(node, ast.Call) and last_name(node.func) == "load_op_library":
            messages += compiled.op_library_fails(node, scope.source, program.repository)
        elif isinstance(node, ast.Call) and last_name(node.func) in ("CDLL", "LoadLibrary", "load_library"):
            messages += compiled.shared_library_fails(node, scope.source, program.repository)
        if reach >= Reach.POSSIBLE:
            yield from (Obstacle(scope.source.place(node.lineno), message, reach) for message in messages)

    for place, name, reach in library_names(program):
        with suppress(wheels.NotFetched):
            if message := explain_missing(name, dialect):
                yield Obstacle(place, message, reach)
    yield from _failed_fallbacks(program, dialect)


def _failed_fallbacks(program: Program, dialect: Dialect) -> Iterator[Obstacle]:
    """Where the imports under `try` fail, those under `except` have no alternative."""
    for scope, node, reach in program.nodes(ast.Try):
        handlers = [handler for handler in node.handlers if catches_absence(handler)]
        if handlers and reach >= Reach.POSSIBLE and any(_failed_imports(node.body, scope, program, dialect)):
            for line, message in _failed_imports(handlers[0].body, scope, program, dialect):
                yield Obstacle(scope.source.place(line), message, reach)


def _failed_imports(
    block: list[ast.stmt], scope: Scope, program: Program, dialect: Dialect
) -> Iterator[tuple[int, str]]:
    for statement in block:
        imports = program.imports.get(statement, ())
        messages = [message for found in imports for message in _import_fails(found, program)]
        if not any(found.is_own for found in imports):
            with suppress(wheels.NotFetched):
                messages += filter(None, (explain_missing(name, dialect) for name in _names_in(statement, scope)))
        yield from ((statement.lineno, message) for message in messages)


def unchecked_names(program: Program, dialect: Dialect) -> set[str]:
    """Those that only 1.15's sources could tell, if they have not been fetched."""
    names = set()
    for _, name, _ in library_names(program):
        try:
            explain_missing(name, dialect)
        except wheels.NotFetched:
            names.add(name)
    return names


def library_names(program: Program) -> Iterator[tuple[str, str, Reach]]:
    return ((scope.source.place(node.lineno), name, reach) for scope, node, name, reach in library_uses(program))


def library_uses(program: Program) -> Iterator[tuple[Scope, Any, str, Reach]]:
    """Each use of a library's name, in full, but for the names that the program itself gives to a library."""
    own = {found.module.partition(".")[0] for imports in program.imports.values() for found in imports if found.is_own}
    own.discard("tensorflow")
    stores = (found for source in program.imported_sources for found in source.nodes(ast.Attribute))
    added = tuple(f"{scope.dotted(node)}." for scope, node, _ in stores if isinstance(node.ctx, ast.Store))

    for scope, node, reach in program.nodes(ast.Import, ast.ImportFrom, ast.Attribute):
        for name in _names_in(node, scope):
            if name.partition(".")[0] not in ("", *own) and not f"{name}.".startswith(added):
                yield scope, node, name, reach


def _names_in(node: ast.AST, scope: Scope) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [] if node.level else [f"{node.module}.{alias.name}".removesuffix(".*") for alias in node.names]
    return [scope.dotted(node)]


@cache
def explain_missing(name: str, dialect: Dialect) -> str | None:
    """Only the libraries that we adapt are checked. To check another, we would have to import it."""
    name = name.replace("tensorflow_core", "tensorflow")
    views = views_for(*dialect)
    top = name.partition(".")[0]
    if top not in views.table or not is_available(top, dialect.python2):
        return None
    try:
        with wheels.without_fetching(), redirect_stderr(io.StringIO()):  # Keras announces itself
            missing = coverage.first_missing(name, views)
            return missing and views.explain_missing(missing)
    except wheels.NotFetched:
        raise
    except (Failure, ImportError) as error:
        return f"{name} cannot be loaded: {error}"


def is_available(top: str, python2: bool) -> bool:
    """Whether a module is installed, or we offer it ourselves."""
    if top in (*originals.FOLDERS, "tensorflow_core") or is_installed(top):
        return True
    entry = views_for(python2).table.get(top)
    return entry is not None and top not in entry.sources


def _import_fails(found: Import, program: Program) -> Iterator[str]:
    for file in found.files:
        failure = program.repository.read(file)
        if isinstance(failure, Failure) and not isinstance(failure, TooLarge):
            yield str(failure)

    top = found.module.partition(".")[0]
    if found.absent:
        yield from compiled.module_fails(found.absent, program)
    elif not found.is_own and not is_available(top, python2=True):
        unbuilt = compiled.place_of_module(top, program.repository)
        yield from compiled.module_fails(unbuilt, program) if unbuilt else [_missing_package(top, program.repository)]


def _missing_package(top: str, repository: Repository) -> str:
    if top in sys.stdlib_module_names:
        return f"the module {top} is missing from this build of Python."
    if package := _PACKAGES.get(top) or requirement_for(top, repository):
        return f"the module {top} is missing: pip install {package}"
    return f"the module {top} is missing: install the package that has it."
