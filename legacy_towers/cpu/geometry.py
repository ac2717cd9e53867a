"""The sizes of a convolution, read alike from its op and from its gradients' ops, and the time that it takes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from . import processor

_CACHED_WEIGHTS = 2**17


@dataclass(frozen=True)
class Axis:
    """One axis of the image. `margin` is the padding before its first pixel."""

    length: int
    taps: int
    stride: int
    margin: int
    outputs: int


@dataclass(frozen=True)
class Geometry:
    batch: int | None
    down: Axis
    across: Axis
    channels: int
    filters: int
    dtype: tf.DType

    @property
    def image_shape(self) -> list[int]:
        return [self.down.length, self.across.length, self.channels]

    @property
    def kernel_shape(self) -> list[int]:
        return [self.down.taps, self.across.taps, self.channels, self.filters]

    @property
    def output_shape(self) -> list[int]:
        return [self.down.outputs, self.across.outputs, self.filters]


def geometry_of(op: tf.Operation) -> Geometry | None:
    """None unless the convolution has channels last, no dilation, one group, and known sizes but for the batch."""
    if op.get_attr("data_format") != b"NHWC" or op.get_attr("dilations") != [1, 1, 1, 1]:
        return None
    if op.type == "Conv2DBackpropInput" and op.inputs[0].shape.num_elements() != 4:
        return None  # the raw op also takes a height and width alone
    images, kernel, outputs = {
        "Conv2D": (op.inputs[0], op.inputs[1], op.outputs[0]),
        "Conv2DBackpropInput": (op.outputs[0], op.inputs[1], op.inputs[-1]),
        "Conv2DBackpropFilter": (op.inputs[0], op.outputs[0], op.inputs[-1]),
    }[op.type]
    if any(tensor.shape.rank != 4 for tensor in (images, kernel, outputs)):
        return None
    batch, *image_shape = images.shape.as_list()
    output_batch, *output_shape = outputs.shape.as_list()
    kernel_shape = kernel.shape.as_list()
    strides = op.get_attr("strides")
    if 0 in (batch, output_batch):
        return None
    if not all([*image_shape, *kernel_shape, *output_shape]) or strides[0] != 1 or strides[3] != 1:
        return None

    down, across = (_axis(op, axis, image_shape[axis], kernel_shape[axis]) for axis in (0, 1))
    channels, filters = kernel_shape[2:]
    geometry = Geometry(batch or output_batch, down, across, channels, filters, op.get_attr("T"))
    fits = image_shape == geometry.image_shape and output_shape == geometry.output_shape
    return geometry if fits else None


def _axis(op: tf.Operation, axis: int, length: int, taps: int) -> Axis:
    stride = op.get_attr("strides")[1 + axis]
    padding = op.get_attr("padding")
    before = after = 0
    if padding == b"EXPLICIT":
        before, after = op.get_attr("explicit_paddings")[2 + 2 * axis :][:2]
    elif padding == b"SAME":
        last_start = (length - 1) // stride * stride
        total = max(last_start + taps - length, 0)
        before = total // 2
        after = total - before
    return Axis(length, taps, stride, before, outputs=(before + length + after - taps) // stride + 1)


class Cost(NamedTuple):
    """The mean time of a convolution and its two gradients, in multiply-adds at the rate of a large matrix product."""

    fixed: float
    per_image: float

    def of_batch(self, size: int) -> float:
        return self.fixed + size * self.per_image


def move_cost() -> int:
    """Of reading or writing one value of a tensor that is too large for the cache. AVX2 multiplies half as fast."""
    return 35 if processor.has_avx512() else 20


def tensorflows_cost(geometry: Geometry) -> Cost:
    """oneDNN first copies the kernel into a layout of its own, which is slow once that is too large for the cache."""
    weights = math.prod(geometry.kernel_shape)
    copying = move_cost() * (2 * weights + 4 * max(weights - _CACHED_WEIGHTS, 0))
    return Cost(fixed=copying, per_image=weights * geometry.down.outputs * geometry.across.outputs)


def smallest_batch_that_pays(ours: Cost, theirs: Cost) -> int | None:
    """From which batch size on ours is clearly cheaper, or None if it never stays so."""
    margin = 0.92
    saved_per_image = margin * theirs.per_image - ours.per_image
    if saved_per_image <= 0:
        return None
    return max(math.ceil((ours.fixed - margin * theirs.fixed) / saved_per_image), 1)
