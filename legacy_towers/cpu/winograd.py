"""Convolution with fewer multiplications, for CPUs (Lavin and Gray, 2016).

Image and kernel are both moved to a basis in which convolution is a product point by point.
Every stage is a matrix product, so TensorFlow derives the gradients itself.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

# Small points keep rounding near float32's own; more than these would not.
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0, -0.5)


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
    tiles = -(-outputs // tile)
    images, kernels, results = [], [], []
    # A strided convolution is the sum of `stride` plain ones, each on its own phase of the input.
    for phase in range(min(stride, taps)):
        phase_taps = np.eye(taps)[phase::stride]
        points = tile + len(phase_taps) - 1
        pixel = (np.arange(points)[:, None] + tile * np.arange(tiles)) * stride + phase - margin
        picked = pixel[..., None] == np.arange(length)
        images.append(np.einsum("qp,qtl->ptl", np.linalg.inv(_powers(points, points)), picked))
        kernels.append(_powers(points, len(phase_taps)) @ phase_taps)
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


def _change_basis(grid: tf.Tensor, rows: np.ndarray, columns: np.ndarray, depth: int) -> tf.Tensor:
    """Applies one matrix down and one across a stack of [height, width, depth] grids."""
    height, width = rows.shape[1], columns.shape[1]
    grid = tf.matmul(rows[None], tf.reshape(grid, [-1, height, width * depth]))
    return tf.matmul(columns[None], tf.reshape(grid, [-1, width, depth]))


def conv2d(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor:
    """Equals `tf.nn.conv2d` on float32 NHWC images, up to rounding.

    It pays on small images with a hundred channels or more, and kernels of up to five taps a stride.
    """
    _, height, width, depth = images.shape
    kernel_height, kernel_width, _, filters = kernel.shape
    tile = 4 if max(kernel_height, kernel_width) <= 3 * stride else 3
    down = _axis(height, kernel_height, stride, padding, min(tile, height))
    across = _axis(width, kernel_width, stride, padding, tile)
    points = down.points * across.points

    patches = _change_basis(images, down.image, across.image, depth)
    patches = tf.reshape(patches, [-1, down.points, down.tiles, across.points, across.tiles * depth])
    patches = tf.reshape(tf.transpose(patches, [1, 3, 0, 2, 4]), [points, -1, depth])
    weights = _change_basis(kernel, down.kernel, across.kernel, depth * filters)
    products = tf.matmul(patches, tf.reshape(weights, [points, depth, filters]))

    products = tf.reshape(products, [down.points, across.points, -1, down.tiles, across.tiles * filters])
    result = _change_basis(tf.transpose(products, [2, 0, 3, 1, 4]), down.output, across.output, filters)
    return tf.reshape(result, [-1, len(down.output), len(across.output), filters])


def conv2d_by_rows(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Equals `tf.nn.conv2d` with stride 1 and SAME padding, changing basis down the image only.

    It saves half the multiplications where `conv2d` saves three quarters, but moves far less memory.
    """
    _, height, width, depth = images.shape
    kernel_height, kernel_width, _, filters = kernel.shape
    down = _axis(height, kernel_height, 1, "SAME", min(4, height))
    rows = down.points * down.tiles
    patches = tf.matmul(down.image[None], tf.reshape(images, [-1, height, width * depth]))
    patches = tf.split(tf.reshape(patches, [-1, rows, width, depth]), down.points, 1)
    weights = tf.matmul(down.kernel, tf.reshape(kernel, [kernel_height, -1]))
    weights = tf.split(tf.reshape(weights, [down.points, kernel_width, depth, filters]), down.points)
    products = tf.concat([tf.nn.conv2d(*pair, 1, "SAME") for pair in zip(patches, weights)], 1)
    result = tf.matmul(down.output[None], tf.reshape(products, [-1, rows, width * filters]))
    return tf.reshape(result, [-1, height, width, filters])
