"""Choosing the fastest CPU kernel for a convolution or one of its gradients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from . import processor
from .cost import smallest_batch_that_pays, tensorflows_cost
from .geometry import Geometry, geometry_of
from .matrix_product import MatrixProduct
from .winograd import Winograd

# For each op: the method that computes it, which of its inputs that takes, and which input has the batch.
_PASSES = {
    "Conv2D": ("forward", (0, 1), 0),
    "Conv2DBackpropInput": ("input_gradient", (1, 2), 2),
    "Conv2DBackpropFilter": ("kernel_gradient", (0, 2), 2),
}
OP_TYPES = tuple(_PASSES)


class _Choice(NamedTuple):
    algorithm: MatrixProduct | Winograd
    dtype: tf.DType  # what it computes in
    smallest_batch: int  # for which it is faster


def faster_convolution(op: tf.Operation) -> tf.Tensor | None:
    """What computes the op's output sooner, or None where TensorFlow's own kernel is as fast."""
    geometry = geometry_of(op)
    if not geometry or geometry.dtype not in (tf.float32, tf.bfloat16):
        return None
    choice = _matrix_product(geometry, op.type) if MatrixProduct.suits(geometry) else _winograd(geometry)
    if not choice:
        return None
    method, positions, batched = _PASSES[op.type]

    def compute(inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        operands = [tf.cast(_checked(inputs[position]), choice.dtype) for position in positions]
        return tf.cast(getattr(choice.algorithm, method)(*operands), geometry.dtype)

    if geometry.batch is None and choice.smallest_batch > 1:
        return _if_batch_reaches(choice.smallest_batch, compute, op, op.inputs[batched])
    return compute(op.inputs) if (geometry.batch or 1) >= choice.smallest_batch else None


def _matrix_product(geometry: Geometry, op_type: str) -> _Choice | None:
    """It saves copies: of the kernel, which count if that is large, or of the images for the kernel's gradient."""
    weights = math.prod(geometry.kernel_shape)
    is_bfloat16 = geometry.dtype == tf.bfloat16
    if is_bfloat16 and not processor.has_bfloat16():
        return None
    pays = {
        "Conv2D": weights >= 2**19,
        "Conv2DBackpropInput": weights >= 2**16,
        "Conv2DBackpropFilter": weights >= 2**16 or not is_bfloat16,
    }[op_type]
    return _Choice(MatrixProduct(geometry), geometry.dtype, 1) if pays else None


def _winograd(geometry: Geometry) -> _Choice | None:
    axes = (geometry.down, geometry.across)
    # It would round too much on larger kernels, and its transforms grow with the square of an image's side.
    if any(axis.taps > 5 * axis.stride or axis.length > 256 for axis in axes):
        return None

    theirs = tensorflows_cost(geometry)
    dtype = geometry.dtype
    if dtype == tf.bfloat16:
        if processor.has_matrix_units():
            return None  # they multiply faster than it moves data
        if any(axis.taps > 3 for axis in axes) or not processor.has_bfloat16():
            dtype = tf.float32
            theirs = theirs._replace(per_image=theirs.per_image / 2)

    winograd = Winograd(replace(geometry, dtype=dtype))
    smallest_batch = smallest_batch_that_pays(winograd.cost(), theirs)
    return _Choice(winograd, dtype, smallest_batch) if smallest_batch else None


def _checked(tensor: tf.Tensor) -> tf.Tensor:
    """`set_shape` may have told a falsehood, which reshaping would hide. About the batch, it does no harm."""
    return tf.ensure_shape(tensor, [None, *tensor.shape.as_list()[1:]])


def _if_batch_reaches(
    size: int, compute: Callable[[Sequence[tf.Tensor]], tf.Tensor], op: tf.Operation, batched: tf.Tensor
) -> tf.Tensor:
    """Chooses between `compute` and the op's own kernel as it runs."""

    def is_large(tensor: tf.Tensor) -> tf.Tensor:
        return tf.shape(tensor)[0] >= size

    # Images decide for themselves, so that their transforms stay the same nodes in a convolution and its gradients.
    has_batch = [tensor.shape.rank == 4 and not tensor.shape.is_fully_defined() for tensor in op.inputs]
    switches = [
        tf.raw_ops.Switch(data=tensor, pred=is_large(tensor if decides else batched))
        for tensor, decides in zip(op.inputs, has_batch)
    ]
    small, large = zip(*switches)
    plain = op.graph.create_op(op.type, list(small), [op.outputs[0].dtype], attrs=dict(op.node_def.attr))
    return tf.raw_ops.Merge(inputs=[plain.outputs[0], compute(large)]).output
