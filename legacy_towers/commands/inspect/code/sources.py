"""One Python file or notebook, read without running it: its functions, and how surely each thing in them runs."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from ....tf1.python2.evidence import Evidence, old_names

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CATCHES_ABSENCE = re.compile(r"\b((Base)?Exception|(Import|ModuleNotFound|Attribute|Name|NotFound|OS)Error)\b")
_PROBE = re.compile(r"(?i:version)|\bPY[23]\b|\b(hasattr|dir|find_spec)\(|TYPE_CHECKING|platform|os\.name")
_EXITS = ("exit", "quit", "sys.exit")


class Reach(IntEnum):
    """How surely a piece of code runs."""

    GUARDED = 0  # the code has an alternative to it, by `try` or by a test of the version
    UNCALLED = 1  # it is in a function that nothing names
    POSSIBLE = 2  # it depends on a condition, such as a flag
    CERTAIN = 3


@dataclass(eq=False)
class Scope:
    """A function, a class, a file's top level or its main block. A nested function is a scope of its own."""

    source: "Source"
    name: str = ""
    parent: "Scope | None" = None
    node: ast.AST | None = None
    children: list["Scope"] = field(default_factory=list)
    nodes: list[tuple[Any, Reach]] = field(default_factory=list)  # each with its reach once the scope has been entered
    bound: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # what each name stands for, or ""

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def is_method(self) -> bool:
        return bool(self.parent and self.parent.is_class)

    def dotted(self, node: ast.AST) -> str:
        """An imported thing's full name, as `tensorflow.contrib.slim.conv2d` for `slim.conv2d`. Otherwise empty."""
        if isinstance(node, ast.Attribute):
            owner = self.dotted(node.value)
            return owner and _plain(f"{owner}.{node.attr}")
        return self._meaning(node.id) if isinstance(node, ast.Name) else ""

    def _meaning(self, name: str) -> str:
        if name in self.bound:
            return next(iter(self.bound[name])) if len(self.bound[name]) == 1 else ""
        if self.parent:
            return self.parent._meaning(name)
        # `from ops import *` brings that file's imports along.
        return "tensorflow" if name == "tf" and "*" in self.bound else ""


