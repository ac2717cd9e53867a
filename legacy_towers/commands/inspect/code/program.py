"""An entry point with all the files that it imports."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ....errors import Failure
from .calls import Calls
from .repository import Repository, tidy
from .search_path import SearchPath, is_installed, is_package
from .sources import Reach, Scope, Source, last_name, text_of

_IMPORTING = ("import_module", "__import__")
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w{0,99}(\.\w{1,99}){0,9}")


@dataclass(frozen=True)
class Import:
    """One module that a statement imports, and where it leads."""

    module: str
    files: tuple[Path, ...] = ()  # the user's files that it runs
    absent: Path | None = None  # where the user's package would have the module, if it has no Python file for it
    is_own: bool = False


class Program:
    def __init__(self, repository: Repository, entry: Source, python2: bool, given: Sequence[Path] = ()) -> None:
        """`given` has the folders that a shell script puts on the path."""
        self.repository = repository
        self.entry = entry
        self.python2 = python2
        self.path = SearchPath(repository, entry.path, given)
        self.sources: dict[Path, Source] = {}
        self.imports: dict[ast.AST, list[Import]] = {}
        self._load(entry)
        self._load_modules_named_in_strings()

        self.reach = Calls(entry, self.sources.values(), self._imported_by, self._is_a_librarys).reach()

    def nodes(self, *kinds: type) -> Iterator[tuple[Scope, Any, Reach]]:
        """The nodes of some kinds, in every file that may be imported, but for the guarded ones."""
        for source in self.imported_sources:
            for scope, node, reach in source.nodes(*kinds):
                reach = min(reach, self.reach.get(scope, Reach.UNCALLED))
                is_other_main = scope is source.main and source is not self.entry
                if reach > Reach.GUARDED and not is_other_main:
                    yield scope, node, reach

    @cached_property
    def imported_sources(self) -> list[Source]:
        return [source for source in self.sources.values() if source.top in self.reach]

    @cached_property
    def imported_tops(self) -> set[str]:
        """The first name of each module that its files import anywhere."""
        return {found.module.partition(".")[0] for imports in self.imports.values() for found in imports}

    def unknown_imports(self) -> list[str]:
        """The places that import a module whose name is computed."""
        calls = ((scope, call) for scope, call, reach in self.nodes(ast.Call) if reach >= Reach.POSSIBLE and call.args)
        return [
            scope.source.place(call.lineno)
            for scope, call in calls
            if last_name(call.func) in _IMPORTING and not text_of(call.args[0])
        ]

    def _load(self, source: Source) -> None:
        self.sources[source.path] = source
        self.path.follow(source)
        statements = sorted(source.nodes(ast.Import, ast.ImportFrom), key=lambda found: found[1].lineno)
        for scope, node, reach in statements:
            if scope is not source.main or source is self.entry:
                self._add(node, list(self._resolve(node, source, may_add=reach > Reach.GUARDED)))

    def _add(self, node: ast.AST, imports: list[Import]) -> None:
        self.imports[node] = imports
        for file in (file for found in imports for file in found.files):
            source = self.repository.read(file)
            if file not in self.sources and not isinstance(source, Failure):
                self._load(source)

    def _load_modules_named_in_strings(self) -> None:
        """As in `import_module(flags.model)`, where the flag's default is a module."""
        calls = (call for source in self.sources.values() for _, call, _ in source.nodes(ast.Call))
        if not any(last_name(call.func) in _IMPORTING for call in calls):
            return

        done: set[Source] = set()
        while waiting := [source for source in self.sources.values() if source not in done]:
            done.update(waiting)
            for source in waiting:
                for node in _strings_that_may_name_modules(source):
                    found = self._absolute(text_of(node), source, may_add=False)
                    if found.files:
                        self._add(node, [Import(found.module, found.files, is_own=True)])

    def _resolve(self, node: ast.Import | ast.ImportFrom, source: Source, may_add: bool) -> Iterator[Import]:
        if isinstance(node, ast.Import):
            yield from (self._absolute(alias.name, source, may_add) for alias in node.names)
            return

        module = node.module or ""
        if node.level:
            package = tidy(source.path.parent.joinpath(*[os.pardir] * (node.level - 1)))
            found = _inside(package, module, (package / "__init__.py",) if is_package(package) else ())
        else:
            found = self._absolute(module, source, may_add)
            package = self._holder(module, source, may_add=False) or Path()
        yield found

        folder = package.joinpath(*module.split("."))
        if found.is_own and not found.absent and os.path.isdir(folder):
            for alias in node.names:
                member = _inside(folder, alias.name)
                if member.files or (member.absent and not self._may_define(folder, alias.name)):
                    yield member

    def _may_define(self, package: Path, name: str) -> bool:
        if name == "*" or os.path.isfile(f"{package}.py"):
            return True
        if not is_package(package):
            return False
        # An `__init__.py` has many ways to make a name, so it is doubted only where it has no code.
        source = self.repository.read(package / "__init__.py")
        is_compiled = any(file.parent == package for file in self.repository.by_name.get(name, ()))
        return isinstance(source, Failure) or (bool(source.top.bound) and not is_compiled)

    def _absolute(self, module: str, source: Source, may_add: bool) -> Import:
        holder = self._holder(module, source, may_add)
        return Import(module) if holder is None else _inside(holder, module)

    def _holder(self, module: str, source: Source, may_add: bool) -> Path | None:
        folder = source.path.parent
        # Python 2 looked in the importing module's own package first.
        looks_beside = self.python2 and source is not self.entry and "absolute_import" not in source.top.bound
        if looks_beside and is_package(folder) and _inside(folder, module.partition(".")[0]).files:
            return folder
        return self.path.find(module, source.path, may_add)

    def _imported_by(self, node: ast.AST, source: Source) -> Iterator[tuple[Source, Reach]]:
        for found in self.imports.get(node, ()):
            is_sure = not isinstance(node, ast.Constant) or node in _default_modules(source)
            reach = Reach.CERTAIN if is_sure else Reach.POSSIBLE
            yield from ((self.sources[file], reach) for file in found.files if file in self.sources)

    def _is_a_librarys(self, dotted: str) -> bool:
        top = dotted.partition(".")[0]
        return bool(top) and top not in self.repository.by_name and is_installed(top)


