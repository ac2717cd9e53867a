"""Whatever an old graph left to chance happens in the port's order: statistics, weights, the step, the averages."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from ...towers.ema import is_average
from .editing import Editor
from .nodes import Nesting, node_of
from .old_step import OldStep


class WriteOrder:
    """Adds the control inputs, and never one against an order that the old graph has.

    Attributes:
        raced: Whether it was left to chance if the averages saw the weights before or after the update.
        last: Writers that follow whichever train op is due, and so need a run of their own.
    """

    def __init__(self, old: OldStep, editor: Editor, gradients: list[str]) -> None:
        self._old = old
        self._nodes = nodes = old.nodes
        self._editor = editor
        from_data = nodes.descendants([*old.sources, *old.losses, *old.backward_starts()])
        self._counting = set(old.increments())
        self._computed = (old.writers & from_data) - self._counting
        rest = old.writers - self._computed - self._counting

        # Nothing changes before the losses and gradients are known.
        results = [*old.losses, *gradients]
        self._early = nodes.ancestors(results, stop=old.sources, control=True)
        known = self._gate(results)
        for writer in old.writers - self._early:
            if not self._is_in_a_loop(writer):
                editor.wait(writer, [known])
        self._put_towers_in_turn()

        # To wait for an op is to run it, so train ops that Python may alternate are kept apart.
        self.last: set[str] = set()
        if len(old.objectives) == 1:
            self._finish_in_order(old.writers)
        else:
            self.last = old.beside - self._computed
            for op in old.train_ops:
                others = set().union(*(other.writers for other in old.train_ops if other is not op))
                self._finish_in_order((op.writers & old.writers) - others)

        ordered = nodes.descendants(old.optimizing, control=True) | nodes.ancestors(old.optimizing, control=True)
        self.raced = any(is_average(old.run.writers[writer][0]) for writer in rest - ordered - old.beside)

    def _put_towers_in_turn(self) -> None:
        """Each tower's update of a variable starts from the result of the one before."""
        nodes = self._nodes
        by_variable = defaultdict(list)
        for writer in nodes.in_order(self._computed - self._early - self._old.optimizing):
            by_variable[self._old.run.writers[writer][0]].append(writer)
        for writers in by_variable.values():
            # The branches of one cond end in one op.
            turns = defaultdict(list)
            for writer in writers:
                turns[self._end_of(writer)].append(writer)
            for earlier, later in pairwise(turns):
                before = nodes.ancestors([earlier], stop=self._early, control=True) if earlier else set()
                if earlier and not before.intersection(turns[later]):
                    self._hold_back(turns[later], earlier, done=self._early | before)

    def _finish_in_order(self, writers: Iterable[str]) -> None:
        computed = self._computed.intersection(writers)
        counting = self._counting.intersection(writers)
        rest = set(writers) - computed - counting
        for waiting, finished in ((counting, computed), (rest, computed | counting)):
            ends = [end for end in map(self._end_of, finished) if end]
            done = self._early | self._nodes.ancestors(ends, stop=self._old.sources, control=True)
            self._hold_back(waiting - done, self._gate(ends), done)

    def _end_of(self, name: str) -> str | None:
        """The node itself or, if it is in a branch that may not be taken, the op at which the branches meet."""
        waiting = [name]
        for current in waiting:
            if self._nodes.is_plain(current):
                return current if current == name or self._nodes.types[current].endswith("Merge") else None
            if not self._is_in_a_loop(current):
                waiting += [follower for follower in self._nodes.followers.get(current, ()) if follower not in waiting]
        return None

    def _gate(self, names: Iterable[str]) -> str:
        plain = {node_of(name) for name in names if self._nodes.is_plain(name)}
        return self._editor.add("NoOp", [f"^{name}" for name in sorted(plain)])

    def _hold_back(self, writers: Iterable[str], start: str, done: set[str]) -> None:
        """Makes the writers, and what only they compute, wait for `start`."""
        nodes = self._nodes
        settled = done | self._old.sources
        for name in nodes.ancestors(writers, stop=settled) - settled:
            if (
                nodes.inputs[name]
                and not self._is_in_a_loop(name)
                and not nodes.types[name].endswith(("Merge", "Exit"))
            ):
                self._editor.wait(name, [start])

    def _is_in_a_loop(self, name: str) -> bool:
        return bool(self._nodes.nesting.get(name, Nesting()).loops)
