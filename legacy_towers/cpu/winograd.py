"""Convolution with fewer multiplications, for CPUs (Lavin and Gray, 2016).

Image and kernel are both moved to a basis in which convolution is a product point by point.
Every stage is a matrix product, so TensorFlow derives the gradients itself.
"""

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


def _axis(length: int, taps: int, stride: int, padding: str, tile: int) -> _Axis:
    outputs = -(-length // stride) if padding == "SAME" else (length - taps) // stride + 1
    margin = max((outputs - 1) * stride + taps - length, 0) // 2
    tile = min(tile, outputs)
    tiles = -(-outputs // tile)
    images, kernels, results = [], [], []
    # A strided convolution is the sum of `stride` plain ones, each on its own phase of the input.
    for phase in range(min(stride, taps)):
        phase_taps = np.eye(taps)[phase::stride]
        points = tile + len(phase_taps) - 1
        pixel = (np.arange(points)[:, None] + tile * np.arange(tiles)) * stride + phase - margin
        picked = pixel[..., None] == np.arange(length)
        interpolation = np.linalg.inv(_powers(points, points))
        # The awkward fractions go to the kernel's side, which then is the only one to round its matrix.
        fractions = np.append(interpolation[points - 2, :-1], 1.0)
        images.append(np.einsum("qp,qtl->ptl", interpolation / fractions, picked))
        kernels.append(fractions[:, None] * _powers(points, len(phase_taps)) @ phase_taps)
        results.append(_powers(points, tile))
    kernel = np.vstack(kernels)
    output = np.einsum("pm,st->smpt", np.vstack(results), np.eye(tiles))
    return _Axis(
        image=np.vstack(images).reshape(-1, length).astype(np.float32),
        kernel=kernel.astype(np.float32),
        output=output.reshape(tiles * tile, -1)[:outputs].astype(np.float32),
        points=len(kernel),
        tiles=tiles,
    )


def _times(matrix: np.ndarray, stack: tf.Tensor, depth: int | tf.Tensor) -> tf.Tensor:
    """Applies the matrix to the axis that has `depth` values after it."""
    stack = tf.reshape(stack, [-1, matrix.shape[1], depth])
    return tf.matmul(tf.constant(matrix[None], stack.dtype), stack)


def conv2d(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor:
    """Equals `tf.nn.conv2d` on NHWC images, up to rounding.

    It pays on small images with a hundred channels or more, and kernels of up to five taps a stride.
    """
    _, height, width, depth = images.shape
    kernel_height, kernel_width, _, filters = kernel.shape
    tile = 4 if max(kernel_height, kernel_width) <= 3 * stride else 3
    # Rounding grows with the tile along each axis, and sixteen bits can afford that along only one.
    down = _axis(height, kernel_height, stride, padding, tile if images.dtype == tf.float32 else 2)
    across = _axis(width, kernel_width, stride, padding, tile)
    columns = tf.shape(images)[0] * down.tiles

    patches = tf.reshape(_times(down.image, images, width * depth), [-1, down.points, down.tiles, width, depth])
    patches = _times(across.image, tf.transpose(patches, [1, 3, 2, 0, 4]), columns * depth)
    weights = _times(np.kron(down.kernel, across.kernel), tf.cast(kernel, images.dtype), depth * filters)
    weights = tf.reshape(weights, [-1, depth, filters])
    products = tf.matmul(tf.reshape(patches, [down.points * across.points, -1, depth]), weights)

    result = _times(across.output, products, columns * filters)
    result = tf.reshape(result, [down.points, len(across.output), down.tiles, -1, filters])
    result = _times(down.output, tf.transpose(result, [3, 0, 2, 1, 4]), len(across.output) * filters)
    return tf.reshape(result, [-1, len(down.output), len(across.output), filters])


def conv2d_by_rows(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Equals `tf.nn.conv2d` with stride 1 and SAME padding, changing basis down the image only.

    It saves half the multiplications where `conv2d` saves three quarters, but moves far less memory.
    """
    _, height, width, depth = images.shape
    kernel_height, kernel_width, _, filters = kernel.shape
    down = _axis(height, kernel_height, 1, "SAME", 4)
    patches = _times(down.image, images, width * depth)
    patches = tf.split(tf.reshape(patches, [-1, down.points * down.tiles, width, depth]), down.points, 1)
    weights = _times(down.kernel, tf.cast(kernel, images.dtype), kernel_width * depth * filters)
    weights = tf.split(tf.reshape(weights, [-1, kernel_width, depth, filters]), down.points)
    products = tf.concat([tf.nn.conv2d(*pair, 1, "SAME") for pair in zip(patches, weights)], 1)
    return tf.reshape(_times(down.output, products, width * filters), [-1, height, width, filters])
