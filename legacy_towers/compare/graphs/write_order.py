"""Whatever an old graph left to chance happens in the port's order: statistics, weights, the step, the averages."""

from collections import Counter, defaultdict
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
        backward_ends = self._ends_of_backward_passes()
        results = [*old.losses, *gradients, *(name for ends in backward_ends for name in ends)]
        self._early = nodes.ancestors(results, stop=old.sources, control=True)
        self._after_writes = nodes.descendants(old.writers & self._early, control=True)
        for writers in [old.writers] if len(old.objectives) == 1 else [op.writers for op in old.train_ops]:
            # To wait for an op is to run it, which must not bring another train op's writes with it.
            own = nodes.ancestors(writers, stop=old.sources, control=True) if len(old.objectives) > 1 else self._early
            known = self._gate(r for r in results if node_of(r) in own or node_of(r) not in self._after_writes)
            for writer in (old.writers & writers) - self._early:
                if not self._is_in_a_loop(writer):
                    editor.wait(writer, [known])
        self._put_towers_in_turn(backward_ends)
        self._put_updates_in_turn()

        # Train ops that Python may alternate are kept apart.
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

    def read_in_a_race(self) -> list[str]:
        """The variables that a tower changes on the way to its loss, and also reads at no set time."""
        nodes = self._nodes
        old = self._old
        variables = []
        for writer in nodes.in_order(old.writers & nodes.ancestors(old.towers[0], stop=old.sources, control=True)):
            variable = old.run.writers[writer][0]
            readings = [variable, *(name for name in nodes.consumers[variable] if nodes.types[name] == "Identity")]
            readers = {name for reading in readings for name in nodes.consumers[reading]} - set(readings)
            readers = {name for name in readers & old.towers[0] if nodes.is_plain(name)}
            ordered = (
                nodes.ancestors([writer], control=True) | nodes.descendants([writer], control=True) if readers else ()
            )
            variables += [variable] if readers.difference(ordered) else []
        return variables

    def _ends_of_backward_passes(self) -> list[list[str]]:
        """For each tower but the last, the ops that hand its gradients over to be averaged."""
        nodes = self._nodes
        old = self._old
        if len(old.objectives) > 1:
            return []
        reach = [nodes.descendants([found.start]) & old.needed for found in old.objectives[0].passes]
        ends = []
        for own, following in pairwise(reach):
            ends.append([name for name in own - following if following.intersection(nodes.consumers[name])])
        return ends

    def _put_towers_in_turn(self, backward_ends: list[list[str]]) -> None:
        """One tower's activations are then held at a time, and each sees what those before it wrote."""
        nodes = self._nodes
        old = self._old
        towers = [nodes.ancestors(tower, stop=old.sources, control=True) for tower in old.towers]
        users = Counter(name for tower in towers for name in tower)
        own = [{name for name in tower if users[name] == 1} - old.sources for tower in towers]

        # Only the ops that take in examples, or a variable that a tower writes, need wait.
        written = [old.run.writers[writer][0] for writer in old.writers & self._early]
        changing = nodes.descendants([*old.sources, *written])
        for index, (earlier, later) in enumerate(pairwise(own)):
            ends = [name for name in earlier if earlier.isdisjoint(nodes.followers[name])]
            ends += backward_ends[index] if backward_ends else []
            if len(old.objectives) > 1:
                ends = [name for name in ends if name not in self._after_writes]
            if later.isdisjoint(nodes.ancestors(ends, stop=old.sources, control=True)):
                finished = self._gate(ends)
                for name in filter(self._can_wait, later):
                    if changing.intersection(set(nodes.producers(name)) - later):
                        self._editor.wait(name, [finished])

    def _put_updates_in_turn(self) -> None:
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
            if self._can_wait(name):
                self._editor.wait(name, [start])

    def _can_wait(self, name: str) -> bool:
        joins_branches = self._nodes.types[name].endswith(("Merge", "Exit"))
        return bool(self._nodes.inputs[name]) and not joins_branches and not self._is_in_a_loop(name)

    def _is_in_a_loop(self, name: str) -> bool:
        return bool(self._nodes.nesting.get(name, Nesting()).loops)
