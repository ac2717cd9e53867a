"""The sizes of a convolution, read alike from its op and from the ops of its gradients."""

from dataclasses import dataclass

import tensorflow.compat.v1 as tf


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
