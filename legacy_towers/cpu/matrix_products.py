"""Convolutions and dense layers as the kind of matrix product that is fastest on a CPU."""

import math
from contextlib import AbstractContextManager, nullcontext
from itertools import product

import tensorflow.compat.v1 as tf

from .._tf.op_replacement import replacing_ops
from . import processor
from .geometry import Geometry

_DENSE_ROWS = range(32, 257)
_FEWEST_DENSE_WEIGHTS = 2**17
_FEWEST_GREY_PIXELS = 3000


def faster_dense_gradient(op: tf.Operation) -> tf.Tensor | None:
    """The product that takes a gradient back through a dense layer, or through a step of an RNN cell.

    With AVX-512, MatMul takes up to twice as long as BatchMatMul if its large second factor is transposed.
    """
    gradient, weights = op.inputs
    is_backward = op.get_attr("transpose_b") and not op.get_attr("transpose_a")
    if not is_backward or op.get_attr("T") != tf.float32 or not processor.has_avx512():
        return None
    rows = tf.compat.dimension_value(gradient.shape[0])
    if rows not in _DENSE_ROWS or (weights.shape.num_elements() or 0) < _FEWEST_DENSE_WEIGHTS:
        return None
    return tf.raw_ops.BatchMatMulV2(x=gradient, y=weights, adj_y=True)


def faster_loops() -> AbstractContextManager[None]:
    """A loop such as `dynamic_rnn` keeps its ops in a function, which a rewrite does not reach. So build it inside."""

    def product_in_function(op: tf.Operation) -> tf.Tensor | None:
        return faster_dense_gradient(op) if op.type == "MatMul" and op.graph.building_function else None

    return replacing_ops(product_in_function) if processor.has_onednn() else nullcontext()


class MatrixProduct:
    """A convolution in which each pixel goes into exactly one output pixel, and its two gradients.

    It spares oneDNN's copies of the kernel, and of the images for the kernel's gradient, into layouts of its own.
    """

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
        result = tf.matmul(_rows(images, self._depth), _rows(kernel, self._geometry.filters))
        return tf.reshape(result, [-1, *self._geometry.output_shape])

    def input_gradient(self, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        filters = self._geometry.filters
        # As a batch of one, since the plain product is slow with its second factor transposed.
        rows = tf.reshape(gradient, [1, -1, filters])
        result = tf.matmul(rows, tf.reshape(kernel, [1, -1, filters]), adjoint_b=True)
        return tf.reshape(result, [-1, *self._geometry.image_shape])

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        factors = [_rows(images, self._depth), _rows(gradient, self._geometry.filters)]
        # Without AVX-512, the plain product is slow if its result is large.
        if not processor.has_avx512() and self._depth * self._geometry.filters >= 2**17:
            factors = [tf.expand_dims(factor, 0) for factor in factors]
        result = tf.matmul(*factors, adjoint_a=True)
        return tf.reshape(result, self._geometry.kernel_shape)


def _rows(tensor: tf.Tensor, length: int) -> tf.Tensor:
    return tf.reshape(tensor, [-1, length])


class GreyIm2col:
    """The kernel's gradient in a first layer on grey images, where oneDNN has no channels to fill its vectors with.

    It is one matrix product per image, of the image's shifted copies and the outputs' gradient.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        """With a larger kernel, smaller images or fewer filters, copying costs more than it saves."""
        axes = (geometry.down, geometry.across)
        keeps_size = all((axis.taps, axis.stride, axis.margin, axis.outputs) == (3, 1, 1, axis.length) for axis in axes)
        is_large = geometry.down.length * geometry.across.length >= _FEWEST_GREY_PIXELS and geometry.filters >= 64
        return keeps_size and is_large and geometry.channels == 1 and geometry.dtype == tf.float32

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        height, width, filters = self._geometry.output_shape
        padded = tf.pad(tf.squeeze(images, [3]), [[0, 0], [1, 1], [1, 1]])
        shifted = [tf.slice(padded, [0, *corner], [-1, height, width]) for corner in product(range(3), repeat=2)]
        patches = tf.reshape(tf.stack(shifted, 1), [-1, len(shifted), height * width])
        by_image = tf.matmul(patches, tf.reshape(gradient, [-1, height * width, filters]))
        return tf.reshape(tf.reduce_sum(by_image, 0), self._geometry.kernel_shape)
