"""Rewrites an expression as a quick test of its operands' types, so that only the rare case calls a function.

A call for every `rows[i]` or `a / b` would make old code several times slower than it was.
"""

import ast
from functools import cache
from typing import Any

Tree = ast.Module | ast.Expression

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LISTING_VARIABLES = {"locals", "vars", "dir", "globals", "currentframe", "_getframe"}
# A dataclass may read an annotation as text, and a pattern cannot hold a call.
_LEFT_AS_WRITTEN = {"annotation", "returns", "pattern", "ctx"}


class Inliner(ast.NodeTransformer):
    """Keeps an operand that must be evaluated only once in a temporary variable, where there may be one."""

    prefix: str  # of those variables

    def rewrite(self, tree: Tree, is_file: bool) -> Any:
        """The text that `exec` runs may share its globals with other threads, so it gets no temporaries there."""
        self._depth = 0
        self._listing = _scopes_that_list_variables(tree)
        self._may_assign = is_file and tree not in self._listing
        self._in_loop_header = False
        return self.visit(tree)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        outer = self._may_assign, self._in_loop_header
        for field, value in ast.iter_fields(node):
            if field in _LEFT_AS_WRITTEN or not isinstance(value, list | ast.AST):
                continue
            self._enter(node, field)
            setattr(node, field, self._visit_each(value) if isinstance(value, list) else self.visit(value))
            self._may_assign, self._in_loop_header = outer
        return node

    def _visit_each(self, items: list[Any]) -> list[Any]:
        visited = []
        for item in items:
            result = self.visit(item) if isinstance(item, ast.AST) else item
            visited += result if isinstance(result, list) else [result]
        return visited

    def _enter(self, node: ast.AST, field: str) -> None:
        if isinstance(node, _FUNCTIONS) and field == "body":
            self._may_assign = node not in self._listing
        elif isinstance(node, ast.ClassDef | ast.GeneratorExp):
            # A temporary would be an attribute of the class, or be shared by generators in different threads.
            self._may_assign = False
        elif isinstance(node, ast.comprehension) and field != "ifs":
            self._in_loop_header = True  # where Python allows no `:=`

    def inline(self, template: str, where: ast.expr, **operands: ast.expr) -> Any:
        """The template's expression for these operands, which it visits. None if a temporary is not allowed.

        In a template, `NAME` evaluates an operand, `name` is its value again, and `name := other` lets go of it.
        """
        nodes = list(operands.values())
        temporaries = {
            name: f"__old_{self.prefix}_{name}_{self._depth}__"
            for position, name in enumerate(operands)
            if not _can_be_read_again(nodes[position], nodes[position + 1 :])
        }
        if temporaries and (self._in_loop_header or not self._may_assign):
            return None

        self._depth += 1  # the operands' own temporaries get other names
        operands = {name: self.visit(operand) for name, operand in operands.items()}
        self._depth -= 1

        def assigned(name: str, value: ast.expr) -> ast.expr:
            if name not in temporaries:
                return value
            return placed(ast.NamedExpr(placed(ast.Name(temporaries[name], ast.Store())), value))

        def placed(node: Any) -> Any:
            return ast.copy_location(node, where)

        def filled(part: Any) -> Any:
            match part:
                case ast.Name(id=name) if name in operands:
                    return placed(ast.Name(temporaries[name], ast.Load())) if name in temporaries else operands[name]
                case ast.Name(id=name) if name.lower() in operands:
                    return assigned(name.lower(), operands[name.lower()])
                case ast.NamedExpr(target=ast.Name(id=name)):
                    return assigned(name, filled(part.value))
                case ast.expr():
                    return placed(type(part)(**{field: filled(value) for field, value in ast.iter_fields(part)}))
                case list():
                    return [filled(item) for item in part]
            return part

        return filled(_parsed(template))


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def call(helper: str, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(load(helper), list(arguments), []), arguments[0])


def with_quick_globals(tree: ast.Module) -> ast.Module:
    """Declares the names in a script's top-level loops `global`. They are that anyway, but are then found sooner."""
    outside = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    loops = [node for top in outside for node in ast.walk(top) if isinstance(node, ast.For | ast.While)]
    names = {node.id for loop in loops for node in ast.walk(loop) if isinstance(node, ast.Name)}
    if names:
        # It must follow the docstring and the imports from `__future__`.
        futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
        start = tree.body.index(futures[-1]) + 1 if futures else int(ast.get_docstring(tree) is not None)
        tree.body.insert(start, ast.copy_location(ast.Global(sorted(names)), tree.body[start]))
    return tree


@cache
def _parsed(template: str) -> ast.expr:
    return ast.parse(f"({template})", mode="eval").body


def _can_be_read_again(operand: ast.expr, later: list[ast.expr]) -> bool:
    """A later operand that runs code might change a variable."""
    is_simple = all(isinstance(node, ast.Name | ast.Constant) for node in (operand, *later))
    return is_simple or isinstance(operand, ast.Constant)


def _scopes_that_list_variables(tree: Tree) -> set[ast.AST]:
    """They would see a temporary, as in `self.__dict__.update(locals())`."""
    scopes: set[ast.AST] = set()
    waiting: list[tuple[ast.AST, ast.AST]] = [(tree, tree)]
    while waiting:
        node, scope = waiting.pop()
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), []) if name in _LISTING_VARIABLES:
                scopes.add(scope)
        inner = node if isinstance(node, _FUNCTIONS) else scope
        waiting += [(child, inner) for child in ast.iter_child_nodes(node)]
    return scopes
