"""Winograd's algorithm on a few images at a time, so that what it moves stays in the cache.

With few channels, moving data costs more than multiplying, and large images make the dense transforms dear.
"""

import math
from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from .cost import Cost, move_cost
from .geometry import Axis, Geometry
from .winograd import Winograd, basis_of, transform

_BLOCK_VALUES = 2**19
_CACHED_VALUES = 2**21  # a block holds at least one image, which may be larger
_MOST_BLOCKS = 64  # each adds nodes, and so memory and time at launch
_OVERHEAD = 60e6  # of splitting and joining
_BLOCK_OVERHEAD = 4e6  # of starting one block's ops


class BlockedWinograd:
    """A convolution of stride 1 and its two gradients, for a batch of exactly `geometry.batch` images."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._convolution = _GatheringWinograd(geometry)
        self._transposed = _GatheringWinograd(_transposed(geometry))

        self._tiles = self._convolution.down.tiles * self._convolution.across.tiles
        self._image_values = self._convolution.points * self._tiles * max(geometry.channels, geometry.filters)
        batch = geometry.batch or 1
        images_per_block = math.ceil(_BLOCK_VALUES / self._image_values)
        blocks = min(math.ceil(batch / images_per_block), _MOST_BLOCKS)
        self._sizes = [len(block) for block in np.array_split(range(batch), blocks)]

    @staticmethod
    def suits(geometry: Geometry) -> bool:
        """Padding wider than the kernel would make the transposed convolution's negative."""
        axes = (geometry.down, geometry.across)
        has_usual_padding = all(axis.margin < axis.taps and axis.outputs <= axis.length + axis.margin for axis in axes)
        return bool(geometry.batch) and has_usual_padding and all(axis.stride == 1 for axis in axes)

    def cost(self) -> Cost:
        geometry = self._geometry
        points = self._convolution.points
        tile_area = self._convolution.down.tile * self._convolution.across.tile
        is_cached = self._sizes[0] * self._image_values <= _CACHED_VALUES
        move = move_cost() / (5 if is_cached else 2)

        # For each channel of a tile. The three passes share two transforms of one kind and three of the other.
        gathering = points * points + move * (4 * points + 2 * tile_area)
        scattering = points * tile_area + move * (points + 5 * tile_area)
        transforms = geometry.channels * (gathering + 2 * scattering) + geometry.filters * (gathering + scattering)

        weights = points * geometry.channels * geometry.filters
        per_block = _BLOCK_OVERHEAD + 1.5 * move_cost() * weights
        per_tile = 1.6 * weights + transforms / 3  # small products run well below the rate of a large one
        return Cost(fixed=_OVERHEAD + len(self._sizes) * per_block, per_image=self._tiles * per_tile)

    def forward(self, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return self._convolve(self._convolution, images, kernel)

    def input_gradient(self, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """As a convolution of its own, since undoing a gather would mean a slow scatter."""
        return self._convolve(self._transposed, gradient, _flipped(kernel))

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """By the transposed convolution too, so that the forward pass need keep none of its transforms."""
        winograd = self._transposed
        blocks = zip(tf.split(gradient, self._sizes), tf.split(images, self._sizes))
        products = [tf.matmul(winograd.from_images(y), winograd.from_outputs(x), adjoint_a=True) for y, x in blocks]
        return _flipped(winograd.to_kernel(sum(products[1:], products[0])))

    def _convolve(self, winograd: Winograd, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        weights = winograd.from_kernel(kernel)
        products = [tf.matmul(winograd.from_images(block), weights) for block in tf.split(images, self._sizes)]
        return tf.concat([winograd.to_outputs(product) for product in products], 0)


class _GatheringWinograd(Winograd):
    def from_images(self, images: tf.Tensor) -> tf.Tensor:
        """Copies out the overlapping tiles, so that one small matrix transforms them all."""
        geometry = self.geometry
        rows, row_matrix = _tiling(geometry.down, self.down.tile, self.down.tiles)
        columns, column_matrix = _tiling(geometry.across, self.across.tile, self.across.tiles)
        height = rows.max() + 1
        width = columns.max() + 1
        padded = tf.pad(images, [[0, 0], _padding(geometry.down, height), _padding(geometry.across, width), [0, 0]])

        # As [points down, points across, tiles across, tiles down, batch].
        pixels = rows[:, None, None, :] * width + columns[None, :, :, None]
        pixels = pixels[..., None] + height * width * np.arange(images.shape.as_list()[0])
        tiles = tf.gather(tf.reshape(padded, [-1, geometry.channels]), pixels.astype(np.int32).ravel())

        x = transform(np.kron(row_matrix, column_matrix), tiles, outer=1)
        return tf.reshape(x, [self.points, -1, geometry.channels])


def _tiling(axis: Axis, tile: int, tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """The padded image's pixels that the tiles read, as [points, tiles], and the matrix that transforms one tile."""
    points = tile + axis.taps - 1
    one_tile = Axis(points, axis.taps, stride=1, margin=0, outputs=tile)
    return np.arange(points)[:, None] + tile * np.arange(tiles), basis_of(one_tile, tile).image


def _padding(axis: Axis, padded_length: int) -> list[int]:
    return [axis.margin, padded_length - axis.margin - axis.length]


def _flipped(kernel: tf.Tensor) -> tf.Tensor:
    """The transposed convolution's kernel."""
    return tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])


def _transposed(geometry: Geometry) -> Geometry:
    """Of the convolution that takes the outputs' gradient to the images'."""

    def reverse(axis: Axis) -> Axis:
        return replace(axis, length=axis.outputs, outputs=axis.length, margin=axis.taps - 1 - axis.margin)

    down = reverse(geometry.down)
    across = reverse(geometry.across)
    return replace(geometry, down=down, across=across, channels=geometry.filters, filters=geometry.channels)
