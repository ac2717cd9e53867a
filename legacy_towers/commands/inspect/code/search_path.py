"""Where an entry point's imports are found, and the folder, `-m` and PYTHONPATH that it needs for that."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from .repository import Repository, tidy
from .sources import Scope, Source, last_name, text_of

_SAME_PATH = ("abspath", "realpath", "normpath", "expanduser", "str", "Path", "resolve", "absolute")
_SOURCE_FOLDERS = ("src", "lib", "python")  # these often have an `__init__.py` that means nothing
_HOOKS = ("distutils", "six")  # served by a finder of their own, on some versions


class SearchPath:
    """It grows as the program's files add to `sys.path`, and as an import is found only elsewhere in the repository."""

    def __init__(self, repository: Repository, script: Path, given: Sequence[Path] = ()) -> None:
        self.repository = repository
        self.script = script
        self.folders = [script.parent, *given]
        self.lacking: list[Path] = []  # folders that the command must put on the path
        self.working_folder: Path | None = None  # set if the program adds a folder that is relative to it
        self.imports_neighbours = False  # whether anything was found in the script's own folder

    def follow(self, source: Source) -> None:
        """Adds what a file adds to `sys.path`."""
        for added in _added_paths(source):
            for start in (self.working_folder or self.script.parent, *self.repository.folders_above(self.script)):
                folder = tidy(start / added)
                if os.path.isdir(folder) and folder != self.script.parent:
                    if os.path.isabs(added):
                        folder = tidy(self.repository.root / os.path.relpath(folder, self.repository.root))
                    else:
                        self.working_folder = self.working_folder or start
                    self.folders.append(folder)
                    break

    def find(self, module: str, importer: Path, may_add: bool) -> Path | None:
        """The folder in which the module's first name is the user's own file or package."""
        top = module.partition(".")[0]
        if top in sys.builtin_module_names or top in ("tensorflow", "__future__"):
            return None

        holders = [folder for folder in self.folders if _holds(folder, top, is_regular=True)]
        if not holders and not is_installed(top):
            holders = [folder for folder in self.folders if _holds(folder, module, is_regular=False)]
            if not holders and may_add and (other := self._elsewhere(module, importer)):
                self.lacking.append(other)
                self.folders.append(other)
                holders = [other]
            holders = holders or [folder for folder in self.folders if self._has_code(folder / top)]

        self.imports_neighbours |= holders[:1] == [self.script.parent]
        return holders[0] if holders else None

    def _has_code(self, folder: Path) -> bool:
        return os.path.isdir(folder) and any(folder in file.parents for file in self.repository.files)

    def _elsewhere(self, module: str, importer: Path) -> Path | None:
        """The nearest folder that has the module. A module of another package would not be meant."""
        top = module.partition(".")[0]
        root = self.repository.root
        above = [*self.repository.folders_above(importer), *self.repository.folders_above(self.script)]
        others = [path.parent for path in self.repository.by_name.get(top, ())]
        others = [folder for folder in others if folder.name in _SOURCE_FOLDERS or not is_package(folder)]
        others.sort(key=lambda folder: len(Path(os.path.relpath(folder, importer.parent)).parts))
        outside = [tidy(root / os.pardir)] if root.resolve().name == top and is_package(root) else []
        return next((folder for folder in (*above, *others, *outside) if _holds(folder, module, False)), None)


def is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _holds(folder: Path, module: str, is_regular: bool) -> bool:
    """A folder without `__init__.py` is a package too, but only if nothing regular has its name."""
    top, *rest = module.split(".")
    if os.path.isfile(folder / f"{top}.py") or is_package(folder / top):
        return True
    if is_regular or not os.path.isdir(folder / top):
        return False
    return _holds(folder / top, ".".join(rest), is_regular) if rest else any((folder / top).glob("*.py"))


def is_installed(top: str) -> bool:
    is_hooked = top in _HOOKS and installed_spec("setuptools") is not None
    return (
        top in sys.builtin_module_names
        or top in ("__main__", "legacy_towers")
        or is_hooked
        or bool(installed_spec(top))
    )


@cache
def installed_spec(top: str) -> ModuleSpec | None:
    """Finds a package without importing it. The working folder is on our own path only by chance."""
    spec = PathFinder.find_spec(top, [folder for folder in sys.path if folder not in ("", os.getcwd())])
    others = (finder for finder in sys.meta_path if finder is not PathFinder and hasattr(finder, "find_spec"))
    return spec or next(filter(None, (finder.find_spec(top, None) for finder in others)), None)


def _added_paths(source: Source) -> Iterator[str]:
    for scope, node, _ in source.nodes(ast.Call, ast.AugAssign, ast.Assign):
        for argument in _put_on_path(scope, node):
            if (path := _path_value(argument, source)) is not None:
                yield path
            elif scope.name:
                # As in `def add_path(path): sys.path.insert(0, path)`.
                calls = (call for _, call, _ in source.nodes(ast.Call) if last_name(call.func) == scope.name)
                yield from filter(None, (_path_value(value, source) for call in calls for value in call.args))


def _put_on_path(scope: Scope, node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(func=ast.Attribute(value=target), args=[*_, value]):
            pass
        case ast.AugAssign(target=target, value=value) | ast.Assign(targets=[target], value=value):
            pass
        case _:
            return []
    if last_name(target) != "path" or scope.dotted(target) not in ("sys.path", "os.sys.path"):
        return []
    lists = [part for part in ast.walk(value) if isinstance(part, ast.List)]
    return [item for part in lists for item in part.elts] or [value]


def _path_value(node: ast.AST, source: Source, seen: tuple[ast.AST, ...] = ()) -> str | None:
    """Works out a path that is made of literals, `__file__` and the functions of `os.path`."""

    def value(part: ast.AST) -> str | None:
        return None if part in seen else _path_value(part, source, (*seen, node))

    def joined(parts: Sequence[ast.AST], separator: str) -> str | None:
        values = [value(part) for part in parts]
        return None if None in values else separator.join(filter(None, values))

    def parent(part: ast.AST) -> str | None:
        path = value(part)
        return None if path is None else os.path.normpath(os.path.join(path, os.pardir))

    match node:
        case ast.Constant(value=str()):
            return text_of(node).replace("\0", "")
        case ast.Name(id="__file__"):
            return os.path.abspath(source.path)
        case ast.Name(id=name):
            assigned = (other for _, other, _ in source.nodes(ast.Assign) if last_name(other.targets[0]) == name)
            return next((value(other.value) for other in assigned), None)
        case ast.Attribute(attr="pardir"):
            return os.pardir
        case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
            return joined([left, right], os.sep if isinstance(operator, ast.Div) else "")
        case ast.Attribute(inner, "parent") | ast.Call(ast.Attribute(attr="dirname") | ast.Name("dirname"), [inner]):
            return parent(inner)
        case ast.Call(function, arguments) if last_name(function) == "join":
            return joined(arguments, os.sep)
        case ast.Call(function) if last_name(function) in ("getcwd", "cwd"):
            return os.curdir
        case ast.Call(function, [inner]) | ast.Call(ast.Attribute(inner) as function) if (
            last_name(function) in _SAME_PATH
        ):
            return value(inner)
    return None
