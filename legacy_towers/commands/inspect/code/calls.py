"""How surely each function of a program runs.

Calls are followed by name. Where a name could mean several functions, each of them is only possible.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from .repository import is_test
from .sources import Reach, Scope, Source, last_name

_RUNS_MAIN = re.compile(r"tensorflow\.(\w+\.)*app\.run")


class Calls:
    def __init__(
        self,
        entry: Source,
        sources: Iterable[Source],
        imported_by: Callable[[ast.AST, Source], Iterable[tuple[Source, Reach]]],
        is_a_librarys: Callable[[str], bool],
    ) -> None:
        self.entry = entry
        self._imported_by = imported_by
        self._is_a_librarys = is_a_librarys
        self._definitions: dict[str, list[Scope]] = defaultdict(list)
        for scope in (scope for source in sources for scope in source.definitions):
            self._definitions[scope.name].append(scope)

    def reach(self) -> dict[Scope, Reach]:
        """The scopes that may be entered. A function also needs its file to be imported, and a method its class."""
        reached: dict[Scope, Reach] = {}
        named: dict[Scope, Reach] = {}
        waiting = [(self.entry.top, Reach.CERTAIN), (self.entry.main, Reach.CERTAIN)]
        if is_test(self.entry):
            waiting += [(scope, Reach.POSSIBLE) for scope in self.entry.definitions]

        while waiting:
            scope, reach = waiting.pop()
            named[scope] = max(reach, named.get(scope, reach))
            if scope.parent and scope.parent not in reached:
                continue
            reach = min(named[scope], reached[scope.parent]) if scope.parent else named[scope]
            if scope not in reached or reach > reached[scope]:
                reached[scope] = reach
                waiting += [(other, min(reach, own)) for other, own in self._entered_from(scope)]
                waiting += [(inner, named[inner]) for inner in scope.children if inner in named]
        return reached

    def _entered_from(self, scope: Scope) -> Iterator[tuple[Scope, Reach]]:
        used = _called_or_passed(scope)
        bases = {base for inner in scope.children for base in getattr(inner.node, "bases", ())}
        for node, reach in scope.nodes:
            yield from ((file.top, min(reach, own)) for file, own in self._imported_by(node, scope.source))

            # A function that is called under `try` may still do the program's work. A base class is its heirs' affair.
            surely = reach if node in used and reach > Reach.GUARDED else Reach.POSSIBLE
            if node not in bases:
                yield from self._named_by(node, scope, surely)

        if scope.is_class:
            yield from self._methods_called_unseen(scope)

    def _named_by(self, node: ast.AST, scope: Scope, reach: Reach) -> Iterator[tuple[Scope, Reach]]:
        match node:
            case ast.Call(func=function, args=[]) if _RUNS_MAIN.fullmatch(scope.dotted(function)):
                yield from (
                    (main, Reach.CERTAIN) for main in self._definitions["main"] if main.parent is self.entry.top
                )
            case ast.FunctionDef(decorator_list=[_, *_]) | ast.ClassDef(decorator_list=[_, *_]):
                yield from ((own, Reach.POSSIBLE) for own in self._definitions[node.name] if own.node is node)
            case ast.Constant(value=str(text)):
                yield from ((named, Reach.POSSIBLE) for named in self._definitions.get(text.rpartition(".")[2], ()))
            case ast.Call(func=ast.Name(id="globals" | "eval")):
                yield from ((other, Reach.POSSIBLE) for other in scope.source.definitions)
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                meant = self._meant_by(node, scope)
                is_one = len(meant) == 1 and (isinstance(node, ast.Name) or meant[0].is_method or scope.dotted(node))
                yield from ((one, reach if is_one else min(reach, Reach.POSSIBLE)) for one in meant)

    def _meant_by(self, node: ast.Name | ast.Attribute, scope: Scope) -> list[Scope]:
        dotted = scope.dotted(node)
        candidates = self._definitions.get(dotted.rpartition(".")[2] or last_name(node), [])
        if not candidates or (dotted and self._is_a_librarys(dotted)):
            return []
        if dotted:
            in_module = [one for one in candidates if one.source.path.stem in dotted.split(".")[:-1]]
            return in_module or candidates
        if isinstance(node, ast.Attribute):
            return candidates

        functions = [one for one in candidates if not one.is_method]
        enclosing: Scope | None = scope
        while enclosing and node.id not in enclosing.bound:
            enclosing = enclosing.parent
        if enclosing:
            return [one for one in functions if one.parent and one.parent.bound is enclosing.bound]
        return [one for one in functions if one.parent is one.source.top] if "*" in scope.source.top.bound else []

    def _methods_called_unseen(self, owner: Scope) -> Iterator[tuple[Scope, Reach]]:
        """Python calls the special methods, and a base class may call any."""
        assert isinstance(owner.node, ast.ClassDef)
        has_base = any(last_name(base) != "object" for base in owner.node.bases)
        for method in owner.children:
            if method.name == "__init__":
                yield method, Reach.CERTAIN
            elif has_base or method.name.startswith("__"):
                yield method, Reach.POSSIBLE
        for base in owner.node.bases:
            yield from self._named_by(base, owner, Reach.POSSIBLE)


@cache
def _called_or_passed(scope: Scope) -> set[ast.AST]:
    """A function that is only stored, as in a table of models, may never run."""
    calls = [node for node, _ in scope.nodes if isinstance(node, ast.Call)]
    passed = {word.value for call in calls for word in call.keywords if last_name(call.func) != "dict"}
    return passed | {part for call in calls for part in (call.func, *call.args)}
