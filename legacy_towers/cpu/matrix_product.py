"""A convolution in which each pixel goes into exactly one output pixel, as one matrix product.

It spares oneDNN's copies of the kernel, and of the images for the kernel's gradient, into layouts of its own.
"""

import math

import tensorflow.compat.v1 as tf

from . import processor
from .geometry import Geometry


class MatrixProduct:
    """A convolution and its two gradients."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._depth = math.prod(geometry.kernel_shape[:3])

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        """Whether the kernel is 1 x 1 or as large as the image, with no padding and no pixel left out."""
        axes = (geometry.down, geometry.across)
        is_pointwise = all(axis.taps == axis.stride == 1 and axis.outputs == axis.length for axis in axes)
        covers_image = all(axis.taps == axis.length and axis.outputs == 1 and not axis.margin for axis in axes)
        return is_pointwise or covers_image

    def forward(self, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        product = tf.matmul(_rows(images, self._depth), _rows(kernel, self._geometry.filters))
        return tf.reshape(product, [-1, *self._geometry.output_shape])

    def input_gradient(self, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        filters = self._geometry.filters
        # As a batch of one, since the plain product is slow with its second factor transposed.
        rows = tf.reshape(gradient, [1, -1, filters])
        product = tf.matmul(rows, tf.reshape(kernel, [1, -1, filters]), adjoint_b=True)
        return tf.reshape(product, [-1, *self._geometry.image_shape])

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        factors = [_rows(images, self._depth), _rows(gradient, self._geometry.filters)]
        # Without AVX-512, the plain product is slow if its result is large.
        if not processor.has_avx512() and self._depth * self._geometry.filters >= 2**17:
            factors = [tf.expand_dims(factor, 0) for factor in factors]
        product = tf.matmul(*factors, adjoint_a=True)
        return tf.reshape(product, self._geometry.kernel_shape)


def _rows(tensor: tf.Tensor, length: int) -> tf.Tensor:
    return tf.reshape(tensor, [-1, length])
