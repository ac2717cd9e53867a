"""Choosing the cheapest form of a convolution. docs/speed.md has the timings behind the thresholds."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow.compat.v1 as tf

from .. import compat
from . import winograd


def cheaper_form(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor | None:
    """The convolution, or None where TensorFlow's own is as fast."""
    _, height, width, depth = images.shape
    taps, filters = kernel.shape[0], kernel.shape[3]
    if kernel.shape[:2] == [height, width] and (padding == "VALID" or height == width == 1):
        weights = tf.cast(tf.reshape(kernel, [-1, filters]), images.dtype)
        return tf.reshape(tf.matmul(tf.reshape(images, [-1, height * width * depth]), weights), [-1, 1, 1, filters])
    if not 3 * stride <= taps <= 5 * stride or height < 4:
        return None
    if images.dtype != tf.float32:
        # Winograd's form needs float32, and beats 16-bit arithmetic only where it saves the most.
        if depth >= 256 and width >= 16 and height + width <= depth // 4:
            images, kernel, dtype = tf.cast(images, tf.float32), tf.cast(kernel, tf.float32), images.dtype
            return tf.cast(winograd.conv2d(images, kernel, stride, padding), dtype)
    elif depth >= 128 and height + width <= depth // 2:
        return winograd.conv2d(images, kernel, stride, padding)
    elif 64 <= depth < 128 and 8 <= height <= 32 and (stride, padding) == (1, "SAME"):
        return winograd.conv2d_by_rows(images, kernel)
    return None


@contextmanager
def cheaper_forms() -> Iterator[None]:
    """Replaces the convolutions of a net that someone else's code builds inside."""
    graph = tf.get_default_graph()
    before = len(graph.get_operations())
    yield
    for operation in graph.get_operations()[before:]:
        if operation.type == "Conv2D":
            stride, padding = operation.get_attr("strides")[1], operation.get_attr("padding").decode()
            images, kernel = operation.inputs
            if (cheaper := cheaper_form(images, kernel, stride, padding)) is not None:
                compat.reroute(operation.outputs[0], cheaper)
