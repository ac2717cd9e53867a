"""Rewrites a tree so that `/`, comparisons and special methods mean what they did in Python 2."""

import ast
import operator
import re
import sys
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np

from ..inlining import Inliner, call, load
from .builtins import NAMES
from .strings import as_bytes, as_text

_SPECIAL_METHODS = {"next": "__next__", "__nonzero__": "__bool__"}
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_OTHER_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")

_INTEGERS = frozenset({int, bool, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_NUMBERS = _INTEGERS | {float, np.float16, np.float32, np.float64}
_NEVER_BYTES = _NUMBERS | {str, np.str_, list, tuple, dict, set, type(None)}

_QUOTIENT = """
    left // right if LEFT.__class__ is RIGHT.__class__ is __old_int__
    else left / right if left.__class__ in __old_reals__ and right.__class__ in __old_reals__
    else (__old_divide__(left, right), left := None, right := None)[0]
"""
_TEXT = "value if VALUE.__class__ in __old_never_bytes__ else (__old_text__(value), value := None)[0]"
# A loop has no need of the list.
_RANGE = "__old_range__ if FUNCTION is __old_list_range__ else function"

# The `__future__` features of each file that has been compiled, which `eval` and `exec` inherit.
FUTURES: dict[str, frozenset[str]] = {}


def _is_integer(value: Any) -> bool:
    if isinstance(value, (list, tuple)):  # NumPy divides by these
        value = np.asarray(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biu"
    return isinstance(value, int) or _is_dimension(value)


# These three do not import TensorFlow, which the program may never use.
def _is_dimension(value: Any) -> bool:
    return type(value).__name__ == "Dimension" and type(value).__module__.startswith("tensorflow.")


def _is_tensor(value: Any) -> bool:
    return "tensorflow" in sys.modules and sys.modules["tensorflow"].is_tensor(value)


def _value_of(owner: Any) -> Any:
    """`owner.value`, in a file that reads records."""
    if type(owner).__name__ != "BytesList":
        return owner.value
    from .tensors import value_of

    return value_of(owner)


def divide(left: Any, right: Any) -> Any:
    """Integers floor. Tensors and the user's classes have a `__div__` of their own."""
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return left // right if type(left) in _INTEGERS and type(right) in _INTEGERS else left / right
    if type(left) is np.ndarray and type(right) in _NUMBERS:
        return left // right if type(right) in _INTEGERS and left.dtype.kind in "biu" else left / right

    if hasattr(type(left), "__div__") and not _is_dimension(left):
        quotient = left.__div__(right)
        if quotient is not NotImplemented:
            return quotient
    if hasattr(type(right), "__rdiv__") and not _is_dimension(right):
        return right.__rdiv__(left)
    if _is_integer(left) and _is_integer(right):
        return left // right
    return left / right


def _divide_in_place(left: Any, right: Any) -> Any:
    if type(left) in _NUMBERS:
        return left / right if type(left) is float and type(right) in _NUMBERS else divide(left, right)
    if type(left) is np.ndarray and type(right) in _NUMBERS:
        floors = type(right) in _INTEGERS and left.dtype.kind in "biu"
        return operator.ifloordiv(left, right) if floors else operator.itruediv(left, right)

    if hasattr(type(left), "__idiv__"):
        return left.__idiv__(right)
    if not isinstance(left, np.ndarray) or _is_tensor(right):
        return divide(left, right)
    if _is_integer(left) and _is_integer(right):
        return operator.ifloordiv(left, right)
    return operator.itruediv(left, right)


def _without_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
    """AutoGraph, which `Dataset.map` applies, would read the function's source again as Python 3."""
    function.__dict__["autograph_info__"] = None
    return function


def _ending_at_stop(items: Iterator[Any]) -> Iterator[Any]:
    """A StopIteration inside a generator expression ended it."""
    try:
        yield from items
    except RuntimeError as error:
        if not isinstance(error.__cause__, StopIteration):
            raise


def _ordered_by_cmp(kind: type) -> type:
    """`__cmp__` made each comparison that had no method of its own."""

    def comparison(test: Callable[[Any, int], bool]) -> Callable[[Any, Any], Any]:
        def compare(self: Any, other: Any) -> Any:
            order = self.__cmp__(other)
            return order if order is NotImplemented else test(order, 0)

        return compare

    for name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
        if getattr(kind, name) is getattr(object, name):
            setattr(kind, name, comparison(getattr(operator, name)))
    return kind


def _of_bytes(kind: Any, value: Any) -> Any:
    """`bytes(value)` or `bytearray(value)`. The first was `str`, so a number gave its digits."""
    if kind is bytes and isinstance(value, int | float | np.number):
        value = str(value)
    return kind(as_bytes(value) if kind in (bytes, bytearray) else value)


HELPERS = {
    "__old_generator__": _ending_at_stop,
    "__old_ordered__": _ordered_by_cmp,
    "__old_bytes__": _of_bytes,
    "__old_value__": _value_of,
    "__old_stop__": StopIteration,
    "__old_divide__": divide,
    "__old_divide_in_place__": _divide_in_place,
    "__old_text__": as_text,
    "__old_function__": _without_autograph,
    "__old_int__": int,
    "__old_reals__": frozenset({int, float, np.float32, np.float64}),
    "__old_never_bytes__": _NEVER_BYTES,
    "__old_range__": range,
    "__old_list_range__": NAMES["range"],
}


def as_python2(
    tree: ast.Module, path: str, inherited: frozenset[str] = frozenset(), *, is_file: bool = False
) -> ast.Module:
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    FUTURES[path] = features = inherited | {alias.name for node in futures for alias in node.names}
    reads_records = bool(_names(tree) & {"bytes_list", "BytesList", "WhichOneof"})
    return _Rewriter("division" not in features, reads_records).rewrite(tree, is_file)


def _names(tree: ast.AST) -> set[str]:
    """Those of the variables and attributes that a piece of code mentions."""
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(tree)}


def _yields(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return False
    return isinstance(node, ast.Yield) or any(map(_yields, ast.iter_child_nodes(node)))


def _assign(name: str, value: ast.expr, where: ast.AST) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), where)


def _is_text(node: ast.expr) -> bool:
    """Whether this is a string literal, or a list of them."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return bool(node.elts) and all(map(_is_text, node.elts))
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


class _Rewriter(Inliner):
    prefix = "operand"

    def __init__(self, floors: bool, reads_records: bool) -> None:
        self.floors = floors
        self.reads_records = reads_records

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        """Escapes that spell UTF-8 are the same string as the characters themselves."""
        text = node.value
        if isinstance(text, str) and _ESCAPED_BYTE.search(text) and not _OTHER_SURROGATE.search(text):
            node.value = as_text(as_bytes(text))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if self.reads_records and node.attr == "value" and isinstance(node.ctx, ast.Load):
            return call("__old_value__", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        has_one_argument = len(node.args) == 1 and not node.keywords and not isinstance(node.args[0], ast.Starred)
        if has_one_argument and isinstance(node.func, ast.Name) and node.func.id in ("bytes", "bytearray"):
            return call("__old_bytes__", node.func, *node.args)
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        # The others are left at full speed.
        may_stop = any(re.search("next|stop", name, re.IGNORECASE) for name in _names(node))
        return call("__old_generator__", node) if may_stop else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not self.floors or not isinstance(node.op, ast.Div):
            return self.generic_visit(node)
        quick = self.inline(_QUOTIENT, node, left=node.left, right=node.right)
        return quick or call("__old_divide__", self.visit(node.left), self.visit(node.right))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not self.floors or not isinstance(node.op, ast.Div):
            return [node]

        # The parts of the target are evaluated once, as in `rows[next(order)] /= 2`.
        statements = []
        target = node.target
        if not isinstance(target, ast.Name):
            statements.append(_assign("__old_owner__", target.value, node))
            target.value = load("__old_owner__")
        if isinstance(target, ast.Subscript):
            statements.append(_assign("__old_index__", target.slice, node))
            target.slice = load("__old_index__")

        present = copy(target)
        present.ctx = ast.Load()
        quotient = call("__old_divide_in_place__", present, node.value)
        return [*statements, ast.copy_location(ast.Assign([target], quotient), node)]

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            return self.generic_visit(node)

        # Bytes, as from `Session.run`, were equal to the string that they spell.
        left, (right,) = node.left, node.comparators
        node.left = self._as_text(left) if _is_text(right) else self.visit(left)
        node.comparators = [self._as_text(right) if _is_text(left) and not _is_text(right) else self.visit(right)]
        return node

    def _as_text(self, node: ast.expr) -> ast.expr:
        return self.inline(_TEXT, node, value=node) or call("__old_text__", self.visit(node))

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        match node.iter:
            case ast.Call(func=ast.Name(id="range") as function, keywords=[]):
                node.iter.func = self.inline(_RANGE, function, function=function)
        return node

    visit_comprehension = visit_For

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        # A context manager is thrown the exceptions of its block, and must not swallow them.
        is_manager = any("contextmanager" in _names(decorator) for decorator in node.decorator_list)
        if any(map(_yields, node.body)) and not is_manager:
            start = int(ast.get_docstring(node) is not None)
            ending = ast.ExceptHandler(load("__old_stop__"), None, [ast.Return(None)])
            node.body[start:] = [ast.copy_location(ast.Try(node.body[start:], [ending], [], []), node)]
        node.decorator_list.append(load("__old_function__"))
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.generic_visit(node)
        return call("__old_function__", node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        methods = {statement.name for statement in node.body if isinstance(statement, ast.FunctionDef)}
        for old_name, name in _SPECIAL_METHODS.items():
            if old_name in methods and name not in methods:
                node.body.append(_assign(name, load(old_name), node))
        if "__cmp__" in methods | _names(node):
            node.decorator_list.append(load("__old_ordered__"))
        return node
