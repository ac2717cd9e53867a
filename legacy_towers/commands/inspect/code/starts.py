"""How an entry point must be started for its imports and its relative paths to be found."""

import ast
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .program import Program
from .repository import is_for_pytest, tidy
from .search_path import is_installed, is_package

_LONGEST_PATH = 200


@dataclass
class Start:
    folder: Path | None = None  # the working folder, if it matters
    python_path: list[Path] = field(default_factory=list)
    module: str = ""  # for -m

    @property
    def needed_folders(self) -> list[Path]:
        """What must be on the path. `-m` puts the working folder there."""
        return [*self.python_path, self.folder] if self.module and self.folder else self.python_path

    def command(self, flags: Sequence[str], file: Path) -> str:
        words = ["legacy-towers", "run", *flags]
        words += ["-m", self.module] if self.module else []
        words += [self._spell(file)] if self.module in ("", "pytest") else []
        command = shlex.join(words)

        if self.python_path:
            folders = shlex.quote(os.pathsep.join(map(self._spell, dict.fromkeys(self.python_path))))
            kept = ":$PYTHONPATH" if os.environ.get("PYTHONPATH") else ""
            command = f"PYTHONPATH={folders}{kept} {command}"
        if self.folder and not os.path.samefile(self.folder, os.curdir):
            command = f"cd {shlex.quote(_not_a_flag(str(self.folder)))} && {command}"
        return command

    def _spell(self, path: Path) -> str:
        return _not_a_flag(os.path.relpath(path, self.folder) if self.folder else str(path))


def start_of(program: Program) -> Start:
    script, path = program.entry.path, program.path
    neighbours = [script.parent] if path.imports_neighbours else []
    if script.suffix == ".ipynb":
        return Start(script.parent if path.lacking else None, list(path.lacking))  # Jupyter works in its folder

    folder = path.working_folder or _folder_with_its_files(program)
    if is_for_pytest(program.entry):
        return Start(folder, [*path.lacking, *(neighbours if is_package(script.parent) else ())], "pytest")

    base = _base_of_relative_imports(program) or _base_of_own_package(program, folder)
    if base is None:
        return Start(folder, list(path.lacking))

    parts = Path(os.path.relpath(script.with_suffix(""), base)).parts
    folder = folder or base
    python_path = [other for other in (base, *path.lacking, *neighbours) if other != folder]
    return Start(folder, python_path, ".".join(parts).removesuffix(".__main__"))


def _base_of_relative_imports(program: Program) -> Path | None:
    """The folder above its top package, if it has relative imports, which work only under `-m`."""
    script = program.entry.path
    level = max((node.level for _, node, reach in program.entry.nodes(ast.ImportFrom) if reach), default=0)
    if not level:
        return None

    # A repository's own folder may have a needless `__init__.py`.
    root = Path(os.path.abspath(program.repository.root))
    imports = ((scope.source.path, node.level) for scope, node, _ in program.nodes(ast.ImportFrom) if node.level)
    is_root_used = any(_above(Path(os.path.abspath(file)), level - 1) == root for file, level in imports)

    def is_in_package(depth: int) -> bool:
        folder = Path(os.path.abspath(_above(script, depth)))
        return folder != folder.parent and is_package(folder) and (is_root_used or folder != root)

    while is_in_package(level):
        level += 1
    return _above(script, level)


def _base_of_own_package(program: Program, working_folder: Path | None) -> Path | None:
    """The folder above it that its imports need, where `-m` is a shorter way to put that on the path."""
    script, path = program.entry.path, program.path
    for base in path.lacking:
        names = Path(os.path.relpath(script.with_suffix(""), base)).parts
        # A folder without `__init__.py` loses to an installed package of its name, such as Python's own `test`.
        is_found = all(map(str.isidentifier, names)) and (is_package(base / names[0]) or not is_installed(names[0]))
        if is_found and working_folder in (None, base) and not path.imports_neighbours:
            return base
    return None


def _above(file: Path, levels: int) -> Path:
    return tidy(file.parent.joinpath(*[os.pardir] * levels))


def _folder_with_its_files(program: Program) -> Path | None:
    """The folder that has a relative path that it names, such as `data/vocab.txt`, or else that path's folder."""
    paths = {text for source in program.imported_sources for text in source.strings if _looks_like_path(text)}
    parents = {os.path.dirname(path) for path in paths}
    for names in (paths, {parent for parent in parents if parent.strip("./")}):
        for folder in program.repository.folders_above(program.entry.path):
            if any(os.path.exists(folder / name) and not is_package(folder / name) for name in names):
                return folder
    return None


def _looks_like_path(text: str) -> bool:
    is_relative = len(text) < _LONGEST_PATH and not text.startswith("/") and bool(text.strip("./"))
    return is_relative and ("/" in text or "." in text) and not text.endswith(".py")


def _not_a_flag(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
