"""A bidirectional LSTM layer as few, large matrix products."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf


def bidirectional(frames: tf.Tensor, cells: Sequence[tuple[tf.Tensor, tf.Tensor]], dtype: tf.DType) -> tf.Tensor:
    """From [time, batch, depth] to [time, batch, 2 * hidden], given each direction's kernel and bias.

    The inputs' share of every gate is one product over all frames, and both directions step together.
    Products are in `dtype`, and the state is in float32.
    """
    time, _, depth = frames.shape
    kernels = tf.stack([kernel for kernel, _ in cells])
    biases = tf.stack([bias for _, bias in cells])
    units = biases.shape[-1] // 4
    input_weights, recurrent_weights = tf.split(tf.cast(kernels, dtype), [depth, units], 1)

    # What the inputs and biases add to the gates, for all frames at once.
    both_directions = tf.cast(tf.stack([frames, tf.reverse(frames, [0])]), dtype)
    projected = tf.matmul(tf.reshape(both_directions, [2, -1, depth]), input_weights)
    projected = tf.cast(projected, tf.float32)
    forget_bias = tf.repeat([0.0, 0.0, 1.0, 0.0], units)
    projected += (biases + forget_bias)[:, None]

    # The recurrence, from a state of zeros.
    cell = 0.0
    outputs: list[tf.Tensor] = []
    for gates in tf.split(projected, time, 1):
        if outputs:
            recurrent = tf.matmul(tf.cast(outputs[-1], dtype), recurrent_weights)
            gates += tf.cast(recurrent, tf.float32)
        input_gate, candidate, forget_gate, output_gate = tf.split(gates, 4, 2)
        cell = cell * tf.sigmoid(forget_gate) + tf.sigmoid(input_gate) * tf.tanh(candidate)
        outputs.append(tf.tanh(cell) * tf.sigmoid(output_gate))

    forwards, backwards = tf.unstack(tf.stack(outputs, 1))
    return tf.concat([forwards, tf.reverse(backwards, [0])], -1)
