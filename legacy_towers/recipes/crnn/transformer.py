"""The spatial transformer (Jaderberg and others, 2015): a learnt affine warp of the input."""

import numpy as np
import tensorflow.compat.v1 as tf

from .. import layers

_IDENTITY = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0]


def transform(images: tf.Tensor, *, paper: bool) -> tf.Tensor:
    # The localisation net.
    kernel, bias = layers.weights_and_biases("conv1_loc", [3, 3, 1, 16], None, names=("kernel", "bias"))
    x = tf.nn.conv2d(images, kernel, 1, "SAME")
    x = tf.nn.relu(layers.add_bias(x, bias))
    x = layers.flatten(tf.nn.max_pool2d(x, 2, 2, "VALID"))
    x = tf.tanh(tf.nn.relu(layers.dense(x, 64, "fc1_loc")))

    # The paper's warp starts as the identity. The legacy script's starts at random, and is never negative.
    if paper:
        matrix = layers.dense(x, 6, "fc2_loc", tf.zeros_initializer(), bias=_IDENTITY)
    else:
        matrix = tf.tanh(tf.nn.relu(layers.dense(x, 6, "fc2_loc")))
    return warp(images, tf.reshape(matrix, [-1, 2, 3]))


def warp(images: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """Samples one-channel images at `matrix @ (x, y, 1)`, for x and y from -1 to 1."""
    _, height, width, _ = images.shape.as_list()

    # Where each output pixel comes from.
    xs, ys = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    grid = np.stack([xs.ravel(), ys.ravel(), np.ones(xs.size)]).astype(np.float32)
    x, y = tf.unstack(tf.matmul(matrices, grid[None]), axis=1)

    # Bilinear interpolation between the four pixels around it.
    pixels = layers.flatten(images)
    sampled = 0
    for row, row_weight in _neighbours(y, height):
        for column, column_weight in _neighbours(x, width):
            weight = row_weight * column_weight
            sampled += weight * tf.gather(pixels, row * width + column, batch_dims=1)
    return tf.reshape(sampled, [-1, height, width, 1])


def _neighbours(coordinate: tf.Tensor, size: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """Two pixels and their weights. Clipping comes first, so beyond the edge the weights cancel."""
    position = (coordinate + 1) * size / 2
    # TensorFlow would do int32 arithmetic on the host, even in a GPU's tower.
    floor = tf.cast(tf.floor(position), tf.int64)
    low = tf.clip_by_value(floor, 0, size - 1)
    high = tf.clip_by_value(floor + 1, 0, size - 1)
    low_weight = tf.cast(high, tf.float32) - position
    high_weight = position - tf.cast(low, tf.float32)
    return [(low, low_weight), (high, high_weight)]
