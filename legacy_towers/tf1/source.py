"""Compiles a file of old code. The file is never changed, and tracebacks keep its line numbers.

Built-in types and NumPy's arrays have lost methods and ways of indexing, and cannot be patched. So `value.name` and
`value[index]` are compiled to look at the value or the index first.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from types import BuiltinMethodType, CodeType, EllipsisType, FunctionType, MethodType, NoneType
from typing import Any

import numpy as np

from ..console import warn
from ..errors import UsageError
from . import added_builtins
from .code_cache import cached
from .inlining import Inliner, Tree, call, load
from .libraries import methods
from .python2 import semantics, syntax
from .python2.builtins import sort_key
from .python2.evidence import python2_evidence
from .python2.strings import CODEC, ByteString

PASS_PYTHON2 = "Pass --python2 to `legacy-towers run` before the script's name, or python2=True to `tf1_imports`."


# For each method's name: the types that had it, and a function of the value that gives it back.
_Methods = dict[str, tuple[type | tuple[type, ...], Callable[[Any], Any]]]

_MOST_DIMENSIONS = 32
_AXES = (list, tuple, range, slice, np.ndarray, NoneType, EllipsisType)  # what indexes a whole axis
_PLAIN_DICTS = {dict, defaultdict, Counter}


# What NumPy 1 did with a list of sequences is in `_old_index`.
_ITEM = "VALUE[value := index if INDEX.__class__ is not __old_list__ else __old_index_of__(value, index)]"
_HAS_KEY = "value.__contains__ if VALUE.__class__ is __old_dict__ else __old_has_key__(value)"

_BUILTINS_MODULES = {"builtins", "__builtin__", "__builtins__"}


def compile_old(source: bytes, path: str, python2: bool) -> CodeType:
    code, futures, warning = cached(partial(_compile_file, source, path, python2), source, path, bool(python2))
    if python2:
        semantics.FUTURES[path] = futures
    if warning:
        warn(warning)
    return code


def _compile_file(source: bytes, path: str, python2: bool) -> tuple[CodeType, frozenset[str], str]:
    """The code, the `__future__` features of Python 2 code, and any warning."""
    tree, warning = parse_old(source, path, python2)
    futures = semantics.FUTURES[path] if python2 else frozenset()
    return compile_tree(tree, path, python2, is_file=True), futures, warning


def parse_old(source: bytes, path: str, python2: bool) -> tuple[ast.Module, str]:
    """The file as Python 3, and any warning."""
    if python2:
        return semantics.as_python2(syntax.parse(source, path), path, is_file=True), ""
    warning = _check_not_python2(source, path)
    return ast.parse(source, path), warning


def compile_tree(tree: Tree, path: str, python2: bool, *, is_file: bool = False) -> CodeType:
    mode = "eval" if isinstance(tree, ast.Expression) else "exec"
    return compile(with_removed_methods(tree, python2, is_file=is_file), path, mode, dont_inherit=True)


def with_removed_methods(tree: Tree, python2: bool, *, is_file: bool = False) -> Any:
    return ast.fix_missing_locations(_Rewriter(_ATTRIBUTES if python2 else methods.FINDERS).rewrite(tree, is_file))


def _check_not_python2(source: bytes, path: str) -> str:
    """Returns a warning if it may be."""
    evidence = python2_evidence(source)
    if evidence is None:
        return ""

    if evidence.certain:
        raise UsageError(f"{path}, line {evidence.line}: this is Python 2 ({evidence.what}). {PASS_PYTHON2}")
    # The line may never run: many programs for Python 3 keep such a leftover.
    return f"{path}, line {evidence.line}: this looks like Python 2 ({evidence.what}). If it is: {PASS_PYTHON2}"


def _as_list(name: str) -> Callable[[Any], Any]:
    def bind(mapping: Mapping[Any, Any]) -> Any:
        method = getattr(mapping, name)
        if type(mapping) in _PLAIN_DICTS and type(method) is BuiltinMethodType:
            return lambda: list(method())

        # A dict whose keys are attributes may hold anything under that name, as in `config.values`.
        is_built_in = isinstance(method, BuiltinMethodType) and method.__name__ == name
        is_pythons_own = is_built_in or (isinstance(method, MethodType) and method.__module__ == "collections.abc")
        return (lambda: list(method())) if is_pythons_own else method

    return bind


def _as_iterator(name: str) -> Callable[[Any], Any]:
    return lambda mapping: lambda: iter(getattr(mapping, name)())


def _sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> None:
    list.sort(items, key=key if cmp is None else sort_key(cmp, key), reverse=reverse)


def _decode(text: str, encoding: str = "ascii", errors: str = "strict") -> str:
    """Text is decoded already, as UTF-8 with any other byte kept. Gets those bytes back first."""
    return text.encode(*CODEC).decode(encoding, errors)


def _encode(text: str, encoding: str = "utf-8", errors: str = "strict") -> ByteString:
    return ByteString(text.encode(encoding, "surrogateescape" if errors == "strict" else errors))


_PYTHON2_CHANGED: _Methods = {
    "keys": (Mapping, _as_list("keys")),
    "values": (Mapping, _as_list("values")),
    "items": (Mapping, _as_list("items")),
    "encode": (str, partial(MethodType, _encode)),
    "sort": (list, lambda items: MethodType(_sort, items) if type(items).sort is list.sort else items.sort),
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
    "decode": (str, partial(MethodType, _decode)),
    "message": (BaseException, lambda error: error.args[0] if len(error.args) == 1 else ""),
    "func_name": (FunctionType, lambda function: function.__name__),
    "func_code": (FunctionType, lambda function: function.__code__),
}


def _finder(name: str) -> Callable[[Any], Any]:
    """A function that gives a value's attribute as Python 2 had it."""
    kinds, bind = _PYTHON2_CHANGED.get(name) or _REMOVED[name]
    # These need no test, and an abstract class's is slow.
    plain = {kind for kind in (dict, defaultdict, list, str) if issubclass(kind, kinds)}

    def find(value: Any) -> Any:
        if type(value) in plain:
            return bind(value)
        is_old = isinstance(value, kinds) and (name in _PYTHON2_CHANGED or not _has_own(value, name))
        return bind(value) if is_old else getattr(value, name)

    return find


