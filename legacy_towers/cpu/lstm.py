"""A bidirectional LSTM layer as few, large matrix products."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf


def bidirectional(frames: tf.Tensor, cells: Sequence[tuple[tf.Tensor, tf.Tensor]], dtype: tf.DType) -> tf.Tensor:
    """From [time, batch, depth] to [time, batch, 2 * hidden], given each direction's kernel and bias.

    The inputs' share of every gate is one product over all frames, and both directions step together.
    Products are in `dtype`, and the state is in float32.
    """
    time, _, depth = frames.shape
    kernels, biases = (tf.stack(parts) for parts in zip(*cells))
    hidden = biases.shape[-1] // 4
    from_input, from_state = tf.split(tf.cast(kernels, dtype), [depth, hidden], 1)
    both_ways = tf.cast(tf.stack([frames, tf.reverse(frames, [0])]), dtype)
    driven = tf.cast(tf.matmul(tf.reshape(both_ways, [2, -1, depth]), from_input), tf.float32)
    forget_bias = tf.repeat([0.0, 0.0, 1.0, 0.0], hidden)
    cell = 0.0
    outputs: list[tf.Tensor] = []
    for gates in tf.split(driven + (biases + forget_bias)[:, None], time, 1):
        if outputs:
            gates += tf.cast(tf.matmul(tf.cast(outputs[-1], dtype), from_state), tf.float32)
        admit, candidate, keep, show = tf.split(gates, 4, 2)
        cell = cell * tf.sigmoid(keep) + tf.sigmoid(admit) * tf.tanh(candidate)
        outputs.append(tf.tanh(cell) * tf.sigmoid(show))
    forwards, backwards = tf.unstack(tf.stack(outputs, 1))
    return tf.concat([forwards, tf.reverse(backwards, [0])], -1)
