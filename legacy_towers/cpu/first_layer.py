"""The kernel's gradient in a first layer on grey images, where oneDNN has no channels to fill its vectors with."""

from itertools import product

import tensorflow.compat.v1 as tf

from .geometry import Geometry

_FEWEST_PIXELS = 3000


class GreyImages:
    """One matrix product per image, of its shifted copies and the outputs' gradient."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        """With a larger kernel, smaller images or fewer filters, copying costs more than it saves."""
        axes = (geometry.down, geometry.across)
        keeps_size = all((axis.taps, axis.stride, axis.margin, axis.outputs) == (3, 1, 1, axis.length) for axis in axes)
        is_large = geometry.down.length * geometry.across.length >= _FEWEST_PIXELS and geometry.filters >= 64
        return keeps_size and is_large and geometry.channels == 1 and geometry.dtype == tf.float32

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        height, width, filters = self._geometry.output_shape
        padded = tf.pad(tf.squeeze(images, [3]), [[0, 0], [1, 1], [1, 1]])
        shifted = [tf.slice(padded, [0, *corner], [-1, height, width]) for corner in product(range(3), repeat=2)]
        patches = tf.reshape(tf.stack(shifted, 1), [-1, len(shifted), height * width])
        by_image = tf.matmul(patches, tf.reshape(gradient, [-1, height * width, filters]))
        return tf.reshape(tf.reduce_sum(by_image, 0), self._geometry.kernel_shape)
