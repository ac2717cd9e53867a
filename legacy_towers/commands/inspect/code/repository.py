"""The files of a folder of code, each read at most once, and which of them are entry points."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ....errors import Failure
from ....tf1 import outline
from ....tf1.python2.evidence import python2_evidence
from .notebooks import read_notebook
from .sources import Source, last_name

KINDS = (".py", ".sh", ".bash", ".ipynb")

_WANTED = (*KINDS, ".pyx", ".so", ".proto", ".c", ".cc", ".cpp", ".cu", ".md", ".rst")
_DEEPEST = 6
_LARGEST_FILE = 2 << 20
_LARGEST_NOTEBOOK = 50 << 20  # most of one is its pictures

# Calls that a module makes to set itself up, and that do not make it a script.
_SETTING_UP = ("DEFINE_", "add", "append", "insert", "use", "set", "filter", "simplefilter", "register", "seed")


def files_under(folder: Path) -> Iterator[Path]:
    """Those outside hidden folders and Python environments. Pipes and broken links are left out."""
    for parent, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        is_deepest = len(Path(parent).relative_to(folder).parts) == _DEEPEST
        kept = (name for name in folders if not name.startswith(".") and name not in ("site-packages", "__pycache__"))
        folders[:] = [] if is_deepest else sorted(kept)

        files = (Path(parent, name) for name in sorted(names) if _is_wanted(name))
        yield from filter(os.path.isfile, files)


def _is_wanted(name: str) -> bool:
    is_text = name.startswith(("README", "requirements"))
    return (name.endswith(_WANTED) or is_text) and not name.startswith(".")


def is_requirements(path: Path) -> bool:
    return path.name.startswith("requirements") and path.suffix == ".txt"


def tidy(path: Path | str) -> Path:
    return Path(os.path.normpath(path))


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = tidy(root)
        self._read: dict[Path, Source | Failure] = {}

    @cached_property
    def files(self) -> list[Path]:
        return list(files_under(self.root))

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        """The files and folders that each name could mean in an import."""
        places = defaultdict(list)
        folders = {folder for file in self.files if file.suffix == ".py" for folder in self.folders_above(file)}
        for path in (*self.files, *sorted(folders - {self.root})):
            places[path.name.partition(".")[0]].append(path)
        return places

    def folders_above(self, file: Path) -> list[Path]:
        """From the file's own folder up to the root."""
        depth = len(Path(os.path.relpath(file, self.root)).parts)
        return list(file.parents)[:depth]

    def read(self, path: Path) -> Source | Failure:
        if path not in self._read:
            try:
                self._read[path] = _read(path)
            except Failure as failure:
                self._read[path] = failure
            except OSError as error:
                self._read[path] = Failure(f"{path} cannot be read: {error.strerror}.")
            except (RecursionError, MemoryError):
                self._read[path] = TooLarge(f"{path} was not read, since it nests too deeply.")
        return self._read[path]

    def text(self, path: Path) -> str:
        """A shell script or a README, with its continued lines joined. Empty if it is huge or cannot be read."""
        if not os.access(path, os.R_OK) or path.stat().st_size > _LARGEST_FILE:
            return ""
        return path.read_text("utf-8-sig", "replace").replace("\\\n", " ").replace("\0", "")


class TooLarge(Failure):
    """A file that we do not read, though Python may well run it."""


def _read(path: Path) -> Source:
    is_notebook = path.suffix == ".ipynb"
    limit = _LARGEST_NOTEBOOK if is_notebook else _LARGEST_FILE
    if path.stat().st_size > limit:
        raise TooLarge(f"{path} was not read, since it is over {limit >> 20} MB.")
    if is_notebook:
        return read_notebook(path)
    return Source(path, outline.parse(path), python2_evidence(path.read_bytes()))


def is_test(source: Source) -> bool:
    """A file such as `test_net.py` is often a script that scores a model, and has no tests."""
    stem = source.path.stem
    is_named_so = stem.startswith("test_") or stem.endswith(("_test", "_tests", "_unittest"))
    tests = {scope.name for scope in source.definitions if scope.name.startswith("test")}
    called = {call.func.id for _, call, _ in source.nodes(ast.Call) if isinstance(call.func, ast.Name)}
    return is_named_so and (bool(tests - called) or "unittest" in imported_names(source))


def is_for_pytest(source: Source) -> bool:
    """It has tests, and no main block to start them."""
    return is_test(source) and not source.main.nodes


def imported_names(source: Source) -> set[str]:
    """Every part of every name that it imports."""
    names: set[str] = set()
    for _, node, _ in source.nodes(ast.Import, ast.ImportFrom):
        for name in (getattr(node, "module", None) or "", *(alias.name for alias in node.names)):
            names.update(name.split("."))
    return names


def works_when_started(source: Source) -> bool:
    """Whether its top level does more than define things, as a script without a main block does."""
    for node, _ in source.top.nodes:
        match node:
            case ast.With() | ast.While():
                return True
            case ast.Call(func=function) if last_name(function).endswith(("Session", "parse_args")):
                return True
            case ast.Expr(value=ast.Call(func=function)) if not last_name(function).startswith(_SETTING_UP):
                return True
    return False
