"""The port's side of the check: its built step, in a Session."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import matching
from ..checkpoints.read import Tensors
from ..errors import cause_of
from ..graph.backward import backward_passes
from ..graph.nodes import Nodes
from ..graph.writes import Apply, as_apply, find_writers
from ..inputs.reading import failure_inside
from ..towers import names
from ..towers.step import BuiltStep
from ..towers.variables import GLOBAL_STEP
from .verdict import Undecided


class Port:
    """Every run of one batch is fed that batch, so that it can be repeated.

    Attributes:
        batches: For each tower, the names of its batch's tensors.
        bridged: For each tower, those of the tensors that the Bridge made from its batch.
        repeats_examples: Whether every tower is given the first one's batch.
        writers: For each of the step's ops that changes variables, those variables.
        variables: Those that the step uses, but for the step number.
        backward_starts: The tensors of ones from which the gradients start.
    """

    def __init__(self, step: BuiltStep, session: tf.Session, bridged: list[list[tf.Tensor]]) -> None:
        self.step = step
        self.session = session
        self.passes = step.builder.passes
        self.batches = [[tensor.name for tensor in flattened(forward.batch)] for forward in self.passes]
        self.bridged = [[tensor.name for tensor in tensors] for tensors in bridged]
        self.repeats_examples = False
        self._batch: dict[str, np.ndarray] = {}

        # What the train op runs, and which variables it uses and changes.
        self.nodes = nodes = Nodes(session.graph.as_graph_def(add_shapes=True))
        self.needed = nodes.ancestors([step.fetches["train"].name], control=True)
        self.writers = {name: written for name, written in find_writers(nodes).items() if name in self.needed}
        self.written = {variable for written in self.writers.values() for variable in written}
        used = self.needed - {GLOBAL_STEP}
        self.variables = {name: variable for name, variable in step.variables.items() if name in used}
        self.trainable = [name for name, variable in self.variables.items() if variable.trainable]

        # Where its gradients start, and the ops that apply them.
        self.backward_starts = [f"{found.start}:0" for found in backward_passes(nodes, self.needed)]
        applies = [as_apply(nodes, name) for name in self.writers]
        self.applies = [apply for apply in applies if apply and apply.variable in self.trainable]

    def losses(self, update: int) -> list[str]:
        return [forward.losses[self.step.updates[update].loss].name for forward in self.passes]

    def all_losses(self) -> list[list[str]]:
        return [self.losses(update) for update in range(len(self.step.updates))]

    def forward_nodes(self, tower: int) -> set[str]:
        """The nodes that a tower's losses need."""
        return self.nodes.ancestors(losses[tower] for losses in self.all_losses())

    def trained_by(self, update: int) -> set[str]:
        return {variable.op.name for _, variable in self.step.updates[update].gradients}

    def due(self, number: int) -> list[int]:
        return [index for index, update in enumerate(self.step.updates) if update.is_due(number)]

    def update_of(self, apply: Apply) -> int:
        """Each update's ops are built before its last skip gate."""
        ends = [self.nodes.position[update.skip_gates[-1].op.name] for update in self.step.updates]
        return sum(end < self.nodes.position[apply.node] for end in ends)

    def carried_state(self, tower: int) -> list[str]:
        entries = self.passes[tower].tower._state._entries.values()
        return [tensor.name for entry in entries for tensor in tf.nest.flatten(entry.current)]

    def initialize(self) -> None:
        variables = self.step.variables
        matching.initialize(self.session, variables, {})

        # Each moving average starts from its weight.
        averages = self.step.averages.names if self.step.averages else set()
        if averages:
            weights = {name: variables[name.rpartition("/")[0]] for name in averages}
            self.load(self.session.run(weights))

    def load(self, values: Tensors) -> None:
        matching.assign(self.session, self.step.variables, values)

    def use_carried_state(self, *, used: bool) -> None:
        flags = [name for name in self.variables if is_carried(name) and name.endswith("/is_set")]
        self.load(dict.fromkeys(flags, np.array(used)))

    def read(self, variables: list[str]) -> Tensors:
        values = self.run({name: self.step.variables[name] for name in variables})
        return {name: np.asarray(value) for name, value in values.items()}

    def next_batch(self) -> None:
        sources = [self.batches[0]] * len(self.batches) if self.repeats_examples else self.batches
        self._batch = {}
        self._batch = self.run(dict(zip(chain(*self.batches), chain(*sources))))

    def take_step(self, number: int, tensors: set[str], gradient_scale: float = 1.0) -> dict[str, np.ndarray]:
        """Runs the step, whose number must have been loaded, and returns those tensors' values."""
        feeds: dict[Any, Any] = dict(self.step.feeds(number))
        if gradient_scale != 1:
            feeds |= dict.fromkeys(self.backward_starts, gradient_scale)
        _, values = self.run([self.step.fetches["train"], {name: name for name in tensors}], feeds)
        return values

    def run(self, fetches: Any, feeds: Mapping[Any, Any] | None = None) -> Any:
        try:
            return self.session.run(fetches, {**self._batch, **(feeds or {})})
        except tf.errors.OpError as error:
            raise failure_inside(error) or Undecided(f"The port's step failed: {cause_of(error)}.") from None


def is_carried(variable: str) -> bool:
    return variable.startswith(names.CARRIED_STATE_SCOPE)


def flattened(structure: Any) -> list[tf.Tensor]:
    return tf.nest.flatten(structure, expand_composites=True)
