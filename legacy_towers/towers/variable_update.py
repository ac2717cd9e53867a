"""--variable_update=shared: all towers read one copy of the variables, and one update changes it."""

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from .builder import TowerBuilder
from .collectives import Collectives
from .gradients import GradientList, average_gradients, sum_gradients


class SharedVariables:
    """The points at which the modes differ. `replicated.py` has the other mode.

    Attributes:
        copy_ops: By a variable's name, the op that gives its value to its copies, if it has any.
    """

    def __init__(self, collectives: Collectives) -> None:
        self._collectives = collectives
        self.copy_ops: dict[str, tf.Operation] = {}

    def connect_towers(self, builder: TowerBuilder, backward_passes: Sequence[Sequence[tf.Tensor]]) -> None:
        """Makes each tower read its device's variables. It is given the results of each one's backward pass."""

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
