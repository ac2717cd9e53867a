"""--variable_update=shared: all towers read one copy of the variables, and one update changes it."""

from collections.abc import Callable, Iterable, Sequence

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..graph.walk import Ops, ancestors, built_since, in_program_order
from .builder import TowerBuilder
from .collectives import Collectives
from .gradients import GradientList, average_gradients, sum_gradients
from .placement import Placement


class SharedVariables:
    """The points at which the modes differ. `replicated.py` has the other mode.

    Attributes:
        copy_ops: By a variable's name, the op that gives its value to its copies, if it has any.
    """

    def __init__(self, placement: Placement, collectives: Collectives) -> None:
        self._placement = placement
        self._collectives = collectives
        self.copy_ops: dict[str, tf.Operation] = {}

    def connect_towers(self, builder: TowerBuilder, backward_passes: Sequence[Sequence[tf.Tensor]]) -> None:
        """Settles how each tower gets the variables. It is given the results of each one's backward pass."""
        penalties = ancestors(builder.penalties.shared)
        for forward, backward in zip(builder.passes, backward_passes):
            if forward.tower.device != self._placement.variables:
                ops = built_since(forward.first_op, [*forward.results, *backward])
                _read_each_variable_once(ops - penalties, penalties, builder.unchanged_variables())

    def average_gradients(
        self, tower_gradients: Sequence[GradientList], *, mean: bool, after: Sequence[tf.Tensor]
    ) -> GradientList:
        """The mean or the sum over the towers of all machines."""
        gradients = average_gradients(tower_gradients) if mean else sum_gradients(tower_gradients)
        return self._collectives.all_reduce(gradients, mean=mean, after=after)

    def ready_to_apply(self, gradients: GradientList) -> GradientList:
        return gradients

    def on_every_copy(self, build: Callable[[], tf.Tensor]) -> tf.Tensor:
        """Builds a part of the update for each copy of the variables, and returns a tensor that waits for all."""
        return build()

    def copy_changes(self, written: tf.Tensor) -> tf.Tensor:
        """A tensor that waits until the copies hold what was written on the way to the given one."""
        return written

    def finish(self, train: tf.Operation) -> tf.Operation:
        """Takes the op that increments the step, and returns the step's last op."""
        return train


def _read_each_variable_once(tower: Ops, penalties: Ops, names: set[str]) -> None:
    """Each read is a transfer between devices, and an unrolled RNN or a weight's penalty makes several."""
    first_reads: dict[str, tf.Operation] = {}
    for read in _reads(tower, names):
        first = first_reads.setdefault(read.inputs[0].name, read)
        if first is not read and set(first.control_inputs) == set(read.control_inputs):
            _redirect(read.outputs[0].consumers(), read, first)

    # A penalty is computed beside its weight, for all towers. Its gradient is each tower's own.
    for read in _reads(penalties, names):
        first = first_reads.get(read.inputs[0].name)
        if first:
            _redirect(tower.intersection(read.outputs[0].consumers()), read, first)


def _redirect(consumers: Iterable[tf.Operation], old_read: tf.Operation, new_read: tf.Operation) -> None:
    for consumer in consumers:
        graphs.replace_input(consumer, old_read.outputs[0], new_read.outputs[0])


def _reads(ops: Ops, names: set[str]) -> list[tf.Operation]:
    reads = (op for op in ops if op.type == "ReadVariableOp" and op.inputs[0].op.name in names)
    return in_program_order(op for op in reads if not graphs.is_in_v1_control_flow(op))
