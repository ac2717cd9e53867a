"""Exponential moving averages of the weights, under TensorFlow 1's names."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from ..checkpoints.matching import EMA_SUFFIX


def update_averages(variables: Sequence[tf.Variable], decay: float, steps_done: tf.Tensor) -> tf.Operation:
    """Creates the averages, and returns the op that moves them towards the variables.

    As in `tf.train.ExponentialMovingAverage` with `num_updates`, the decay warms up with the step
    count. The variables are read under the caller's control dependencies, so after its update.
    """
    count = tf.cast(steps_done, tf.float32)
    rate = 1 - tf.minimum(float(decay), (1 + count) / (10 + count))
    moves = []
    for variable in variables:
        with tf.colocate_with(variable):
            name, dtype = variable.op.name + EMA_SUFFIX, variable.dtype
            average = tf.get_variable(name, variable.shape, dtype, tf.zeros_initializer(), trainable=False)
            gap = average - variable.read_value()
            moves.append(
                tf.raw_ops.ResourceApplyGradientDescent(var=average.handle, alpha=tf.cast(rate, dtype), delta=gap)
            )
    return tf.group(moves)