def _inside(folder: Path, module: str, files: tuple[Path, ...] = ()) -> Import:
    for name in filter(None, module.split(".")):
        folder = folder / name
        if is_package(folder):
            files += (folder / "__init__.py",)
        elif os.path.isfile(f"{folder}.py"):
            return Import(module, (*files, Path(f"{folder}.py")), is_own=True)
        elif not os.path.isdir(folder):
            return Import(module, files, absent=folder, is_own=True)
    return Import(module, files, is_own=True)


def _strings_that_may_name_modules(source: Source) -> Iterator[ast.Constant]:
    """A single word is too common to count, unless it is plainly imported."""
    for _, node, _ in source.nodes(ast.Constant):
        text = text_of(node)
        is_dotted = "." in text and not text.endswith(".py")
        if _DOTTED_NAME.fullmatch(text) and (is_dotted or node in _default_modules(source)):
            yield node


@cache
def _default_modules(source: Source) -> set[ast.AST]:
    """The strings that are given to `import_module`, directly or as a flag's default."""
    calls = [call for _, call, _ in source.nodes(ast.Call) if call.args]
    arguments = [call.args[0] for call in calls if last_name(call.func) in _IMPORTING]
    flags = {last_name(argument) for argument in arguments}

    defaults: set[ast.AST] = set(arguments)
    for call in calls:
        if text_of(call.args[0]).lstrip("-") in flags - {""}:
            defaults.update(call.args[1:2], (word.value for word in call.keywords if word.arg == "default"))
    return defaults
