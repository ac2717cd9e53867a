"""Compiles a file of old code. The file is never changed, and tracebacks keep its line numbers.

Built-in types and NumPy's arrays have lost methods and ways of indexing, and cannot be patched. So `value.name` and
`value[index]` are compiled to look at the value or the index first.
"""

import ast
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection
from functools import partial
from types import CodeType, EllipsisType, NoneType
from typing import Any

import numpy as np

from ..console import warn
from ..errors import UsageError
from . import added_builtins
from .code_cache import cached
from .inlining import Inliner, Tree, call, load, with_quick_globals
from .libraries import methods
from .python2 import methods as python2_methods
from .python2 import semantics, syntax
from .python2.evidence import python2_evidence

PASS_PYTHON2 = "Pass --python2 to `legacy-towers run` before the script's name, or python2=True to `tf1_imports`."

_ATTRIBUTES = {**methods.FINDERS, **python2_methods.FINDERS}

_MOST_DIMENSIONS = 32
_AXES = (list, tuple, range, slice, np.ndarray, NoneType, EllipsisType)  # what indexes a whole axis


# What NumPy 1 did with a list of sequences is in `_old_index`.
_ITEM = "VALUE[value := index if INDEX.__class__ is not __old_list__ else __old_index_of__(value, index)]"

# Python 2's commonest methods, where the value is of a built-in type. First what they give, and then the methods.
_DICT_CALL = "{quick} if VALUE.__class__ in __old_dicts__ else (__old_{name}__(value)(), value := None)[0]"
_CALLS = {
    **{name: _DICT_CALL.format(name=name, quick=f"[*value.{name}()]") for name in ("keys", "values", "items")},
    **{
        f"iter{name}": _DICT_CALL.format(name=f"iter{name}", quick=f"value.{name}().__iter__()")
        for name in ("keys", "values", "items")
    },
}
_HAS_KEY = "value.__contains__ if VALUE.__class__ in __old_dicts__ else (__old_has_key__(value), value := None)[0]"
_SORT_WITHOUT_CMP = "value.sort if VALUE.__class__ is __old_list__ else (__old_sort__(value), value := None)[0]"
# `word in vocabulary.keys()` need not search a list.
_AMONG_KEYS = """
    key {test} value if (KEY.__class__ in __old_keys_by_hash__) & (VALUE.__class__ in __old_dicts__)
    else (key {test} __old_keys__(value)(), value := None)[0]
"""

_BUILTINS_MODULES = {"builtins", "__builtin__", "__builtins__"}


def compile_old(source: bytes, path: str, python2: bool) -> CodeType:
    parser = syntax.parser_version() if python2 else "Python 3"
    code, futures, warning = cached(partial(_compile_file, source, path, python2), source, path, parser)
    if python2:
        semantics.FUTURES[path] = futures
    if warning:
        warn(warning)
    return code


def _compile_file(source: bytes, path: str, python2: bool) -> tuple[CodeType, frozenset[str], str]:
    """The code, the `__future__` features of Python 2 code, and any warning."""
    tree, warning = parse_old(source, path, python2)
    futures = semantics.FUTURES[path] if python2 else frozenset()
    tree = with_quick_globals(with_removed_methods(tree, python2, is_file=True))
    return compile(tree, path, "exec", dont_inherit=True), futures, warning


def parse_old(source: bytes, path: str, python2: bool) -> tuple[ast.Module, str]:
    """The file as Python 3, and any warning."""
    if python2:
        return semantics.as_python2(syntax.parse(source, path), path, is_file=True), ""
    warning = _check_not_python2(source, path)
    return ast.parse(source, path), warning


def compile_tree(tree: Tree, path: str, python2: bool) -> CodeType:
    mode = "eval" if isinstance(tree, ast.Expression) else "exec"
    return compile(with_removed_methods(tree, python2), path, mode, dont_inherit=True)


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
    for item in index:
        if type(item) is not int and issubclass(type(item), _AXES):
            return tuple(index)
    return index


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
    "__old_dicts__": frozenset({dict, defaultdict, Counter, OrderedDict}),
    "__old_keys_by_hash__": frozenset({str, int}),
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
        if not _may_be_list(node.slice):
            return self.generic_visit(node)

        if item := self.inline(_ITEM, node, value=node.value, index=node.slice):
            item.ctx = node.ctx
            return item
        self.generic_visit(node)
        node.value = call("__old_indexing__", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(value, name), [], []) if name in _CALLS and name in self.names:
                return self.inline(_CALLS[name], node, value=value) or self.generic_visit(node)
            case ast.Call(ast.Attribute(value, "sort"), [], keywords) if "sort" in self.names:
                if all(keyword.arg in ("key", "reverse") for keyword in keywords):
                    node.keywords = [self.visit(keyword) for keyword in keywords]
                    node.func = self.inline(_SORT_WITHOUT_CMP, node.func, value=value) or self.visit(node.func)
                    return node
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(key, [ast.In() | ast.NotIn() as test], [ast.Call(ast.Attribute(value, "keys"), [], [])]):
                template = _AMONG_KEYS.format(test="in" if isinstance(test, ast.In) else "not in")
                if "keys" in self.names and (quick := self.inline(template, node, key=key, value=value)):
                    return quick

        self.generic_visit(node)
        match node:
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.List(elts=[])]):
                node.left = call("__beside_empty_list__", node.left)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self._may_add_builtin |= node.attr in self._adding_builtins
        if node.attr not in self.names or not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)

        quick = self.inline(_HAS_KEY, node, value=node.value) if node.attr == "has_key" else None
        return quick or ast.copy_location(call(f"__old_{node.attr}__", self.visit(node.value)), node)


def _may_be_list(index: ast.expr) -> bool:
    match index:
        case ast.BinOp(op=ast.Add()):
            return not isinstance(index.left, ast.Constant) and not isinstance(index.right, ast.Constant)
        case ast.BinOp():
            return isinstance(index.op, ast.Mult)
    return not isinstance(index, ast.Constant | ast.Slice | ast.Tuple | ast.UnaryOp | ast.Compare | ast.JoinedStr)


def _is_numba(module: str) -> bool:
    return module.partition(".")[0] == "numba"
