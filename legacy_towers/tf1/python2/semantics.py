"""Rewrites a tree so that `/`, comparisons and special methods mean what they did in Python 2."""

import ast
import operator
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .strings import as_text

_SPECIAL_METHODS = {"next": "__next__", "__nonzero__": "__bool__"}


def _is_integer(value: Any) -> bool:
    if isinstance(value, list | tuple):  # NumPy divides by these
        value = np.asarray(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biu"
    return isinstance(value, int | tf.Dimension)


def divide(left: Any, right: Any) -> Any:
    """Integers floor. Tensors and the user's classes have a `__div__` of their own."""
    if hasattr(type(left), "__div__") and not isinstance(left, tf.Dimension):
        quotient = left.__div__(right)
        if quotient is not NotImplemented:
            return quotient
    if hasattr(type(right), "__rdiv__") and not isinstance(right, tf.Dimension):
        return right.__rdiv__(left)
    if _is_integer(left) and _is_integer(right):
        return left // right
    return left / right


def _divide_in_place(left: Any, right: Any) -> Any:
    if hasattr(type(left), "__idiv__"):
        return left.__idiv__(right)
    if not isinstance(left, np.ndarray) or tf.is_tensor(right):
        return divide(left, right)
    if _is_integer(left) and _is_integer(right):
        return operator.ifloordiv(left, right)
    return operator.itruediv(left, right)


def _without_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
    """AutoGraph, which `Dataset.map` applies, would read the function's source again as Python 3."""
    vars(function)["autograph_info__"] = None
    return function


HELPERS = {
    "__old_divide__": divide,
    "__old_divide_in_place__": _divide_in_place,
    "__old_text__": as_text,
    "__old_function__": _without_autograph,
}


def as_python2(tree: ast.Module) -> ast.Module:
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    features = {alias.name for node in futures for alias in node.names}
    return _Rewriter(floors="division" not in features).visit(tree)


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(helper: str, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(_load(helper), list(arguments), []), arguments[0])


def _assign(name: str, value: ast.expr, where: ast.AST) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), where)


def _is_text(node: ast.expr) -> bool:
    """Whether this is a string literal, or a list of them."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return bool(node.elts) and all(map(_is_text, node.elts))
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, floors: bool) -> None:
        self.floors = floors

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if self.floors and isinstance(node.op, ast.Div):
            return _call("__old_divide__", node.left, node.right)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not self.floors or not isinstance(node.op, ast.Div):
            return [node]

        # The parts of the target are evaluated once, as in `rows[next(order)] /= 2`.
        statements = []
        target = node.target
        if not isinstance(target, ast.Name):
            statements.append(_assign("__old_owner__", target.value, node))
            target.value = _load("__old_owner__")
        if isinstance(target, ast.Subscript):
            statements.append(_assign("__old_index__", target.slice, node))
            target.slice = _load("__old_index__")

        present = copy(target)
        present.ctx = ast.Load()
        quotient = _call("__old_divide_in_place__", present, node.value)
        return [*statements, ast.copy_location(ast.Assign([target], quotient), node)]

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            return node

        # Bytes, as from `Session.run`, were equal to the string that they spell.
        (right,) = node.comparators
        if _is_text(right):
            node.left = _call("__old_text__", node.left)
        elif _is_text(node.left):
            node.comparators = [_call("__old_text__", right)]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        node.decorator_list.append(_load("__old_function__"))
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.generic_visit(node)
        return _call("__old_function__", node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        methods = {statement.name for statement in node.body if isinstance(statement, ast.FunctionDef)}
        for old_name, name in _SPECIAL_METHODS.items():
            if old_name in methods and name not in methods:
                node.body.append(_assign(name, _load(old_name), node))
        return node
