"""The matrix product that takes a gradient back through a dense layer, or through a step of an RNN cell."""

import tensorflow.compat.v1 as tf

from . import processor

_ROWS = range(32, 257)
_FEWEST_WEIGHTS = 2**17


def faster_product(op: tf.Operation) -> tf.Tensor | None:
    """With AVX-512, MatMul takes up to twice as long as BatchMatMul if its large second factor is transposed."""
    gradient, weights = op.inputs
    is_backward = op.get_attr("transpose_b") and not op.get_attr("transpose_a")
    if not is_backward or op.get_attr("T") != tf.float32 or not processor.has_avx512():
        return None
    rows = tf.compat.dimension_value(gradient.shape[0])
    if rows not in _ROWS or (weights.shape.num_elements() or 0) < _FEWEST_WEIGHTS:
        return None
    return tf.raw_ops.BatchMatMulV2(x=gradient, y=weights, adj_y=True)