class Source:
    def __init__(
        self, path: Path, tree: ast.Module, python2: Evidence | None = None, cells: Sequence[int] = ()
    ) -> None:
        """`cells` has the first line of each cell of a notebook."""
        self.path = path
        self.tree = tree
        self.python2 = python2
        self._cells = cells

        self.top = Scope(self)
        self.main = Scope(self, parent=self.top)
        self.main.bound = self.top.bound
        self.top.children.append(self.main)
        self.scopes = [self.top, self.main]
        self._read_block(tree.body, self.top, Reach.CERTAIN)

    @property
    def definitions(self) -> list[Scope]:
        return [scope for scope in self.scopes if scope.node]

    def place(self, line: int) -> str:
        starts = [start for start in self._cells if start <= line]
        if starts:
            return f"{self.path}, cell {len(starts)}, line {line - starts[-1] + 1}"
        return f"{self.path}, line {line}"

    def nodes(self, *kinds: type) -> Iterator[tuple[Scope, Any, Reach]]:
        for scope in self.scopes:
            yield from ((scope, node, reach) for node, reach in scope.nodes if isinstance(node, kinds))

    @cached_property
    def strings(self) -> set[str]:
        return {node.value for _, node, _ in self.nodes(ast.Constant) if isinstance(node.value, str)}

    @cached_property
    def python2_names(self) -> dict[ast.AST, str]:
        return dict(old_names(self.tree))

    def _read_block(self, statements: Iterable[ast.stmt], scope: Scope, reach: Reach) -> None:
        for statement in statements:
            self._read(statement, scope, reach)
            if isinstance(statement, ast.If | ast.Try) and _may_skip_the_rest(statement):
                is_probe = isinstance(statement, ast.If) and _is_probe(statement.test)
                reach = Reach.GUARDED if is_probe else min(reach, Reach.POSSIBLE)

    def _read(self, node: ast.AST, scope: Scope, reach: Reach) -> None:
        scope.nodes.append((node, reach))
        possible = min(reach, Reach.POSSIBLE)
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._read_definition(node, scope, reach)
            case ast.If() if scope is self.top and _is_main_test(node.test):
                self._read_block(node.body, self.main, reach)
                self._read_block(node.orelse, scope, possible)
            case ast.If() | ast.IfExp():
                self._read(node.test, scope, reach)
                branches = Reach.GUARDED if _is_probe(node.test) else possible
                for branch in (node.body, node.orelse):
                    self._read_block(branch if isinstance(branch, list) else [branch], scope, branches)  # type: ignore[list-item]
            case ast.BoolOp(values=[first, *others]):
                self._read(first, scope, reach)
                for other in others:
                    self._read(other, scope, Reach.GUARDED if _is_probe(first) else possible)
            case ast.Try():
                is_guard = any(map(_recovers, node.handlers))
                self._read_block([*node.body, *node.orelse], scope, Reach.GUARDED if is_guard else reach)
                for handler in node.handlers:
                    self._read(handler, scope, Reach.GUARDED if is_guard else possible)
                self._read_block(node.finalbody, scope, reach)
            case ast.Import() | ast.ImportFrom():
                for name, meaning in _imported_names(node):
                    is_sure = reach > Reach.GUARDED or meaning == "tensorflow"
                    scope.bound[name].add(meaning if is_sure else "")
            case ast.Assign(targets=[ast.Name(id=name)]):
                self._read(node.value, scope, reach)
                meaning = scope.dotted(node.value) if reach > Reach.GUARDED else ""
                scope.bound[name].add(meaning)
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                scope.bound[name].add("")
            case _:
                for child in ast.iter_child_nodes(node):
                    if not isinstance(child, ast.expr_context | ast.operator | ast.cmpop):
                        self._read(child, scope, possible if isinstance(node, ast.Lambda) else reach)

    def _read_definition(self, node: Any, scope: Scope, reach: Reach) -> None:
        inner = Scope(self, node.name, scope, node)
        self.scopes.append(inner)
        scope.children.append(inner)
        scope.bound[node.name].add("")

        is_function = isinstance(node, _FUNCTIONS)
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)] if is_function else node.bases
        for expression in (*node.decorator_list, *defaults):
            self._read(expression, scope, reach)
        if is_function:
            arguments = [part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)]
            inner.bound.update({name: {""} for name in arguments})
        self._read_block(node.body, inner, Reach.GUARDED if reach == Reach.GUARDED else Reach.CERTAIN)


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def text_of(node: ast.AST | None) -> str:
    """A string literal's value, or nothing."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _plain(name: str) -> str:
    return name.replace("tensorflow.compat.v1", "tensorflow")


def _imported_names(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (f"{node.module}." if node.module else "")
            yield alias.asname or alias.name, _plain(module + alias.name)
        elif alias.asname:
            yield alias.asname, _plain(alias.name)
        else:
            top = alias.name.partition(".")[0]
            yield top, top


def _is_main_test(test: ast.expr) -> bool:
    return (
        isinstance(test, ast.Compare) and "__main__" in map(text_of, ast.walk(test)) and "!=" not in ast.unparse(test)
    )


def _is_probe(test: ast.expr) -> bool:
    """Whether a condition asks what this Python or this TensorFlow has, or is `if False`."""
    if isinstance(test, ast.Constant):
        return not test.value
    return bool(_PROBE.search(ast.unparse(test)))


def catches_absence(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(_CATCHES_ABSENCE.search(ast.unparse(handler.type)))


def _recovers(handler: ast.ExceptHandler) -> bool:
    """Whether it catches the error for a missing name, and lets the program go on."""
    return catches_absence(handler) and not _stops(handler.body[-1])


def _stops(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call(func=function)):
            return ast.unparse(function) in _EXITS
    return isinstance(statement, ast.Raise)


def _may_skip_the_rest(statement: ast.If | ast.Try) -> bool:
    blocks = [statement.body, statement.orelse, *(handler.body for handler in getattr(statement, "handlers", ()))]
    return any(isinstance(block[-1], ast.Return) for block in blocks if block)
