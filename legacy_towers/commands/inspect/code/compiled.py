"""Modules and op libraries that the user must build, and whether what lies there was built for today."""

import ast
import os
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from .program import Program
from .repository import Repository
from .sources import Source, last_name, text_of

_LANGUAGES = {".pyx": "Cython", ".cpp": "C++", ".cc": "C++", ".c": "C", ".cu": "CUDA"}
_YOURS = "You need to build it yourself: docs/inspect.md lists what is known to need changing."
_LARGEST_LIBRARY = 256 << 20


def place_of_module(name: str, repository: Repository) -> Path | None:
    """Where the repository has a compiled top module of this name, or its Cython or .proto source."""
    files = (*repository.by_name.get(name, ()), *repository.by_name.get(name.removesuffix("_pb2"), ()))
    endings = (".proto",) if name.endswith("_pb2") else (".pyx", ".so")
    return next((file.parent / name for file in files if file.suffix in endings), None)


def module_fails(module: Path, program: Program) -> Iterator[str]:
    """`module` is the path, without an ending, of a module that has no Python file."""
    name = module.name
    if any(_holds(Path(f"{module}{ending}"), f"PyInit_{name}") for ending in EXTENSION_SUFFIXES):
        return

    proto = module.with_name(f"{name.removesuffix('_pb2')}.proto")
    built = [file for file in program.repository.by_name.get(name, ()) if file.suffix == ".so"]
    source = _source_of(module, program.repository)
    if name.endswith("_pb2") and os.path.isfile(proto):
        yield f"the module {name} has not been generated: run protoc on {proto}."
    elif source and source.suffix == ".pyx" and "pyximport" in program.imported_tops:
        return  # it is built as it is imported
    elif source:
        yield f"{name} is a compiled extension, from {_LANGUAGES[source.suffix]} in {source}. {_YOURS}"
    elif built:
        yield f"{name} is a compiled extension, and {built[0]} was built for another Python. {_YOURS}"
    else:
        yield f"the module {name} is missing: there is no {module}.py."


def op_library_fails(call: ast.Call, source: Source, repository: Repository) -> Iterator[str]:
    names = [Path(text).name for text in _texts_behind(call, source) if text.endswith((".so", ".dll", ".dylib"))]
    if not names or not names[0].partition(".")[0]:
        argument = ", ".join(map(ast.unparse, call.args))
        yield f"load_op_library({argument}) needs a custom op that is built for today's TensorFlow. {_YOURS}"
        return

    files = [file for file in repository.by_name.get(names[0].partition(".")[0], ()) if file.name == names[0]]
    if not files:
        yield f"load_op_library needs {names[0]}, a custom op that has not been built. {_YOURS}"
    elif not any(_holds(file, "libtensorflow_framework.so.2") for file in files):
        yield f"load_op_library needs {files[0]}, a custom op that was not built for TensorFlow 2. {_YOURS}"


def shared_library_fails(call: ast.Call, source: Source, repository: Repository) -> Iterator[str]:
    """For ctypes. A library without a source here is the system's."""
    for name in (Path(text).name.partition(".")[0] for text in _texts_behind(call, source)):
        files = [*repository.by_name.get(name, ()), *repository.by_name.get(name.removeprefix("lib"), ())]
        written = [file for file in files if file.suffix in _LANGUAGES]
        if written and not any(file.suffix == ".so" for file in files):
            yield f"{name} is a shared library, from {_LANGUAGES[written[0].suffix]} in {written[0]}. {_YOURS}"


def _source_of(module: Path, repository: Repository) -> Path | None:
    """An extension's name need not be its source's: `cython_bbox` is often built from `bbox.pyx`."""
    beside = [file for file in repository.files if file.parent == module.parent and file.suffix in _LANGUAGES]
    named = [file for file in beside if module.name.strip("_").removeprefix("cython_") == file.stem.strip("_")]
    return min(named, key=lambda file: list(_LANGUAGES).index(file.suffix), default=None)


def _texts_behind(call: ast.Call, source: Source) -> list[str]:
    """The strings in a call, and in what was last assigned to its variables."""
    parts = list(ast.walk(call))
    variables = {part.id for part in parts if isinstance(part, ast.Name)}
    earlier = [node for _, node, _ in source.nodes(ast.Assign) if node.lineno <= call.lineno]
    for assignment in sorted(earlier, key=lambda node: -node.lineno):
        if last_name(assignment.targets[0]) in variables:
            parts += ast.walk(assignment.value)
    return list(map(text_of, parts))


def _holds(library: Path, symbol: str) -> bool:
    is_readable = os.path.isfile(library) and os.access(library, os.R_OK)
    return is_readable and (library.stat().st_size > _LARGEST_LIBRARY or symbol.encode() in library.read_bytes())
