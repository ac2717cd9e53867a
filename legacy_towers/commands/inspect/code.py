"""Describing a folder of old code without running it: its scripts, its Python, and what it needs that is missing."""

import ast
import os
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from ...console import counted, listing
from ...errors import Failure
from ...tf1 import coverage, outline
from ...tf1.names import views_for
from ...tf1.python2.evidence import python2_evidence
from .findings import Caveat, Findings, next_step
from .repositories import describe_repositories

_DEEPEST = 3
_MOST_FILES = 1000
_MOST_SCRIPTS_SHOWN = 8
_LARGEST_FILE = 2 << 20
_SIGNS_OF_TOWERS = (b"average_gradients", b"tower", b"/gpu:%", b"/gpu:{")
_PACKAGES = {
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "yaml": "pyyaml",
    "PIL": "pillow",
}


def python_files(folder: Path) -> list[Path]:
    """Those near the top, outside hidden folders and Python environments."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        is_deepest = len(Path(parent).relative_to(folder).parts) == _DEEPEST
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        if is_deepest or is_environment:
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith("."))

        files = (Path(parent, name) for name in sorted(names) if name.endswith(".py"))
        found += [file for file in files if os.path.isfile(file)]
    return found


def describe_code(folder: Path, files: list[Path]) -> Findings:
    yield f"{folder}: {counted(len(files), 'Python file')}, read without running them"
    small_files = [file for file in files if file.stat().st_size <= _LARGEST_FILE][:_MOST_FILES]
    if len(small_files) < len(files):
        yield Caveat(f"  only {len(small_files)} were read; inspect a subfolder for the others")

    trees = {}
    for file in small_files:
        try:
            trees[file] = outline.parse(file)
        except (Failure, OSError) as error:
            yield Caveat(f"  {error}")

    # Which Python it is for.
    signs = {file: python2_evidence(file.read_bytes()) for file in trees}
    python2 = [f"{file}, line {sign.line}: {sign.what}" for file, sign in signs.items() if sign]
    if python2:
        yield f"  it is Python 2, by {counted(len(python2), 'file')}, such as {python2[0]}"
    else:
        yield "  nothing shows Python 2. If it was, pass --python2 to `run`: there, / between integers rounds down"

    # What it needs that is not here.
    yield from _missing_packages(trees, python_files(folder))
    yield from _missing_names(list(trees))

    # What to run next.
    run = ["run", "--python2"] if python2 else ["run"]
    described: set[Path] = set()
    yield from describe_repositories(folder, list(trees), run, described)
    yield from _other_scripts({file: tree for file, tree in trees.items() if file not in described}, run)


def _other_scripts(trees: dict[Path, ast.Module], run: list[str]) -> Findings:
    scripts = [file for file, tree in trees.items() if _is_script(file, tree)]
    scripts.sort(key=lambda file: (not _has_towers(file), "train" not in file.name))
    for file in scripts[:_MOST_SCRIPTS_SHOWN]:
        yield f"{file}: a script with towers" if _has_towers(file) else f"{file}: a script"
        yield next_step("run it as it is", *run, file)
    if len(scripts) > _MOST_SCRIPTS_SHOWN:
        yield f"other scripts, which `run` takes likewise: {listing(scripts[_MOST_SCRIPTS_SHOWN:])}"


def _is_script(file: Path, tree: ast.Module) -> bool:
    """It has a main block, or opens a Session as it is imported. Our own drop-ins are not among them."""
    if "legacy_towers" in _imported(tree):
        return False
    at_top = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    text = "\n".join(map(ast.unparse, at_top))
    return file.name != "setup.py" and ("'__main__'" in text or "Session(" in text)


def _has_towers(file: Path) -> bool:
    source = file.read_bytes()
    return any(sign in source for sign in _SIGNS_OF_TOWERS)


def _missing_names(files: list[Path]) -> Findings:
    unchecked = set()
    for file in files:
        for missing in coverage.missing_names(file.read_bytes(), str(file)):
            if missing.is_certain:
                yield Failure(f"{file}, line {missing.line}: {missing.message}")
            else:
                unchecked.add(missing.name.replace("tensorflow.", "tf.", 1))
    if unchecked:
        names = listing(sorted(unchecked - {name.rpartition(".")[0] for name in unchecked}), 3)
        yield Caveat(f"  not checked, since TensorFlow 1.15's sources have not been fetched: {names}")
        yield next_step("get them, and then inspect again", "fetch")


def _missing_packages(trees: dict[Path, ast.Module], all_files: list[Path]) -> Findings:
    # Scripts add their subfolders to the path, so any file or folder may be what an import means.
    own = {part for file in all_files for part in file.with_suffix("").parts}
    own |= {file.resolve().parent.name for file in all_files}
    offered = views_for(python2=True).table

    users: dict[str, list[Path]] = {}
    for file, tree in trees.items():
        for module in sorted(set(_imported(tree)) - own):
            is_python2s_own = module in offered and module not in offered[module].sources
            if not is_python2s_own and not _is_installed(module):
                users.setdefault(module, []).append(file)

    for module, files in users.items():
        advice = f"pip install {_PACKAGES[module]}" if module in _PACKAGES else "install the package that has it"
        yield Caveat(f"  the module {module} is missing, for {listing(files, 3)}: {advice}")


def _is_installed(module: str) -> bool:
    return module in sys.modules or bool(PathFinder.find_spec(module) or find_spec(module))


def _imported(node: ast.AST) -> Iterator[str]:
    """The top modules that it imports. One inside `try` has an alternative."""
    if isinstance(node, ast.Import):
        yield from (alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module.partition(".")[0]
    elif isinstance(node, ast.mod | ast.stmt) and not isinstance(node, ast.Try):
        for child in ast.iter_child_nodes(node):
            yield from _imported(child)
