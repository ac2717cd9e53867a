"""What workers send each other inside a step: gradients, losses, and the variables that towers change."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import listing
from ..errors import Failure
from ..towers.collectives import Collectives, packed_sums
from ..towers.dependencies import wait_for
from ..towers.gradients import GradientList
from ..towers.variables import all_variables


class WorkerCollectives(Collectives):
    """`exchange` is an all-gather of JSON messages, by which workers agree on the graph as they build it."""

    def __init__(self, index: int, size: int, host: str, exchange: Callable[[Any], list[Any]]) -> None:
        self.index = index
        self.size = size
        self._host = host
        self._exchange = exchange

    def all_reduce(self, gradients: GradientList, *, mean: bool, after: Sequence[tf.Tensor]) -> GradientList:
        self.check_same(gradients)
        parts = []
        for gradient, variable in gradients:
            if gradient is not None:
                parts.append(tf.ensure_shape(tf.convert_to_tensor(gradient), variable.shape))
            if isinstance(gradient, tf.IndexedSlices):
                # It travels dense, with the rows that it touches, so that all can make it sparse again.
                marks = tf.ones_like(gradient.indices, variable.dtype)
                parts.append(tf.unsorted_segment_sum(marks, gradient.indices, variable.shape[0]))

        # The last layers' gradients are ready first.
        factor = 1 / self.size if mean else 1
        totals = reversed(self._sums(parts[::-1], wait_for(after), factor))
        reduced = []
        for gradient, variable in gradients:
            total = None if gradient is None else next(totals)
            if isinstance(gradient, tf.IndexedSlices):
                rows = tf.where_v2(next(totals) > 0)[:, 0]
                total = tf.IndexedSlices(tf.gather(total, rows), rows, gradient.dense_shape)
            reduced.append((total, variable))
        return reduced

    def all_gather(self, rows: tf.Tensor, *, after: Sequence[tf.Tensor]) -> tf.Tensor:
        # A sum of tables, in which each worker fills only its own rows.
        count = rows.shape[0]
        above = self.index * count
        below = (self.size - self.index - 1) * count
        padded = tf.pad(rows, [[above, below], [0, 0]])
        (table,) = self._sums([padded], wait_for(after))
        return table

    def in_worker_order(
        self, write: Callable[[tf.Operation], tf.Operation], start: tf.Operation, written: set[str]
    ) -> tf.Operation:
        variables = all_variables(start.graph)
        done = start
        for worker, names in enumerate(self._exchange(sorted(written))):
            if worker == self.index:
                done = write(done)
            if names:
                done = self._broadcast([variables[name] for name in names], worker, done)
        return done

    def _broadcast(self, variables: list[tf.Variable], source: int, start: tf.Operation) -> tf.Operation:
        """Copies one worker's variables to the others, which add -0.0 to them: that changes no bit."""
        with tf.device(self._host), tf.control_dependencies([start]):
            parts = []
            for variable in variables:
                dtype = _travels_as(variable)
                if source == self.index:
                    parts.append(tf.cast(variable.read_value(), dtype))
                else:
                    parts.append(-tf.zeros(variable.shape, dtype))
            values = self._sums(parts, start)
        if source == self.index:
            return tf.group(values)
        assignments = []
        for variable, value in zip(variables, values):
            assignments.append(variable.assign(tf.cast(value, variable.dtype), read_value=False))
        return tf.group(assignments)

    def _sums(self, parts: list[tf.Tensor], start: tf.Operation, factor: float = 1) -> list[tf.Tensor]:
        current_device = ""
        return packed_sums({current_device: parts}, self.size, start, factor)[current_device]

    def check_same(self, gradients: GradientList) -> None:
        entries = []
        for gradient, variable in gradients:
            entries.append([variable.op.name, variable.shape.as_list(), type(gradient).__name__])

        # For each worker, its entries as text, with their variables' names.
        everyones = [{repr(entry): entry[0] for entry in theirs} for theirs in self._exchange(entries)]
        common = set(everyones[0]).intersection(*everyones)
        odd = [name for theirs in everyones for entry, name in theirs.items() if entry not in common]
        if odd:
            raise Failure(f"the workers built different nets; they disagree on {listing(dict.fromkeys(odd))}.")


def _travels_as(variable: tf.Variable) -> tf.DType:
    """A type that the collective op takes, and that holds the variable's values exactly."""
    dtype = variable.dtype
    if not variable.shape.is_fully_defined() or not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
        raise Failure(
            f"on several machines, a tower can change only numeric variables of fixed shape: {variable.op.name}."
        )
    if dtype.is_floating:
        return tf.float64 if dtype == tf.float64 else tf.float32
    return tf.int64
