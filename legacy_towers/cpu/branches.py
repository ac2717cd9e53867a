"""Choosing between our kernel and TensorFlow's while the graph runs.

A kernel is built for the shapes that the graph declares, and `set_shape` may have declared false ones.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import tensorflow.compat.v1 as tf

Compute = Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]


def where_it_suits(op: tf.Operation, conditions: Sequence[tf.Tensor], compute: Compute) -> list[tf.Tensor]:
    """The op's outputs: from `compute` if all the conditions hold, and otherwise from TensorFlow's kernel.

    Each input has a condition of its own, so that ops which read one tensor share what they compute from it.
    """
    suits = reduce(tf.logical_and, conditions)
    checked = [tf.raw_ops.Switch(data=x, pred=condition).output_true for x, condition in zip(op.inputs, conditions)]
    ours = [tf.raw_ops.Switch(data=output, pred=suits).output_true for output in compute(checked)]

    # Every input is switched, or oneDNN would merge this op with a neighbour, which would then be skipped with it.
    inputs = [tf.raw_ops.Switch(data=x, pred=suits).output_false for x in op.inputs]
    plain = op.graph.create_op(op.type, inputs, [x.dtype for x in op.outputs], attrs=dict(op.node_def.attr))
    return [tf.raw_ops.Merge(inputs=list(pair)).output for pair in zip(plain.outputs, ours)]


def true_shape(tensor: tf.Tensor) -> tf.Tensor:
    """`tf.shape` would believe the declared shape."""
    return tf.raw_ops.Shape(input=tensor)


def fits(sizes: tf.Tensor, expected: Sequence[int | None], at_least: int = 1) -> tf.Tensor:
    """Whether the sizes are those expected. None stands for any size from `at_least` on."""
    if None not in expected:
        return tf.reduce_all(tf.equal(sizes, expected))
    least = [at_least if size is None else size for size in expected]
    most = [tf.int32.max if size is None else size for size in expected]
    return tf.reduce_all((sizes >= least) & (sizes <= most))
