"""Compiles a file of old code. The file is never changed, and tracebacks keep its line numbers.

Built-in types and NumPy's arrays have lost methods and ways of indexing, and cannot be patched. So `value.name` and
`value[index]` are compiled as calls that look at the value first.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..console import warn
from ..errors import UsageError
from .libraries import methods
from .python2 import semantics, syntax
from .python2.builtins import sort_key
from .python2.evidence import python2_evidence
from .python2.strings import ByteString, as_bytes

PASS_PYTHON2 = "Pass --python2 to `legacy-towers run` before the script's name, or python2=True to `tf1_imports`."


# For each method's name: the types that had it, and a function of the value that gives it back.
_Methods = dict[str, tuple[type | tuple[type, ...], Callable[[Any], Any]]]

_MOST_DIMENSIONS = 32


def compile_old(source: bytes, path: str, python2: bool) -> CodeType:
    if python2:
        tree = semantics.as_python2(syntax.parse(source, path), path)
    else:
        _check_not_python2(source, path)
        tree = ast.parse(source, path)

    return compile_tree(tree, path, python2)


def compile_tree(tree: ast.Module | ast.Expression, path: str, python2: bool) -> CodeType:
    mode = "eval" if isinstance(tree, ast.Expression) else "exec"
    return compile(ast.fix_missing_locations(_with_removed_methods(tree, python2)), path, mode, dont_inherit=True)


def _check_not_python2(source: bytes, path: str) -> None:
    evidence = python2_evidence(source)
    if evidence is None:
        return

    if evidence.certain:
        raise UsageError(f"{path}, line {evidence.line}: this is Python 2 ({evidence.what}). {PASS_PYTHON2}")
    # The line may never run: many programs for Python 3 keep such a leftover.
    warn(f"{path}, line {evidence.line}: this looks like Python 2 ({evidence.what}). If it is: {PASS_PYTHON2}")


def _as_list(name: str) -> Callable[[Any], Any]:
    def bind(mapping: Mapping[Any, Any]) -> Any:
        method = getattr(mapping, name)
        # A dict whose keys are attributes may hold anything under that name, as in `config.values`.
        is_built_in = isinstance(method, BuiltinMethodType) and method.__name__ == name
        is_pythons_own = is_built_in or (isinstance(method, MethodType) and method.__module__ == "collections.abc")
        return (lambda: list(method())) if is_pythons_own else method

    return bind


def _as_iterator(name: str) -> Callable[[Any], Any]:
    return lambda mapping: lambda: iter(getattr(mapping, name)())


def _sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> None:
    list.sort(items, key=sort_key(cmp, key), reverse=reverse)


def _decode(text: str, encoding: str = "ascii", errors: str = "strict") -> str:
    """Text is decoded already, as UTF-8 with any other byte kept. Gets those bytes back first."""
    return as_bytes(text).decode(encoding, errors)


def _encode(text: str, encoding: str = "utf-8", errors: str = "strict") -> ByteString:
    return ByteString(text.encode(encoding, "surrogateescape" if errors == "strict" else errors))


_PYTHON2_CHANGED: _Methods = {
    "keys": (Mapping, _as_list("keys")),
    "values": (Mapping, _as_list("values")),
    "items": (Mapping, _as_list("items")),
    "encode": (str, lambda text: partial(_encode, text)),
    "sort": (list, lambda items: partial(_sort, items) if type(items).sort is list.sort else items.sort),
}
_REMOVED: _Methods = {
    "iterkeys": (Mapping, _as_iterator("keys")),
    "itervalues": (Mapping, _as_iterator("values")),
    "iteritems": (Mapping, _as_iterator("items")),
    "viewkeys": (Mapping, lambda mapping: mapping.keys),
    "viewvalues": (Mapping, lambda mapping: mapping.values),
    "viewitems": (Mapping, lambda mapping: mapping.items),
    "has_key": (Mapping, lambda mapping: mapping.__contains__),
    "next": (Iterator, lambda iterator: iterator.__next__),
    "xreadlines": (Iterator, lambda file: lambda: file),
    "decode": (str, lambda text: partial(_decode, text)),
    "message": (BaseException, lambda error: error.args[0] if len(error.args) == 1 else ""),
    "func_name": (FunctionType, lambda function: function.__name__),
    "func_code": (FunctionType, lambda function: function.__code__),
}


def _old_attribute(value: Any, name: str) -> Any:
    if name in methods.NAMES:
        return methods.find(value, name)

    kinds, bind = _PYTHON2_CHANGED.get(name) or _REMOVED[name]
    if isinstance(value, kinds) and (name in _PYTHON2_CHANGED or not _has_own(value, name)):
        return bind(value)
    return getattr(value, name)


def _has_own(value: Any, name: str) -> bool:
    # `hasattr` would run a property twice, and a dict whose keys are attributes may raise KeyError from it.
    return hasattr(type(value), name) or (not isinstance(value, dict) and hasattr(value, name))


def _old_indexing(value: Any) -> Any:
    return _OldArray(value) if isinstance(value, np.ndarray) else value


class _OldArray:
    """Until NumPy 1.23, `array[[rows, columns]]` meant `array[rows, columns]`. Today it picks whole rows."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Any:
        return self.array[_old_index(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[_old_index(index)] = value

    def __delitem__(self, index: Any) -> None:
        del self.array[index]


def _old_index(index: Any) -> Any:
    if type(index) is not list or len(index) > _MOST_DIMENSIONS:
        return index
    return tuple(index) if any(map(_indexes_an_axis, index)) else index


def _indexes_an_axis(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, list | tuple | range | slice | np.ndarray)


def _beside_empty_list(value: Any) -> Any:
    """`boxes != []` asked whether an array had anything in it. Today it fails unless the shapes broadcast."""
    is_mismatch = isinstance(value, np.ndarray) and value.ndim > 0 and value.shape[-1] > 1
    return None if is_mismatch else value


# The functions that compiled old code calls, by the names that it knows them by.
HELPERS = {
    "__old_attribute__": _old_attribute,
    "__old_indexing__": _old_indexing,
    "__beside_empty_list__": _beside_empty_list,
    **semantics.HELPERS,
}


class _Rewriter(ast.NodeTransformer):
    def __init__(self, names: set[str]) -> None:
        self.names = names
        self._from_numba: set[str] = set()

    def visit_Import(self, node: ast.Import) -> ast.AST:
        self._from_numba |= {alias.asname or "numba" for alias in node.names if _is_numba(alias.name)}
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if _is_numba(node.module or ""):
            self._from_numba |= {alias.asname or alias.name for alias in node.names}
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Numba compiles a function by its own rules, as it always did, and could not compile our calls."""
        parts = [part for decorator in node.decorator_list for part in ast.walk(decorator)]
        is_compiled = any(isinstance(part, ast.Name) and part.id in self._from_numba for part in parts)
        return node if is_compiled else self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple):
            call = ast.Call(ast.Name("__old_indexing__", ast.Load()), [node.value], [])
            node.value = ast.copy_location(call, node)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.List(elts=[])]):
                call = ast.Call(ast.Name("__beside_empty_list__", ast.Load()), [node.left], [])
                node.left = ast.copy_location(call, node)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """The annotation stays as it is written: a dataclass may read it as text."""
        node.target = self.visit(node.target)
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr not in self.names or not isinstance(node.ctx, ast.Load):
            return node
        call = ast.Call(ast.Name("__old_attribute__", ast.Load()), [node.value, ast.Constant(node.attr)], [])
        return ast.copy_location(call, node)


def _is_numba(module: str) -> bool:
    return module.partition(".")[0] == "numba"


def _with_removed_methods(tree: ast.Module | ast.Expression, python2: bool) -> Any:
    names = {*methods.NAMES, *_PYTHON2_CHANGED, *_REMOVED} if python2 else methods.NAMES
    return _Rewriter(names).visit(tree)
