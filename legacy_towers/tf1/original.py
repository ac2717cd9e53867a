"""Runs the Python files of TensorFlow 1.15 and of Keras on today's TensorFlow, as submodules of this module.

1.15's `tensorflow.contrib.crf` is `legacy_towers.tf1.original.tensorflow.contrib.crf`, so it meets no installed
package. What these files import goes through the table in `names/originals.py`.
"""

import ast
import builtins
import re
import warnings
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .._tf import originals, patches
from . import wheels
from .code_cache import cached
from .contrib.compiled import stand_in
from .imports import Importer
from .missing import MissingName, located, nearest_spelling, unavailable
from .names import views_for_originals
from .names.originals import FOLDERS, REPAIRS, SERVED, is_served
from .old_protos import build_messages
from .versions import Dialect
from .views import fetch

__path__: list[str] = []


def _path_of(name: str) -> Path:
    """A module's file without its suffix, or a package's folder."""
    package = max((package for package in FOLDERS if f"{name}.".startswith(f"{package}.")), key=len)
    wheel, folder = FOLDERS[package]
    return wheels.unpacked(wheel).joinpath(folder, *name.removeprefix(package).split("."))


def _old_name(name: str) -> str:
    return name.removeprefix(f"{__name__}.")


@cache
def _builtins() -> dict[str, Any]:
    return {**vars(builtins), "__import__": Importer(views_for_originals(), Dialect())}


def _absent_attribute(module: ModuleType, name: str) -> ModuleType:
    """1.15 loaded all of contrib at once, so old code may name a submodule that it never imported."""
    path = f"{module.__name__}.{name}"
    if name.startswith("__"):
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    if "__path__" in vars(module) and find_spec(path):
        return import_module(path)
    raise MissingName(located(f"{unavailable(_old_name(path))} {nearest_spelling(name, vars(module))}".strip()))


def _with_exact_docstrings(tree: ast.Module) -> ast.Module:
    """Python 3.13 strips the indentation from docstrings, and batch norm asserts on the text of its class's."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and (text := ast.get_docstring(node, clean=False)):
            assignment = ast.Assign([ast.Name("__doc__", ast.Store())], ast.Constant(text))
            node.body[0] = ast.fix_missing_locations(ast.copy_location(assignment, node.body[0]))
    return tree


def _compiled(source: bytes, path: str) -> CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes and comparisons that Python 3.7 let pass
        return compile(_with_exact_docstrings(ast.parse(source, path)), path, "exec", dont_inherit=True)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        return cached(partial(_compiled, source, self.path), source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        name = _old_name(self.name)
        vars(module)["__builtins__"] = _builtins()
        if name.endswith("_pb2"):
            self._build_messages(module)
        elif name.startswith("tensorflow.contrib.") and Path(self.path).name.startswith("gen_"):
            self._stand_in_for_ops(module)
        else:
            super().exec_module(module)
        for repair in REPAIRS.get(name, "").split():
            fetch(repair)(module)
        vars(module)["__getattr__"] = partial(_absent_attribute, module)

    def _build_messages(self, module: ModuleType) -> None:
        tree = ast.parse(self.get_data(self.path))
        imports: list[ast.stmt] = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
        exec(compile(ast.Module(imports, []), self.path, "exec"), vars(module))
        build_messages(module, tree)

    def _stand_in_for_ops(self, module: ModuleType) -> None:
        """Such a file only wraps ops that were compiled into contrib."""
        for function in re.findall(r"^def (\w+)", self.get_data(self.path).decode(), re.MULTILINE):
            vars(module)[function] = stand_in(function)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None

        # These packages stay empty. The first would load all of contrib, and the others all of TensorFlow.
        old_name = _old_name(name)
        if old_name == "tensorflow.contrib" or any(served.startswith(f"{old_name}.") for served in SERVED):
            return ModuleSpec(name, None, is_package=True)
        if not is_served(old_name):
            return None

        stem = _path_of(old_name)
        for file in (stem / "__init__.py", stem.with_suffix(".py")):
            if file.is_file():
                return spec_from_file_location(name, file, loader=_Loader(name, str(file)))
        return None


patches.IMPORT_FINDER(0, _Finder())
originals.keep_autograph_out(__package__)
