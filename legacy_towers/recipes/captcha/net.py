"""Four convolutions and two dense layers."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

from .. import layers
from .settings import Format


def logits(
    images: tf.Tensor,
    form: Format,
    *,
    dtype: tf.DType = tf.float32,
    dropout: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
) -> tf.Tensor:
    """From grey values [batch, height, width] to [batch, string_length, classes]."""
    initializer = tf.truncated_normal_initializer(stddev=0.1)
    x = tf.cast(scaled(images), dtype)

    for scope in ("conv1", "conv2", "conv3", "conv4"):
        kernel, biases = layers.weights_and_biases(scope, [3, 3, x.shape[-1], 64], initializer, bias=0.1)
        x = layers.convolve(x, kernel, "SAME")
        # A maximum commutes with the bias and the ReLU, which then have a quarter of the work.
        x = tf.nn.max_pool2d(x, 2, 2, "SAME")
        x = tf.nn.relu(layers.add_bias(x, biases))

    x = layers.dense(layers.flatten(x), 1024, "local1", initializer, bias=0.1)
    x = dropout(tf.nn.relu(x))

    # One classifier per character.
    classes = len(form.alphabet)
    x = layers.dense(x, form.string_length * classes, "softmax_linear", initializer, bias=0.1)
    return tf.reshape(tf.cast(x, tf.float32), [-1, form.string_length, classes])


def scaled(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(images[..., None], tf.float32) * (1 / 255) - 0.5


def loss(logits: tf.Tensor, one_hot: tf.Tensor) -> tf.Tensor:
    targets = tf.cast(one_hot, tf.float32)
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits_v2(targets, logits))
