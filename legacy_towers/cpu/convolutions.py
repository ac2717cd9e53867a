"""Choosing the fastest CPU kernel for a convolution. docs/speed.md has the timings behind the thresholds."""

from contextlib import AbstractContextManager

import tensorflow.compat.v1 as tf

from ..tf1.op_replacement import replacing_ops
from . import winograd


def fast_conv2d(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor | None:
    """The convolution of NHWC images with a square kernel, or None where TensorFlow's own is as fast."""
    _, height, width, channels = images.shape
    kernel_size = kernel.shape[0]
    filters = kernel.shape[3]

    product = conv2d_as_matmul(images, kernel, stride, padding)
    if product is not None:
        return product

    # Winograd's algorithm saves nothing on smaller kernels, and rounds too much on larger ones or in float16.
    if not 2 * stride <= kernel_size <= 5 * stride or images.dtype == tf.float16:
        return None

    # Small, deep images. Above 3 x 3, bfloat16 would round too much, and float32 still beats TensorFlow's own.
    if channels >= 128 and height + width <= channels // 2:
        inputs = images if kernel_size <= 3 else tf.cast(images, tf.float32)
        outputs = winograd.conv2d(inputs, kernel, stride, padding)
        return tf.cast(outputs, images.dtype)

    # Larger, shallower images are bound by memory, so only one axis is transformed.
    is_middling = 64 <= channels < 128 and 8 <= height <= 56
    keeps_size = stride == 1 and padding == "SAME"
    pays = images.dtype == tf.float32 or filters >= 128
    if is_middling and keeps_size and pays:
        return winograd.conv2d_by_rows(images, kernel)
    return None


def conv2d_as_matmul(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor | None:
    """The convolution as one matrix product, or None unless each pixel goes into exactly one output pixel.

    It spares oneDNN's copies of the kernel into a layout of its own.
    """
    _, height, width, _ = images.shape.as_list()
    kernel_height, kernel_width, _, filters = kernel.shape.as_list()
    if kernel_height == kernel_width == stride == 1:
        output_shape = [height, width, filters]
    elif kernel_height == height and kernel_width == width and padding == "VALID":
        output_shape = [1, 1, filters]
    else:
        return None

    weights = tf.reshape(tf.cast(kernel, images.dtype), [1, -1, filters])
    rows = tf.reshape(images, [1, -1, weights.shape[1]])
    return tf.reshape(tf.matmul(rows, weights), [-1, *output_shape])


def fast_convolutions() -> AbstractContextManager[None]:
    """Gives `fast_conv2d` to a library's net that is built inside, such as slim's. Its convolutions must suit it."""
    return replacing_ops(_replacement)


def _replacement(operation: tf.Operation) -> tf.Tensor | None:
    if operation.type != "Conv2D":
        return None
    images, kernel = operation.inputs
    stride = operation.get_attr("strides")[1]
    padding = operation.get_attr("padding").decode()
    result = fast_conv2d(images, kernel, stride, padding)
    if result is not None:
        result.set_shape(operation.outputs[0].shape)
    return result
