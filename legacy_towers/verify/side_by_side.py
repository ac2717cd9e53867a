"""Running two programs from the same state, on the same examples."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike

from ..checkpoints.read import Tensors
from .agreement import Outcome, TestStep, comparable_losses
from .counters import Counters
from .feed_candidates import FeedPairing
from .old.program import OldProgram
from .old.updates import TrainOp
from .program import Feeds, Objective, Port, Values
from .random_ops import RandomOpPairs
from .variables import VariablePairs

Trains = TypeVar("Trains", Objective, TrainOp)

# A few times the rounding of float32, so that it covers what another order of the same arithmetic does.
_NUDGE = 2.0**-20
_NO_FEEDS: Feeds = {}


class SideBySide:
    """The port runs first, and the old graph is then given what the port took in.

    Attributes:
        state: The old variables' values, from which the next step starts.
        pairing: What each old input is given.
        keeps_carried_state: Whether the port's towers go on from their state, which the old graph is then fed.
        dense: The pairs of optimizer ops that both take a dense gradient.
        changing: The old variables that both programs update.
        trained: The weights among those.
    """

    def __init__(
        self,
        old: OldProgram,
        port: Port,
        pairs: VariablePairs,
        random_ops: RandomOpPairs,
        counters: Counters,
        state: Tensors,
    ) -> None:
        self.old = old
        self.port = port
        self.pairs = pairs
        self.counters = counters
        self.state = state
        self.pairing: FeedPairing = []
        self.keeps_carried_state = False
        self.dense = [(theirs, ours) for theirs, ours in pairs.applies if theirs.gradient and ours.gradient]
        self.changing = [
            name
            for name, place in pairs.places.items()
            if name in old.variables.written and place.variable in port.variables.written
        ]
        # Keras 2.2 calls its slots trainable too.
        weights = old.nodes.ancestors(old.losses, stop=old.sources).intersection(self.changing)
        self.trained = [name for name in pairs.weights if name in weights and state[name].dtype.kind == "f"]
        self._random_ops = random_ops
        self._shared_draws = [(theirs, ours) for theirs, ours in random_ops.pairs if ours.outputs]

        # Each of the port's objectives goes with the old loss, and the old train op, that train the most alike weights.
        indices = range(len(port.objectives))
        self._objectives = [self._counterpart(index, old.objectives) for index in indices]
        self._train_ops = [self._counterpart(index, old.train_ops) for index in indices]

    def start(self) -> tf.Session:
        """Opens the old graph's Session, which the caller closes."""
        return self.old.start(self._random_ops.for_old_program(), [theirs for theirs, _ in self.dense], self._idle_at)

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

    def next_batch(self) -> None:
        self.port.next_batch(same_in_all_towers=self.old.repeats_examples)

    def run_port(self, tensors: Iterable[str], number: int, feeds: Feeds = _NO_FEEDS) -> Tensors:
        """A forward pass on the current batch. Its losses, and all that the old graph needs, are fetched too."""
        self.load_port(number)
        return self.port.evaluate({*tensors, *self.port.losses, *self._tensors_for_old()}, number, feeds)

    def run_old(self, tensors: Iterable[str], number: int, values: Values, feeds: Feeds = _NO_FEEDS) -> Tensors:
        """The same pass in the old graph. `values` are what `run_port` gave."""
        self.old.load(self._old_state(number, values))
        return self.old.evaluate(tensors, number, {**self._old_feeds(number, values), **feeds})

    def losses(self, theirs: Values, ours: Values) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each objective's old losses and the port's, from what two forward passes gave."""
        for index in range(len(self.port.objectives)):
            in_port = self._port_losses(index, ours)
            yield comparable_losses(self._old_losses(index, theirs, in_port), in_port)

    def step_port(self, test: TestStep) -> tuple[Outcome, Values]:
        """Takes a step on a new batch. Also returns the values that `step_old` needs."""
        port = self.port
        due = port.due(test.number)
        dense = [(theirs, ours) for theirs, ours in self.dense if port.objective_of(ours) in due]
        losses = [loss for index in due for loss in chain(*port.objectives[index].losses)]
        gradients = [str(ours.gradient) for _, ours in dense]
        self.load_port(test.number)
        self.next_batch()
        values = port.take_step({*self._tensors_for_old(), *losses, *gradients}, test.number, {}, test.gradient_scale)

        # Give the results the old graph's names.
        outcome = Outcome(before=self.state | self.counters.in_old(test.number))
        outcome.losses = {index: self._port_losses(index, values) for index in due}
        for theirs, ours in dense:
            place = self.pairs.places[theirs.variable]
            outcome.gradients[theirs.node] = place.within(values[str(ours.gradient)])

        after = port.read([self.pairs.places[name].variable for name in self.changing])
        for name in self.changing:
            place = self.pairs.places[name]
            outcome.after[name] = place.within(after[place.variable])
        return outcome, values

    def step_old(self, test: TestStep, ported: Outcome, values: Values, nudge: int = 0) -> Outcome:
        """With a `nudge` of 1 or -1, the weights are first moved by a hair."""
        old = self.old
        before = self._old_state(test.number, values)
        fed = self._old_feeds(test.number, values)
        if nudge:
            before |= _nudged({name: before[name] for name in self.pairs.weights}, nudge)
            fed |= old.nudged_masks()
        old.load(before)

        # An old optimizer op that runs where the port's does not is given a gradient that shows it.
        applied = {theirs.node: str(theirs.gradient) for theirs, _ in self.dense if theirs.node in ported.gradients}
        fed |= {theirs.node: before[theirs.variable] for theirs, _ in self.dense} | ported.gradients

        losses = [loss for index in ported.losses for loss in chain(*self._objectives[index].losses)]
        results = old.take_step([*losses, *applied.values()], test.number, fed, test.gradient_scale)
        return Outcome(
            {index: self._old_losses(index, results, ours) for index, ours in ported.losses.items()},
            {node: results[gradient] for node, gradient in applied.items()},
            before,
            old.read(old.state_names),
        )

    def _tensors_for_old(self) -> set[str]:
        fed = {tensor for _, candidate in self.pairing for tensor in candidate.tensors}
        drawn = {tensor for _, ours in self._shared_draws for tensor in ours.outputs}
        return fed | drawn | set(self.pairs.rates.values())

    def _old_state(self, number: int, values: Values) -> Tensors:
        rates = {name: values[tensor] for name, tensor in self.pairs.rates.items()}
        return self.state | rates | self.counters.in_old(number)

    def _old_feeds(self, number: int, values: Values) -> dict[str, ArrayLike]:
        fed: dict[str, ArrayLike] = {}
        for entry, candidate in self.pairing:
            fed |= candidate.feeds(self.old, entry, values, number)
        for theirs, ours in self._shared_draws:
            fed |= {name: values[tensor] for name, tensor in zip(self.old.nodes.outputs(theirs.name), ours.outputs)}
        return fed

    def _port_losses(self, index: int, values: Values) -> np.ndarray:
        return np.array([values[names[0]] for names in self.port.objectives[index].losses])

    def _old_losses(self, index: int, values: Values, in_port: np.ndarray) -> np.ndarray:
        """Each backward pass's loss. Of those that it may have started from, the one nearest to the port's counts."""
        losses = []
        for names, own in zip(self._objectives[index].losses, in_port):
            possible = [float(np.sum(values[name])) for name in names]
            losses.append(min(possible, key=lambda loss: abs(loss - own)))
        return np.array(losses)

    def _idle_at(self, number: int) -> list[TrainOp]:
        due = [self._train_ops[index] for index in self.port.due(number)]
        return [op for op in self._train_ops if op not in due]

    def _counterpart(self, objective: int, in_old: list[Trains]) -> Trains:
        ours = self.port.objectives[objective].trained

        def likeness(index: int) -> tuple[float, bool]:
            places = self.pairs.places
            theirs = {places[name].variable for name in in_old[index].trained if name in places}
            return len(ours & theirs) / len(ours | theirs), index == objective

        return in_old[max(range(len(in_old)), key=likeness)]


def _nudged(weights: Tensors, sign: int) -> Tensors:
    random = np.random.default_rng(0)
    nudged = {}
    for name, value in weights.items():
        directions = random.integers(2, size=value.shape, dtype=np.int8) * 2 - 1
        nudged[name] = (value + value * directions * np.float32(sign * _NUDGE)).astype(value.dtype)
    return nudged
