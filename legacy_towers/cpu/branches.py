"""Choosing between our kernel and TensorFlow's while the graph runs."""

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

Compute = Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]


def where_it_suits(op: tf.Operation, conditions: Sequence[tf.Tensor], compute: Compute) -> list[tf.Tensor]:
    """The op's outputs, from `compute` if the conditions hold. There is one for each input, and they must agree."""
    switches = [tf.raw_ops.Switch(data=tensor, pred=condition) for tensor, condition in zip(op.inputs, conditions)]
    unsuited, suited = zip(*switches)
    dtypes = [tensor.dtype for tensor in op.outputs]
    plain = op.graph.create_op(op.type, list(unsuited), dtypes, attrs=dict(op.node_def.attr))
    return [tf.raw_ops.Merge(inputs=list(pair)).output for pair in zip(plain.outputs, compute(suited))]