_ATTRIBUTES = {**methods.FINDERS, **{name: _finder(name) for name in (*_PYTHON2_CHANGED, *_REMOVED)}}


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


def _old_index_of(value: Any, index: Any) -> Any:
    return _old_index(index) if isinstance(value, np.ndarray) else index


def _old_index(index: Any) -> Any:
    if type(index) is not list or len(index) > _MOST_DIMENSIONS:
        return index
    return tuple(index) if any(issubclass(kind, _AXES) for kind in set(map(type, index))) else index


def _beside_empty_list(value: Any) -> Any:
    """`boxes != []` asked whether an array had anything in it. Today it fails unless the shapes broadcast."""
    is_mismatch = isinstance(value, np.ndarray) and value.ndim > 0 and value.shape[-1] > 1
    return None if is_mismatch else value


# What compiled old code uses, by the names that it knows them by.
HELPERS = {
    **{f"__old_{name}__": find for name, find in _ATTRIBUTES.items()},
    "__old_attribute__": lambda value, name: _ATTRIBUTES[name](value),  # in Keras lambdas that have been saved
    "__old_indexing__": _old_indexing,
    "__old_index_of__": _old_index_of,
    "__old_list__": list,
    "__old_dict__": dict,
    "__beside_empty_list__": _beside_empty_list,
    "__old_share_builtins__": added_builtins.share,
    **semantics.HELPERS,
}


class _Rewriter(Inliner):
    prefix = "item"

    def __init__(self, names: Collection[str]) -> None:
        self.names = names
        self._from_numba: set[str] = set()
        self._adding_builtins = {*_BUILTINS_MODULES, "install"}  # gettext's
        self._may_add_builtin = False

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        for alias in node.names:
            if _is_numba(getattr(node, "module", None) or alias.name):
                self._from_numba.add(alias.asname or alias.name.partition(".")[0])
            if alias.asname and alias.name.rpartition(".")[2] in self._adding_builtins:
                self._adding_builtins.add(alias.asname)
        return node

    visit_ImportFrom = visit_Import

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self._may_add_builtin |= node.id in self._adding_builtins
        return node

    def visit_Assign(self, node: ast.stmt) -> list[ast.stmt]:
        self._may_add_builtin = False
        self.generic_visit(node)
        if not self._may_add_builtin:
            return [node]
        sharing = ast.Expr(ast.Call(load("__old_share_builtins__"), [], []))
        return [node, ast.copy_location(sharing, node)]

    visit_AugAssign = visit_Expr = visit_Assign

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Numba compiles a function by its own rules, as it always did, and could not compile our calls."""
        parts = [part for decorator in node.decorator_list for part in ast.walk(decorator)]
        is_compiled = any(isinstance(part, ast.Name) and part.id in self._from_numba for part in parts)
        return node if is_compiled else self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not _may_be_list(node.slice):
            return node

        item = self.inline(_ITEM, node, value=node.value, index=node.slice)
        item = item or ast.copy_location(ast.Subscript(call("__old_indexing__", node.value), node.slice), node)
        item.ctx = node.ctx
        return item

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.List(elts=[])]):
                node.left = call("__beside_empty_list__", node.left)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        self._may_add_builtin |= node.attr in self._adding_builtins
        if node.attr not in self.names or not isinstance(node.ctx, ast.Load):
            return node

        quick = self.inline(_HAS_KEY, node, value=node.value) if node.attr == "has_key" else None
        return quick or ast.copy_location(call(f"__old_{node.attr}__", node.value), node)


def _may_be_list(index: ast.expr) -> bool:
    match index:
        case ast.BinOp(op=ast.Add()):
            return not isinstance(index.left, ast.Constant) and not isinstance(index.right, ast.Constant)
        case ast.BinOp():
            return isinstance(index.op, ast.Mult)
    return not isinstance(index, ast.Constant | ast.Slice | ast.Tuple | ast.UnaryOp | ast.Compare | ast.JoinedStr)


def _is_numba(module: str) -> bool:
    return module.partition(".")[0] == "numba"
