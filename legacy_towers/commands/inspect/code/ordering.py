"""Lines that number things by the order of a dict or a set, which is not the order that it was in the old run."""

import ast
from collections.abc import Iterator

from .sources import Source, last_name

_UNORDERED = {"set", "frozenset", "dict", "defaultdict", "Counter", "union", "intersection", "difference"}
_VIEWS = {"keys", "values", "items", "iterkeys", "itervalues", "iteritems", "most_common"}
_KEEPING_ORDER = {"list", "tuple", "zip", "enumerate", "array", "reversed", "filter", "map"}


def lines_that_number_by_order(source: Source) -> list[int]:
    lines: set[int] = set()
    attributes: dict[str, bool] = {}
    for scope in source.scopes:
        names = _Names(attributes)
        for node, _ in scope.nodes:
            if any(map(names.is_unordered, _numbered(node))):
                lines.add(node.lineno)
            names.follow(node)
    return sorted(lines)


class _Names:
    """Which variables hold something in a dict's or a set's order, as one function goes on."""

    def __init__(self, attributes: dict[str, bool]) -> None:
        self._variables: dict[str, bool] = {}
        self._attributes = attributes
        self._ordered_dicts: set[str] = set()
        self._pending: ast.Assign | None = None

    def follow(self, node: ast.AST) -> None:
        # An assignment counts from the next statement on, since its own value still has the old names.
        if isinstance(node, ast.stmt) and self._pending:
            assignment, self._pending = self._pending, None
            self._assign(assignment)
        match node:
            case ast.Assign():
                self._pending = node
            case ast.Call(ast.Attribute(target, "sort")):
                self._note(target, self.is_unordered(target) and _leaves_ties(node))
            case ast.Call(ast.Attribute(target, "extend"), [items]) if self.is_unordered(items):
                self._note(target, True)

    def _assign(self, node: ast.Assign) -> None:
        is_unordered = self.is_unordered(node.value)
        for target in node.targets:
            for part in target.elts if isinstance(target, ast.Tuple) else [target]:
                self._note(part, is_unordered)
            if isinstance(node.value, ast.Call) and last_name(node.value.func) == "OrderedDict":
                self._ordered_dicts.add(last_name(target))

    def _note(self, target: ast.expr, is_unordered: bool) -> None:
        (self._attributes if isinstance(target, ast.Attribute) else self._variables)[last_name(target)] = is_unordered

    def is_unordered(self, node: ast.AST) -> bool:
        match node:
            case ast.Set() | ast.SetComp() | ast.Dict() | ast.DictComp():
                return True
            case ast.Name(name):
                return self._variables.get(name, False)
            case ast.Attribute(attr=name):
                return self._attributes.get(name, False)
            case ast.Starred(inner) | ast.Subscript(inner, ast.Slice()):
                return self.is_unordered(inner)
            case ast.BinOp(left, _, right):
                return self.is_unordered(left) or self.is_unordered(right)
            case ast.ListComp() | ast.GeneratorExp():
                return any(self.is_unordered(loop.iter) for loop in node.generators)
            case ast.Call(ast.Attribute(owner, method)) if method in _VIEWS:
                return last_name(owner) not in self._ordered_dicts
            case ast.Call(ast.Name("sorted"), [items]):
                return self.is_unordered(items) and _leaves_ties(node)
            case ast.Call(function, arguments) if last_name(function) in _KEEPING_ORDER:
                return any(map(self.is_unordered, arguments))
            case ast.Call(function):
                return last_name(function) in _UNORDERED
        return False


def _leaves_ties(sorting: ast.Call) -> bool:
    """Sorting words by their counts leaves those of equal count in the order that they had."""
    match next((word.value for word in sorting.keywords if word.arg == "key"), None):
        case None | ast.Lambda(body=ast.Tuple() | ast.Subscript(slice=ast.Constant(0))) | ast.Name("str"):
            return False
        case ast.Call(args=[ast.Constant(0)] | [_, _, *_]):  # itemgetter
            return False
    return True


def _numbered(node: ast.AST) -> Iterator[ast.expr]:
    """What a node numbers, where it keeps the numbers in a mapping."""
    match node:
        case ast.Call(ast.Name("dict"), [ast.ListComp(pair, [loop]) | ast.GeneratorExp(pair, [loop])]):
            yield from _counted(loop.iter) if _are_plain(getattr(pair, "elts", [])) else ()
        case ast.DictComp(key, value, [loop]) if _are_plain([key, value]):
            yield from _counted(loop.iter)
        case ast.Call(ast.Name("dict"), [pairs]):
            yield from _counted(pairs)
        case ast.For(target=ast.Tuple([ast.Name(index), _])) if _counted(node.iter):
            if any(_stores(part, index) for part in ast.walk(node)):
                yield from _counted(node.iter)
        case ast.For():
            counters = {last_name(part.target) for part in ast.walk(node) if _adds_one(part)}  # type: ignore[attr-defined]
            if any(_stores(part, name) for part in ast.walk(node) for name in (*counters, "len")):
                yield node.iter
        case ast.Call(ast.Attribute(items, "index"), [_]):
            yield items


def _counted(node: ast.expr) -> list[ast.expr]:
    """The items in `enumerate(items)` or `zip(items, range(n))`."""
    match node:
        case ast.Call(ast.Name("enumerate"), [items, *_]):
            return [items]
        case ast.Call(ast.Name("zip"), [_, _] as both):
            calls = {last_name(part.func) for one in both for part in ast.walk(one) if isinstance(part, ast.Call)}
            return both if calls & {"range", "xrange", "arange", "count"} else []
    return []


def _are_plain(pair: list[ast.expr]) -> bool:
    """Whether a key and its value are an item and its number, rather than things computed from them."""
    return not any(isinstance(part, ast.IfExp | ast.Mult | ast.Div) for one in pair for part in ast.walk(one))


def _adds_one(node: ast.AST) -> bool:
    match node:
        case ast.AugAssign(ast.Name(), ast.Add(), ast.Constant(1)):
            return True
    return False


def _stores(node: ast.AST, number: str) -> bool:
    """Whether it is `ids[word] = number`, perhaps with an offset, or `ids[word] = len(ids)`."""
    match node:
        case ast.Assign([ast.Subscript(mapping)], ast.BinOp(value, ast.Add()) | value):
            if isinstance(value, ast.Call):
                return last_name(value.func) == number and list(map(ast.unparse, value.args)) == [ast.unparse(mapping)]
            return isinstance(value, ast.Name) and value.id == number
    return False
