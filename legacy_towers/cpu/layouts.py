"""Running layers with channels first (NCHW) on the kernels for channels last, between two transpositions.

Without AVX-512, oneDNN has only its reference code for such a convolution, which is hundreds of times slower.
Biases and batch norm are left alone: they cost less than the transpositions would.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from .rules import Build, outputs_of, similar_op

_CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
_BY_AXIS = ("strides", "dilations", "ksize", "explicit_paddings")


class _Inputs(NamedTuple):
    """Which of an op's inputs depend on the layout, and whether its result does."""

    images: tuple[int, ...]
    sizes: tuple[int, ...] = ()
    gives_images: bool = True


_FORWARD = _Inputs(images=(0,))
_INPUT_GRADIENT = _Inputs(images=(2,), sizes=(0,))
_KERNEL_GRADIENT = _Inputs(images=(0, 2), gives_images=False)

_OPS = {
    "Conv2D": _FORWARD,
    "Conv2DBackpropInput": _INPUT_GRADIENT,
    "Conv2DBackpropFilter": _KERNEL_GRADIENT,
    "Conv3D": _FORWARD,
    "Conv3DBackpropInputV2": _INPUT_GRADIENT,
    "Conv3DBackpropFilterV2": _KERNEL_GRADIENT,
    "DepthwiseConv2dNative": _FORWARD,
    "DepthwiseConv2dNativeBackpropInput": _INPUT_GRADIENT,
    "DepthwiseConv2dNativeBackpropFilter": _KERNEL_GRADIENT,
    "MaxPool": _FORWARD,
    "MaxPoolGrad": _Inputs(images=(0, 1, 2)),
    "MaxPool3D": _FORWARD,
    "MaxPool3DGrad": _Inputs(images=(0, 1, 2)),
    "AvgPool": _FORWARD,
    "AvgPoolGrad": _Inputs(images=(1,), sizes=(0,)),
    "AvgPool3D": _FORWARD,
    "AvgPool3DGrad": _Inputs(images=(1,), sizes=(0,)),
    "DepthToSpace": _FORWARD,
    "SpaceToDepth": _FORWARD,
}
OP_TYPES = tuple(_OPS)


def has_channels_first(op: tf.Operation) -> bool:
    return op.get_attr("data_format") in _CHANNELS_LAST


def in_any_layout(build: Build) -> Build:
    """Extends a rule's `build` to channels first, by giving it the same op with channels last."""

    def build_transposed(op: tf.Operation) -> list[tf.Tensor] | None:
        if not has_channels_first(op):
            return outputs_of(build, op)
        rank = len(op.get_attr("data_format"))
        inputs = _OPS[op.type]
        if any(not op.inputs[position].shape.is_compatible_with([rank]) for position in inputs.sizes):
            return None  # the raw op also takes a height and width alone

        outputs = outputs_of(build, _with_channels_last(op, [0, *range(2, rank), 1]))
        if outputs and inputs.gives_images:
            return [tf.transpose(outputs[0], [0, rank - 1, *range(1, rank - 1)])]
        return outputs

    return build_transposed


def _with_channels_last(op: tf.Operation, order: Sequence[int]) -> tf.Operation:
    images, sizes, gives_images = _OPS[op.type]
    inputs = list(op.inputs)
    for position in images:
        inputs[position] = tf.transpose(inputs[position], order)
    for position in sizes:
        inputs[position] = tf.gather(inputs[position], order)

    by_axis = [name for name in _BY_AXIS if name in op.node_def.attr]
    changes: dict[str, Any] = {name: _reordered(op.get_attr(name), order) for name in by_axis}
    changes["data_format"] = _CHANNELS_LAST[op.get_attr("data_format")]
    if op.type == "MaxPoolGrad":
        # oneDNN's gradient must read the pooling's own output. This copy becomes one node with the forward pass's.
        inputs[1] = similar_op(op, inputs[:1], op_type="MaxPool", **changes).outputs[0]

    result = similar_op(op, inputs, **changes)
    shape = op.outputs[0].shape.with_rank(len(order)).as_list()
    result.outputs[0].set_shape([shape[axis] for axis in order] if gives_images else shape)
    return result


def _reordered(values: Sequence[int], order: Sequence[int]) -> list[int]:
    """Each axis has one value, or a pair of paddings, or none."""
    width = len(values) // len(order)
    return [value for axis in order for value in values[axis * width : (axis + 1) * width]]
