"""One step of each program, from the same state."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ..checkpoints.read import Tensors
from .counters import Counters
from .draws import Draws
from .old_program import OldProgram
from .old_step import Input, Objective, OldStep
from .port import Port
from .settings import rates_set_from_python
from .supplies import Supply, Values
from .train_ops import TrainOp
from .variables import Pairs

Trains = TypeVar("Trains", Objective, TrainOp)

# A few times the rounding of float32, so that it covers what another order of the same arithmetic does.
_NUDGE = 2.0**-20


@dataclass(frozen=True)
class Trial:
    """A step to take.

    Attributes:
        gradient_scale: Multiplies the gradients at their start.
        is_moved: The weights are not the checkpoint's.
    """

    number: int
    gradient_scale: float = 1.0
    is_moved: bool = False

    def __str__(self) -> str:
        moved = ", on moved weights" if self.is_moved else ""
        scaled = f", with the loss's gradient scaled by {self.gradient_scale:g}" if self.gradient_scale != 1 else ""
        return f"step {self.number}{moved}{scaled}"


@dataclass
class Outcome:
    """What a step gave.

    Attributes:
        losses: For each of the port's updates that was due, each tower's.
        gradients: By the old optimizer op.
        before, after: The variables' values, by their old names.
    """

    losses: dict[int, np.ndarray] = field(default_factory=dict)
    gradients: Tensors = field(default_factory=dict)
    before: Tensors = field(default_factory=dict)
    after: Tensors = field(default_factory=dict)

    def change(self, variable: str) -> np.ndarray:
        before = self.before[variable]
        after = self.after[variable]
        if after.shape != before.shape or after.dtype.kind != "f":
            return after.astype(np.float64)
        return after - before


class SideBySide:
    """The port steps first, and the old graph is then given what it took in.

    Attributes:
        state: The old variables' values, from which the next step starts.
        supplies: What each old input is given.
        dense: The pairs of optimizer ops that both take a dense gradient.
        changing: The old variables that both programs update.
        trained: The weights among those.
        rates: The old variables that hold an optimizer's setting, with the port's tensor for it.
    """

    def __init__(
        self, old: OldStep, port: Port, pairs: Pairs, draws: Draws, counters: Counters, state: Tensors
    ) -> None:
        self.old = old
        self.port = port
        self.pairs = pairs
        self.counters = counters
        self.state = state
        self.supplies: list[tuple[Input, Supply]] = []
        self.keeps_carried_state = False
        self.dense = [(theirs, ours) for theirs, ours in pairs.applies if theirs.gradient and ours.gradient]
        self.changing = [
            name for name, place in pairs.places.items() if name in old.written and place.variable in port.written
        ]
        self.trained = [name for name in pairs.weights if name in self.changing and state[name].dtype.kind == "f"]
        self.program = OldProgram(old, draws.for_old_program(), [theirs for theirs, _ in self.dense])
        self._shared_draws = [(theirs, ours) for theirs, ours in draws.pairs if ours.outputs]
        self.rates = rates_set_from_python(old, pairs)

        # Each of the port's updates goes with the old loss, and the old train op, that train the most alike weights.
        updates = range(len(port.step.updates))
        self.objectives = [self._counterpart(update, old.objectives) for update in updates]
        self._train_ops = [self._counterpart(update, old.train_ops) for update in updates]

    @contextmanager
    def weights_set_to(self, weights: Tensors) -> Iterator[None]:
        state = self.state
        self.state = state | weights
        try:
            yield
        finally:
            self.state = state

    def load_port(self, number: int) -> None:
        self.port.load(self.pairs.for_port(self.state) | self.counters.in_port(number))
        if self.pairs.shares_carried_state() or not self.keeps_carried_state:
            self.port.use_carried_state(used=self.pairs.shares_carried_state())

    def tensors_for_old(self) -> set[str]:
        supplied = {tensor for _, supply in self.supplies for tensor in supply.tensors}
        drawn = {tensor for _, ours in self._shared_draws for tensor in ours.outputs}
        return supplied | drawn | set(self.rates.values())

    def step_port(self, trial: Trial) -> tuple[Outcome, Values]:
        port = self.port
        due = port.due(trial.number)
        dense = [(theirs, ours) for theirs, ours in self.dense if port.update_of(ours) in due]
        losses = {loss for update in due for loss in port.losses(update)}
        gradients = {str(ours.gradient) for _, ours in dense}
        self.load_port(trial.number)
        port.next_batch()
        values = port.take_step(trial.number, self.tensors_for_old() | losses | gradients, trial.gradient_scale)

        # Give the results the old graph's names.
        outcome = Outcome(before=self.state | self.counters.in_old(trial.number))
        for update in due:
            outcome.losses[update] = np.array([values[loss] for loss in port.losses(update)])
        for theirs, ours in dense:
            place = self.pairs.places[theirs.variable]
            outcome.gradients[theirs.node] = place.within(values[str(ours.gradient)])

        after = port.read([self.pairs.places[name].variable for name in self.changing])
        for name in self.changing:
            place = self.pairs.places[name]
            outcome.after[name] = place.within(after[place.variable])
        return outcome, values

    def step_old(self, trial: Trial, ported: Outcome, values: Values, nudge: int = 0) -> Outcome:
        """With a `nudge` of 1 or -1, the weights are first moved by a hair."""
        before = self.old_state(trial.number, values)
        if nudge:
            before |= _nudged({name: before[name] for name in self.pairs.weights}, nudge)
        self.program.load(before)

        # An old optimizer op that runs where the port's does not is given a gradient that shows it.
        applied = {theirs.node: str(theirs.gradient) for theirs, _ in self.dense if theirs.node in ported.gradients}
        gradients = {theirs.node: before[theirs.variable] for theirs, _ in self.dense if theirs.node not in applied}
        fed = self.feeds(self.supplies, values, trial.number) | gradients | ported.gradients

        passes = [backward for update in ported.losses for backward in self.objectives[update].passes]
        losses = [loss for backward in passes for loss in backward.losses]
        results = self.program.run(
            [*losses, *applied.values()],
            fed,
            trial.number,
            writers=self._writers(trial.number),
            gradient_scale=trial.gradient_scale,
            nudge=nudge,
        )

        return Outcome(
            {update: self.old_losses(update, results, ours) for update, ours in ported.losses.items()},
            {node: results[gradient] for node, gradient in applied.items()},
            before,
            self.program.read(),
        )

    def old_state(self, number: int, values: Values) -> Tensors:
        rates = {name: values[tensor] for name, tensor in self.rates.items()}
        return self.state | rates | self.counters.in_old(number)

    def feeds(self, supplies: list[tuple[Input, Supply]], values: Values, number: int) -> dict[str, Any]:
        fed: dict[str, Any] = {}
        for entry, supply in supplies:
            fed |= supply.feeds(self.old, entry, values, number)
        for theirs, ours in self._shared_draws:
            fed |= {name: values[tensor] for name, tensor in zip(self.old.nodes.outputs(theirs.name), ours.outputs)}
        return fed

    def old_losses(self, update: int, results: Mapping[str, np.ndarray], ours: np.ndarray) -> np.ndarray:
        """Each backward pass's loss. Of those that it may have started from, the one nearest to the port's counts."""
        losses = []
        for backward, own in zip(self.objectives[update].passes, ours):
            candidates = [float(np.sum(results[loss])) for loss in backward.losses]
            losses.append(min(candidates, key=lambda candidate: abs(candidate - own)))
        return np.array(losses)

    def _writers(self, number: int) -> set[str]:
        due = [self._train_ops[update] for update in self.port.due(number)]
        idle = [op for op in self._train_ops if op not in due]
        running = [op for op in self.old.train_ops if op not in idle]
        return set().union(*(op.writers for op in running), self.old.beside) & self.old.writers

    def _counterpart(self, update: int, candidates: list[Trains]) -> Trains:
        ours = self.port.trained_by(update)

        def likeness(index: int) -> tuple[float, bool]:
            places = self.pairs.places
            theirs = {places[name].variable for name in candidates[index].trained if name in places}
            return len(ours & theirs) / len(ours | theirs), index == update

        return candidates[max(range(len(candidates)), key=likeness)]


def _nudged(weights: Tensors, sign: int) -> Tensors:
    random = np.random.default_rng(0)
    nudged = {}
    for name, value in weights.items():
        directions = random.integers(2, size=value.shape, dtype=np.int8) * 2 - 1
        nudged[name] = (value + value * directions * np.float32(sign * _NUDGE)).astype(value.dtype)
    return nudged
