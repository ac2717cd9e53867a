"""Whatever an old graph left to chance happens in the port's order: statistics, weights, the step, the averages."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, pairwise

from ...graph.editor import Editor
from ...graph.nodes import node_of
from ...graph.walk import walk
from ...graph.writes import variable_behind
from ...towers.ema import is_average
from .step import OldStep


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
        self._alternates = len(old.objectives) > 1
        self.last: set[str] = set()

        # A writer counts the step, or follows from the examples, or else only from other variables.
        from_data = nodes.descendants([*old.sources, *old.losses, *old.backward_starts()])
        self._counting = set(old.increments())
        self._computed = (old.writers & from_data) - self._counting
        rest = old.writers - self._computed - self._counting

        # What the losses and gradients need runs early, even if it writes.
        backward_ends = self._ends_of_backward_passes()
        results = [*old.losses, *gradients, *self._backward_reads_of_weights(), *chain.from_iterable(backward_ends)]
        self._early = self._needed_by(results)
        self._after_writes = nodes.descendants(old.writers & self._early, control=True)

        self._put_writes_after(results)
        self._put_towers_in_turn(backward_ends)
        self._put_updates_in_turn()
        if old.orders_forward_updates:
            self._put_forward_updates_in_turn()
        self._finish_each_train_op()

        unordered = rest - nodes.ordered_with(old.optimizing) - old.beside
        self.raced = any(is_average(old.run.writers[writer][0]) for writer in unordered)

    def read_in_a_race(self) -> list[str]:
        """The variables that a tower changes on the way to its loss, and also reads at no set time."""
        old = self._old
        variables = []
        for writer in self._nodes.in_order(old.writers & self._needed_by(old.towers[0])):
            variable = old.run.writers[writer][0]
            readers = set(filter(self._nodes.is_plain, self._nodes.readers_of(variable) & old.towers[0]))
            if readers and not readers <= self._nodes.ordered_with([writer]):
                variables.append(variable)
        return variables

    def _backward_reads_of_weights(self) -> list[str]:
        """A hand-written update may change a weight while the gradient of an earlier layer still needs it."""
        nodes = self._nodes
        old = self._old
        after_writes = nodes.descendants(old.writers, control=True)
        backward = (nodes.descendants(old.backward_starts()) & old.needed) - after_writes
        weights = set(old.run.trainable)
        return [op for op in backward if any(variable_behind(nodes, tensor) in weights for tensor in nodes.inputs[op])]

    def _ends_of_backward_passes(self) -> list[list[str]]:
        """For each tower but the last, the ops that hand its gradients over to be averaged."""
        nodes = self._nodes
        old = self._old
        if self._alternates:
            return []
        reach = [nodes.descendants([found.start]) & old.needed for found in old.passes[0]]
        ends = []
        for own, following in pairwise(reach):
            ends.append([name for name in own - following if following.intersection(nodes.consumers[name])])
        return ends

    def _put_writes_after(self, results: list[str]) -> None:
        """Nothing changes before the losses and gradients are known."""
        old = self._old
        groups = [op.writers for op in old.train_ops] if self._alternates else [old.writers]
        for writers in groups:
            # To wait for an op is to run it, which must not bring another train op's writes with it.
            own = self._needed_by(writers) if self._alternates else self._early
            foreign = self._after_writes - own
            known = self._gate(result for result in results if node_of(result) not in foreign)
            for writer in (old.writers & writers) - self._early:
                if not self._nodes.loops_around(writer):
                    self._editor.wait(writer, [known])

    def _put_towers_in_turn(self, backward_ends: list[list[str]]) -> None:
        """One tower's activations are then held at a time, and each sees what those before it wrote."""
        nodes = self._nodes
        old = self._old
        towers = [self._needed_by(tower) for tower in old.towers]
        users = Counter(name for tower in towers for name in tower)
        own = [{name for name in tower if users[name] == 1} - old.sources for tower in towers]

        # Only the ops that take in examples, or a variable that a tower writes, need wait.
        written = [old.run.writers[writer][0] for writer in old.writers & self._early]
        changing = nodes.descendants([*old.sources, *written])
        for index, (earlier, later) in enumerate(pairwise(own)):
            ends = [name for name in earlier if earlier.isdisjoint(nodes.followers[name])]
            ends += backward_ends[index] if backward_ends else []
            if self._alternates:
                ends = [name for name in ends if name not in self._after_writes]
            if later & self._needed_by(ends):
                continue
            finished = self._gate(ends)
            for name in filter(self._can_wait, later):
                from_outside = set(nodes.producers(name)) - later
                if from_outside & changing:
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
                if not earlier:
                    continue
                before = nodes.ancestors([earlier], stop=self._early, control=True)
                if before.isdisjoint(turns[later]):
                    self._defer(turns[later], earlier, done=self._early | before)

    def _put_forward_updates_in_turn(self) -> None:
        """A layer that is called twice, as on a GAN's real and fake images, may update its statistics both times."""
        nodes = self._nodes
        by_variable = defaultdict(list)
        for writer in nodes.in_order(self._computed & self._early):
            by_variable[self._old.run.writers[writer][0]].append(writer)
        for variable, writers in by_variable.items():
            for earlier, later in pairwise(writers):
                end = self._end_of(earlier)
                if not end:
                    continue
                # An op waits only for one that was built before it, so no circle arises.
                update = nodes.ancestors([later]) & nodes.descendants([variable])
                for name in filter(self._can_wait, update):
                    if nodes.position[name] > nodes.position[end]:
                        self._editor.wait(name, [end])

    def _finish_each_train_op(self) -> None:
        """Train ops that Python may alternate are kept apart."""
        old = self._old
        if not self._alternates:
            self._finish_in_order(old.writers)
            return

        self.last = old.beside - self._computed
        for op in old.train_ops:
            others = set().union(*(other.writers for other in old.train_ops if other is not op))
            self._finish_in_order((op.writers & old.writers) - others)

    def _finish_in_order(self, writers: Iterable[str]) -> None:
        """First what follows from the examples, then the step, then the rest."""
        computed = self._computed.intersection(writers)
        counting = self._counting.intersection(writers)
        rest = set(writers) - computed - counting
        for waiting, finished in ((counting, computed), (rest, computed | counting)):
            ends = [end for end in map(self._end_of, finished) if end]
            done = self._early | self._needed_by(ends)
            self._defer(waiting - done, self._gate(ends), done)

    def _end_of(self, name: str) -> str | None:
        """The node itself or, if it is in a branch that may not be taken, the op at which the branches meet."""
        nodes = self._nodes

        def later_in_the_branch(current: str) -> list[str]:
            return [] if nodes.loops_around(current) else nodes.followers.get(current, [])

        end = next(filter(nodes.is_plain, walk([name], later_in_the_branch)), None)
        return end if end and (end == name or nodes.types[end].endswith("Merge")) else None

    def _gate(self, names: Iterable[str]) -> str:
        """An op that waits for all of these."""
        plain = {node_of(name) for name in names if self._nodes.is_plain(name)}
        return self._editor.add("NoOp", [f"^{name}" for name in sorted(plain)])

    def _defer(self, writers: Iterable[str], start: str, done: set[str]) -> None:
        """Makes the writers, and what only they compute, wait for `start`."""
        nodes = self._nodes
        settled = done | self._old.sources
        for name in nodes.ancestors(writers, stop=settled) - settled:
            if self._can_wait(name):
                self._editor.wait(name, [start])

    def _can_wait(self, name: str) -> bool:
        nodes = self._nodes
        joins_branches = nodes.types[name].endswith(("Merge", "Exit"))
        return bool(nodes.inputs[name]) and not joins_branches and not nodes.loops_around(name)

    def _needed_by(self, names: Iterable[str]) -> set[str]:
        return self._nodes.ancestors(names, stop=self._old.sources, control=True)
