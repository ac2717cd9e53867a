"""Convolution with fewer multiplications, for CPUs (Lavin and Gray, 2016).

Image and kernel are both moved to a basis in which convolution is a product point by point.
Every stage is a matrix product, so TensorFlow derives the gradients itself.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

# These points round least, and more would round too much. With the first five, the matrices that
# meet the images are exact in bfloat16.
_POINTS = (0.0, 0.75, -0.75, 1.5, -1.5, 0.375)


class _Axis(NamedTuple):
    """The three changes of basis along one image axis."""

    image: np.ndarray  # [points * tiles, input length]
    kernel: np.ndarray  # [points, kernel length]
    output: np.ndarray  # [output length, points * tiles]
    points: int
    tiles: int


def _powers(points: int, terms: int) -> np.ndarray:
    """Evaluates a polynomial of `terms` coefficients at the finite points and at infinity."""
    finite = np.vander(_POINTS[: points - 1], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


def _axis(length: int, kernel_size: int, stride: int, padding: str, tile: int) -> _Axis:
    """`tile` is how many outputs are computed together."""
    positions_at_stride_1 = length if padding == "SAME" else length - kernel_size + 1
    outputs = math.ceil(positions_at_stride_1 / stride)
    margin = max((outputs - 1) * stride + kernel_size - length, 0) // 2
    tile = min(tile, outputs)
    tiles = math.ceil(outputs / tile)

    # A strided convolution is the sum of `stride` plain ones, each on its own phase of the input.
    image_parts = []
    kernel_parts = []
    output_parts = []
    for phase in range(min(stride, kernel_size)):
        taps = np.eye(kernel_size)[phase::stride]
        points = tile + len(taps) - 1

        # The pixel that each point of each tile reads, one-hot. Padding reads none.
        positions = np.arange(points)[:, None] + tile * np.arange(tiles)
        pixels = positions * stride + phase - margin
        one_hot = pixels[..., None] == np.arange(length)

        # The awkward fractions go to the kernel's side, which then is the only one to round its matrix.
        interpolation = np.linalg.inv(_powers(points, points))
        fractions = np.append(interpolation[points - 2, :-1], 1.0)
        image_parts.append(np.einsum("qp,qtl->ptl", interpolation / fractions, one_hot))
        kernel_parts.append(fractions[:, None] * _powers(points, len(taps)) @ taps)
        output_parts.append(_powers(points, tile))

    image = np.vstack(image_parts).reshape(-1, length)
    kernel = np.vstack(kernel_parts)
    output = np.einsum("pm,st->smpt", np.vstack(output_parts), np.eye(tiles))
    output = output.reshape(tiles * tile, -1)[:outputs]
    return _Axis(
        image=image.astype(np.float32),
        kernel=kernel.astype(np.float32),
        output=output.astype(np.float32),
        points=len(kernel),
        tiles=tiles,
    )


def _transform(matrix: np.ndarray, tensor: tf.Tensor, inner_size: int | tf.Tensor) -> tf.Tensor:
    """Applies the matrix to the axis that has `inner_size` values after it."""
    stack = tf.reshape(tensor, [-1, matrix.shape[1], inner_size])
    return tf.matmul(tf.constant(matrix[None], stack.dtype), stack)


def conv2d(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor:
    """Equals `tf.nn.conv2d` on NHWC images, up to rounding.

    It pays on small images with a hundred channels or more, and kernels up to five times the stride.
    """
    _, height, width, channels = images.shape
    kernel_height, kernel_width, _, filters = kernel.shape

    # Rounding grows with the tile along each axis, and sixteen bits can afford that along only one.
    tile_width = 4 if max(kernel_height, kernel_width) <= 3 * stride else 3
    tile_height = tile_width if images.dtype == tf.float32 else 2
    down = _axis(height, kernel_height, stride, padding, tile_height)
    across = _axis(width, kernel_width, stride, padding, tile_width)
    tile_rows = tf.shape(images)[0] * down.tiles

    # Transform the images, one axis after the other.
    patches = _transform(down.image, images, width * channels)
    patches = tf.reshape(patches, [-1, down.points, down.tiles, width, channels])
    patches = tf.transpose(patches, [1, 3, 2, 0, 4])
    patches = _transform(across.image, patches, tile_rows * channels)

    # Transform the kernel, along both axes at once.
    both_axes = np.kron(down.kernel, across.kernel)
    weights = _transform(both_axes, tf.cast(kernel, images.dtype), channels * filters)
    weights = tf.reshape(weights, [-1, channels, filters])

    # One matrix product per point.
    patches = tf.reshape(patches, [down.points * across.points, -1, channels])
    products = tf.matmul(patches, weights)

    # Transform back.
    output_height = len(down.output)
    output_width = len(across.output)
    result = _transform(across.output, products, tile_rows * filters)
    result = tf.reshape(result, [down.points, output_width, down.tiles, -1, filters])
    result = tf.transpose(result, [3, 0, 2, 1, 4])
    result = _transform(down.output, result, output_width * filters)
    return tf.reshape(result, [-1, output_height, output_width, filters])


def conv2d_by_rows(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Equals `tf.nn.conv2d` with stride 1 and SAME padding, changing basis down the image only.

    It saves half the multiplications where `conv2d` saves three quarters, but moves far less memory.
    """
    _, height, width, channels = images.shape
    kernel_height, kernel_width, _, filters = kernel.shape
    down = _axis(height, kernel_height, 1, "SAME", 4)

    patches = _transform(down.image, images, width * channels)
    patches = tf.reshape(patches, [-1, down.points * down.tiles, width, channels])
    patches_per_point = tf.split(patches, down.points, 1)

    weights = _transform(down.kernel, tf.cast(kernel, images.dtype), kernel_width * channels * filters)
    weights = tf.reshape(weights, [-1, kernel_width, channels, filters])
    weights_per_point = tf.split(weights, down.points)

    # What is left at each point is a convolution along the rows.
    products = [tf.nn.conv2d(rows, taps, 1, "SAME") for rows, taps in zip(patches_per_point, weights_per_point)]
    result = _transform(down.output, tf.concat(products, 1), width * filters)
    return tf.reshape(result, [-1, height, width, filters])
