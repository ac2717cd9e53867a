"""Convolution with fewer multiplications, for CPUs (Lavin and Gray, 2016).

Image and kernel are both moved to a basis in which convolution is a product point by point. Each change of basis is
linear, so the gradients go through the same ones, transposed.
"""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from .geometry import Axis, Cost, Geometry, move_cost

# These points round least, and more would round too much. With the first five, the matrices that
# meet the images are exact in bfloat16.
_POINTS = (0.0, 0.75, -0.75, 1.5, -1.5, 0.375)
_OVERHEAD = 25e6  # of starting so many ops

_SLICE_VALUES = 2**22
_MOST_SLICES = 8
_USUAL_BATCH = 32  # assumed where the size is unknown

_BLOCK_VALUES = 2**19
_CACHED_VALUES = 2**21  # a block holds at least one image, which may be larger
_MOST_BLOCKS = 64  # each adds nodes, and so memory and time at launch
_SPLIT_OVERHEAD = 60e6  # of splitting and joining
_BLOCK_OVERHEAD = 4e6  # of starting one block's ops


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
def _basis_of(axis: Axis, largest_tile: int) -> Basis:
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


def _transform(matrix: np.ndarray, tensor: tf.Tensor, *, outer: int = -1, inner: int = -1) -> tf.Tensor:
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
        self.down = _basis_of(geometry.down, tile_height)
        self.across = _basis_of(geometry.across, tile_width)
        # A wider tile rounds more, so it must fit the image clearly better, as five does a width of 25.
        if is_small and geometry.dtype == tf.float32:
            wider = _basis_of(geometry.across, tile_width + 1)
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
        x = _transform(self.down.image, images, inner=width * channels)
        x = tf.reshape(x, [-1, self.down.points, self.down.tiles, width, channels])
        x = tf.transpose(x, [1, 3, 2, 0, 4])
        x = _transform(self.across.image, x, outer=self.down.points)
        return tf.reshape(x, [self.points, -1, channels])

    def to_images(self, x: tf.Tensor) -> tf.Tensor:
        height, width, channels = self.geometry.image_shape
        x = _transform(self.across.image.T, x, outer=self.down.points)
        x = tf.reshape(x, [self.down.points, width, self.down.tiles, -1, channels])
        x = tf.transpose(x, [3, 0, 2, 1, 4])
        x = _transform(self.down.image.T, x, inner=width * channels)
        return tf.reshape(x, [-1, height, width, channels])

    def from_kernel(self, kernel: tf.Tensor) -> tf.Tensor:
        x = _transform(np.kron(self.down.kernel, self.across.kernel), kernel, outer=1)
        return tf.reshape(x, [self.points, *self.geometry.kernel_shape[2:]])

    def to_kernel(self, x: tf.Tensor) -> tf.Tensor:
        x = _transform(np.kron(self.down.kernel, self.across.kernel).T, x, outer=1)
        return tf.reshape(x, self.geometry.kernel_shape)

    def to_outputs(self, x: tf.Tensor) -> tf.Tensor:
        """Both axes at once. The last tiles may reach beyond the outputs."""
        down = self.down
        across = self.across
        filters = self.geometry.filters
        x = _transform(np.kron(down.output, across.output), x, outer=1)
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
        x = _transform(np.kron(down.output, across.output).T, x, outer=1)
        return tf.reshape(x, [self.points, -1, filters])


class SlicedWinograd:
    """Winograd's algorithm for a large layer, whose transformed images would take too much memory.

    It works on slices of the batch, and transforms the images again for the kernel's gradient instead of keeping them.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._whole = whole = Winograd(geometry)
        self._batch = geometry.batch
        batch = geometry.batch or _USUAL_BATCH
        values = batch * whole.points * whole.down.tiles * whole.across.tiles * geometry.channels
        # Each slice reads all the transformed weights, so it must be a good deal larger than they are.
        slice_values = max(_SLICE_VALUES, 4 * whole.points * geometry.channels * geometry.filters)
        self.slices = min(values // slice_values, batch, _MOST_SLICES)

    def cost(self) -> Cost:
        """What the extra transform costs, smaller tensors save."""
        return self._whole.cost()

    def forward(self, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.concat([self._whole.forward(x, kernel) for x in self._sliced(images)], 0)

    def input_gradient(self, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        return tf.concat([self._whole.input_gradient(kernel, y) for y in self._sliced(gradient)], 0)

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        whole = self._whole
        products = []
        for x, slice_gradient in zip(self._sliced(images), self._sliced(gradient)):
            y = whole.from_outputs(slice_gradient)
            products.append(tf.matmul(whole.from_images(_after(y, x)), y, adjoint_a=True))
        return whole.to_kernel(sum(products[1:], products[0]))

    def _sliced(self, tensor: tf.Tensor) -> list[tf.Tensor]:
        """Some slices are empty if a batch of unknown size turns out small."""
        batch = self._batch or tf.shape(tensor)[0]
        return tf.split(tensor, (batch + np.arange(self.slices, dtype=np.int32)) // self.slices, num=self.slices)


def _after(gradient: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
    """Without the wait, every layer's images would be transformed during the forward pass, and all held at once."""
    with tf.control_dependencies([gradient]):
        return tf.identity(images)


class BlockedWinograd:
    """Winograd's algorithm on a few images at a time, so that what it moves stays in the cache.

    With few channels, moving data costs more than multiplying, and large images make the dense transforms dear.
    It is for a stride of 1, and a batch of exactly `geometry.batch` images.
    """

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
        return Cost(fixed=_SPLIT_OVERHEAD + len(self._sizes) * per_block, per_image=self._tiles * per_tile)

    def forward(self, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return self._convolve(self._convolution, images, kernel)

    def input_gradient(self, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """As a convolution of its own, since undoing a gather would mean a slow scatter."""
        return self._convolve(self._transposed, gradient, _flipped(kernel))

    def kernel_gradient(self, images: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """By the transposed convolution too, so that the forward pass need keep none of its transforms."""
        winograd = self._transposed
        products = []
        for block, block_gradient in zip(tf.split(images, self._sizes), tf.split(gradient, self._sizes)):
            y = winograd.from_images(block_gradient)
            products.append(tf.matmul(y, winograd.from_outputs(_after(y, block)), adjoint_a=True))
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

        x = _transform(np.kron(row_matrix, column_matrix), tiles, outer=1)
        return tf.reshape(x, [self.points, -1, geometry.channels])


def _tiling(axis: Axis, tile: int, tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """The padded image's pixels that the tiles read, as [points, tiles], and the matrix that transforms one tile."""
    points = tile + axis.taps - 1
    one_tile = Axis(points, axis.taps, stride=1, margin=0, outputs=tile)
    return np.arange(points)[:, None] + tile * np.arange(tiles), _basis_of(one_tile, tile).image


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
