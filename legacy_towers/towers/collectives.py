"""The points at which a step meets the other machines' steps."""

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from .gradients import GradientList


class Collectives:
    """For a job of one process, in which there is nothing to send. `distributed/` has the ones that do.

    All workers must start their collective ops in one order, so each is given the tensors to come `after`.
    """

    index = 0
    size = 1

    def check_same(self, gradients: GradientList) -> None:
        """Refuses to go on unless all workers have gradients of these kinds, for these variables."""

    def all_reduce(self, gradients: GradientList, *, mean: bool, after: Sequence[tf.Tensor]) -> GradientList:
        """The mean or the sum, over workers, of each gradient."""
        return gradients

    def all_gather(self, rows: tf.Tensor, *, after: Sequence[tf.Tensor]) -> tf.Tensor:
        """Every worker's rows, in order."""
        return rows

    def in_worker_order(
        self, write: Callable[[tf.Operation], tf.Operation], start: tf.Operation, written: set[str]
    ) -> tf.Operation:
        """Lets each worker in turn change shared variables, and copies the result to the others.

        Args:
            write: Returns the op that makes this worker's changes after a given op.
            start: What the first change waits for.
            written: The names of the shared variables that this worker changes.
        """
        return write(start)
