"""Convolution with fewer multiplications, for CPUs (Lavin and Gray, 2016).

Image and kernel are both moved to a basis in which convolution is a product point by point. Each change of basis is
linear, so the gradients go through the same ones, transposed.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from .cost import Cost, move_cost
from .geometry import Axis, Geometry

# These points round least, and more would round too much. With the first five, the matrices that
# meet the images are exact in bfloat16.
_POINTS = (0.0, 0.75, -0.75, 1.5, -1.5, 0.375)
_OVERHEAD = 25e6  # of starting so many ops


class Basis(NamedTuple):
    """The three changes of basis along one image axis."""

    image: np.ndarray  # [points * tiles, input length]
    kernel: np.ndarray  # [points, kernel length]
    output: np.ndarray  # [tile, points]
    points: int
    tile: int
    tiles: int


def _powers(points: int, terms: int) -> np.ndarray:
    """Evaluates a polynomial of `terms` coefficients at the finite points and at infinity."""
    finite = np.vander(_POINTS[: points - 1], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


@cache
def basis_of(axis: Axis, largest_tile: int) -> Basis:
    """A tile is the outputs that are computed together."""
    tiles = math.ceil(axis.outputs / largest_tile)
    tile = math.ceil(axis.outputs / tiles)

    # A strided convolution is the sum of `stride` plain ones, each on its own phase of the input.
    image_parts = []
    kernel_parts = []
    output_parts = []
    for phase in range(min(axis.stride, axis.taps)):
        taps = np.eye(axis.taps)[phase :: axis.stride]
        points = tile + len(taps) - 1

        # The pixel that each point of each tile reads, one-hot. Padding reads none.
        positions = np.arange(points)[:, None] + tile * np.arange(tiles)
        pixels = positions * axis.stride + phase - axis.margin
        one_hot = pixels[..., None] == np.arange(axis.length)

        # The awkward fractions go to the kernel's side, which then is the only one to round its matrix.
        interpolation = np.linalg.inv(_powers(points, points))
        fractions = np.append(interpolation[points - 2, :-1], 1.0)
        image_parts.append(np.einsum("qp,qtl->ptl", interpolation / fractions, one_hot))
        kernel_parts.append(fractions[:, None] * _powers(points, len(taps)) @ taps)
        output_parts.append(_powers(points, tile))

    kernel = np.vstack(kernel_parts)
    image = np.vstack(image_parts).reshape(-1, axis.length)
    return Basis(image, kernel, np.vstack(output_parts).T, len(kernel), tile, tiles)


def transform(matrix: np.ndarray, tensor: tf.Tensor, *, outer: int = -1, inner: int = -1) -> tf.Tensor:
    """Applies the matrix to the axis that has `outer` values before it, or `inner` values after it."""
    constant = tf.constant(matrix.astype(tensor.dtype.as_numpy_dtype))
    if outer == 1:
        return tf.matmul(constant, tf.reshape(tensor, [matrix.shape[1], -1]))
    return tf.matmul(constant, tf.reshape(tensor, [outer, matrix.shape[1], inner]))


class Winograd:
    """A convolution and its two gradients, for kernels up to five times the stride.

    In the new basis, images and outputs are [points, tiles across * tiles down * batch, channels].
    """

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        is_small = all(axis.taps <= 3 * axis.stride for axis in (geometry.down, geometry.across))
        # Rounding grows with the tile along each axis, and sixteen bits can afford that along only one.
        tile_width = 4 if is_small else 3
        tile_height = tile_width if geometry.dtype == tf.float32 else 2
        self.down = basis_of(geometry.down, tile_height)
        self.across = basis_of(geometry.across, tile_width)
        # A wider tile rounds more, so it must fit the image clearly better, as five does a width of 25.
        if is_small and geometry.dtype == tf.float32:
            wider = basis_of(geometry.across, tile_width + 1)
            if len(wider.image) <= 0.85 * len(self.across.image):
                self.across = wider
        self.points = self.down.points * self.across.points

    def cost(self) -> Cost:
        geometry = self.geometry
        move = move_cost()
        height, width, channels = geometry.image_shape
        tiles = self.down.tiles * self.across.tiles
        rows = len(self.down.image)
        tile_area = self.down.tile * self.across.tile

        # For each channel or filter of an image.
        image_work = rows * width * (height + len(self.across.image))
        image_moves = height * width + 4 * rows * width + self.points * tiles
        output_work = tiles * self.points * tile_area
        output_moves = tiles * (self.points + 4 * tile_area)
        transforms = channels * (image_work + move * image_moves)
        transforms += geometry.filters * (output_work + move * output_moves)

        # The products run below the rate of one large one, and the three share four transforms.
        weights = self.points * channels * geometry.filters
        return Cost(fixed=_OVERHEAD + 1.5 * move * weights, per_image=1.25 * tiles * weights + transforms * 2 / 3)

    def forward(self, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return self.to_outputs(tf.matmul(self.from_images(images), self.from_kernel(kernel)))

    def input_gradient(self, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        return self.to_images(tf.matmul(self.from_outputs(gradient), self.from_kernel(kernel), adjoint_b=True))

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        return self.to_kernel(tf.matmul(self.from_images(images), self.from_outputs(gradient), adjoint_a=True))

    def from_images(self, images: tf.Tensor) -> tf.Tensor:
        """One axis after the other, since tiles overlap."""
        _, width, channels = self.geometry.image_shape
        x = transform(self.down.image, images, inner=width * channels)
        x = tf.reshape(x, [-1, self.down.points, self.down.tiles, width, channels])
        x = tf.transpose(x, [1, 3, 2, 0, 4])
        x = transform(self.across.image, x, outer=self.down.points)
        return tf.reshape(x, [self.points, -1, channels])

    def to_images(self, x: tf.Tensor) -> tf.Tensor:
        height, width, channels = self.geometry.image_shape
        x = transform(self.across.image.T, x, outer=self.down.points)
        x = tf.reshape(x, [self.down.points, width, self.down.tiles, -1, channels])
        x = tf.transpose(x, [3, 0, 2, 1, 4])
        x = transform(self.down.image.T, x, inner=width * channels)
        return tf.reshape(x, [-1, height, width, channels])

    def from_kernel(self, kernel: tf.Tensor) -> tf.Tensor:
        x = transform(np.kron(self.down.kernel, self.across.kernel), kernel, outer=1)
        return tf.reshape(x, [self.points, *self.geometry.kernel_shape[2:]])

    def to_kernel(self, x: tf.Tensor) -> tf.Tensor:
        x = transform(np.kron(self.down.kernel, self.across.kernel).T, x, outer=1)
        return tf.reshape(x, self.geometry.kernel_shape)

    def to_outputs(self, x: tf.Tensor) -> tf.Tensor:
        """Both axes at once. The last tiles may reach beyond the outputs."""
        down = self.down
        across = self.across
        filters = self.geometry.filters
        x = transform(np.kron(down.output, across.output), x, outer=1)
        x = tf.reshape(x, [down.tile, across.tile, across.tiles, down.tiles, -1, filters])
        x = tf.transpose(x, [4, 3, 0, 2, 1, 5])
        x = tf.reshape(x, [-1, down.tiles * down.tile, across.tiles * across.tile, filters])
        return tf.slice(x, [0, 0, 0, 0], [-1, *self.geometry.output_shape])

    def from_outputs(self, outputs: tf.Tensor) -> tf.Tensor:
        down = self.down
        across = self.across
        height, width, filters = self.geometry.output_shape
        beyond = [0, down.tiles * down.tile - height, across.tiles * across.tile - width, 0]
        x = tf.pad(outputs, [[0, after] for after in beyond])
        x = tf.reshape(x, [-1, down.tiles, down.tile, across.tiles, across.tile, filters])
        x = tf.transpose(x, [2, 4, 3, 1, 0, 5])
        x = transform(np.kron(down.output, across.output).T, x, outer=1)
        return tf.reshape(x, [self.points, -1, filters])
