"""Choosing the cheapest form of a convolution. docs/speed.md has the timings behind the thresholds."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow.compat.v1 as tf

from ..tf1 import compat
from . import winograd


def cheaper_form(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor | None:
    """The convolution, or None where TensorFlow's own is as fast."""
    _, height, width, depth = images.shape
    taps, filters = kernel.shape[0], kernel.shape[3]
    if taps == stride == 1:
        return _as_product(images, kernel, [height, width, filters])
    if kernel.shape[:2] == [height, width] and padding == "VALID":
        return _as_product(images, kernel, [1, 1, filters])
    if not 2 * stride <= taps <= 5 * stride or images.dtype == tf.float16:
        return None
    exact = images.dtype == tf.float32
    if depth >= 128 and height + width <= depth // 2:
        # A larger kernel's form would round too much in bfloat16, and is faster than the plain one even in float32.
        working = images if taps <= 3 else tf.cast(images, tf.float32)
        return tf.cast(winograd.conv2d(working, kernel, stride, padding), images.dtype)
    if 64 <= depth < 128 and 8 <= height <= 56 and (stride, padding) == (1, "SAME") and (exact or filters >= 128):
        return winograd.conv2d_by_rows(images, kernel)
    return None


def _as_product(images: tf.Tensor, kernel: tf.Tensor, shape: list[int]) -> tf.Tensor:
    """Where no two outputs share a pixel. It spares oneDNN's copies of the kernel into a layout of its own."""
    weights = tf.reshape(tf.cast(kernel, images.dtype), [1, -1, shape[-1]])
    return tf.reshape(tf.matmul(tf.reshape(images, [1, -1, weights.shape[1]]), weights), [-1, *shape])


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
