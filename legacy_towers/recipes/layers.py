"""The layers and the image summary that the models share."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

_IMAGES_SHOWN = 2


def convolve(images: tf.Tensor, kernel: tf.Tensor, padding: str, *, stride: int = 1) -> tf.Tensor:
    return tf.nn.conv2d(images, tf.cast(kernel, images.dtype), stride, padding)


def add_bias(x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x, tf.cast(bias, x.dtype))


def weights_and_biases(
    scope: str,
    shape: Sequence[int],
    initializer: Any,
    *,
    bias: float | list[float] = 0.0,
    names: Sequence[str] = ("weights", "biases"),
) -> tuple[tf.Variable, tf.Variable]:
    with tf.variable_scope(scope):
        weights = tf.get_variable(names[0], shape, initializer=initializer)
        biases = tf.get_variable(names[1], shape[-1:], initializer=tf.constant_initializer(bias))
    return weights, biases


def dense(
    x: tf.Tensor, units: int, scope: str, initializer: Any = None, *, bias: float | list[float] = 0.0
) -> tf.Tensor:
    """With no initializer, Glorot uniform."""
    weights, biases = weights_and_biases(scope, [x.shape[-1], units], initializer, bias=bias)
    return add_bias(tf.matmul(x, tf.cast(weights, x.dtype)), biases)


def flatten(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[1:].num_elements()])


def show_images(name: str, images: tf.Tensor) -> None:
    """Adds the first few of a batch, grey or RGB and from 0 to 255, to the summaries."""
    with tf.get_default_graph().name_scope(""), tf.device("/cpu:0"):
        pixels = tf.saturate_cast(images[:_IMAGES_SHOWN], tf.uint8)
        tf.summary.image(name, pixels[..., None] if pixels.shape.rank == 3 else pixels, _IMAGES_SHOWN)
