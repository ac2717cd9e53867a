"""Combining the towers' gradients: dense, sparse or missing."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import tensorflow.compat.v1 as tf

from ..errors import UsageError

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices | None
GradientList = list[tuple[Gradient, tf.Variable]]


def average_gradients(tower_grads: Sequence[GradientList]) -> GradientList:
    """The mean over towers of each variable's gradient.

    A sparse gradient stays sparse. A tower that has none for a variable counts as zero, and the
    result is None only where no tower has one.

    Args:
        tower_grads: For each tower, what `Optimizer.compute_gradients` returned.

    Raises:
        ValueError: If the towers do not list the same variables in the same order.
    """
    return scale_gradients(sum_gradients(tower_grads), 1 / max(len(tower_grads), 1))


def sum_gradients(tower_grads: Sequence[GradientList]) -> GradientList:
    orders = {tuple(id(variable) for _, variable in pairs) for pairs in tower_grads}
    if len(orders) > 1:
        raise UsageError("every tower must list the same variables, in the same order.")
    sums = []
    for pairs in zip(*tower_grads):
        gradients = [gradient for gradient, _ in pairs if gradient is not None]
        variable = pairs[0][1]
        sums.append((_sum(gradients), variable))
    return sums


def _sum(gradients: list[Gradient]) -> Gradient:
    if len(gradients) < 2:
        return next(iter(gradients), None)
    sparse = [gradient for gradient in gradients if isinstance(gradient, tf.IndexedSlices)]
    if len(sparse) < len(gradients):
        # A running sum in tower order rounds the same wherever the towers ran, and frees each
        # tower's gradient as soon as it is added.
        return reduce(tf.add, gradients)
    indices = tf.concat([tf.cast(gradient.indices, tf.int64) for gradient in sparse], 0)
    values = tf.concat([gradient.values for gradient in sparse], 0)
    return tf.IndexedSlices(values, indices, sparse[0].dense_shape)


def scale_gradients(gradients: GradientList, factor: float | tf.Tensor) -> GradientList:
    if isinstance(factor, float) and factor == 1:
        return gradients

    def scaled(gradient: Gradient) -> Gradient:
        return None if gradient is None else tf.math.scalar_mul(factor, gradient)

    return [(scaled(gradient), variable) for gradient, variable in gradients]


def clip_gradients(gradients: GradientList, norm: float) -> GradientList:
    clipped, _ = tf.clip_by_global_norm([each_row_once(gradient) for gradient, _ in gradients], norm)
    return [(gradient, variable) for gradient, (_, variable) in zip(clipped, gradients)]


def each_row_once(gradient: Gradient) -> Gradient:
    """Adds up a sparse gradient's repeated rows. Only then is its norm right."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, places = tf.unique(gradient.indices)
    values = tf.unsorted_segment_sum(gradient.values, places, tf.size(rows))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def without_missing(gradients: GradientList) -> GradientList:
    return [(gradient, variable) for gradient, variable in gradients if gradient is not None]


def values_of(gradients: GradientList) -> list[tf.Tensor]:
    """Each gradient that exists; of a sparse one, its rows."""
    present = [gradient for gradient, _ in without_missing(gradients)]
    return [gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient for gradient in present]


def all_finite(gradients: GradientList) -> tf.Tensor:
    """One pass over each gradient: a NaN or an infinity anywhere carries into the sum."""
    sums = [tf.cast(tf.reduce_sum(values), tf.float32) for values in values_of(gradients)]
    return tf.is_finite(tf.add_n([tf.constant(0.0), *sums]))
