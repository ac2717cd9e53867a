"""Choosing the fastest CPU kernel for a convolution or one of its gradients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from .._tf.op_replacement import onednn_is_enabled
from . import processor
from .blocked_winograd import BlockedWinograd
from .branches import Compute, where_it_suits
from .cost import smallest_batch_that_pays, tensorflows_cost
from .first_layer import GreyImages
from .geometry import Geometry, geometry_of
from .matrix_product import MatrixProduct
from .winograd import Winograd


class _Pass(NamedTuple):
    method: str  # the algorithm's, which computes it
    operands: tuple[int, ...]  # which of the op's inputs that takes
    batched: tuple[int, ...]  # which of them have the batch


_PASSES = {
    "Conv2D": _Pass("forward", operands=(0, 1), batched=(0,)),
    "Conv2DBackpropInput": _Pass("input_gradient", operands=(1, 2), batched=(2,)),
    "Conv2DBackpropFilter": _Pass("kernel_gradient", operands=(0, 2), batched=(0, 2)),
}
OP_TYPES = tuple(_PASSES)


class _Choice(NamedTuple):
    algorithm: MatrixProduct | GreyImages | Winograd | BlockedWinograd
    dtype: tf.DType  # what it computes in
    smallest_batch: int  # for which it is faster


def faster_convolution(op: tf.Operation) -> list[tf.Tensor] | None:
    """What computes the op's output sooner, or None where TensorFlow's own kernel is as fast."""
    geometry = geometry_of(op)
    if not geometry or geometry.dtype not in (tf.float32, tf.bfloat16):
        return None
    if geometry.dtype == tf.bfloat16 and not onednn_is_enabled():
        return None
    choice = _choose(geometry, op.type)
    if not choice:
        return None
    method, positions, batched = _PASSES[op.type]

    def compute(inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        operands = [tf.cast(_checked(inputs[position]), choice.dtype) for position in positions]
        return [tf.cast(getattr(choice.algorithm, method)(*operands), geometry.dtype)]

    if isinstance(choice.algorithm, BlockedWinograd):
        # A script may declare a batch size that its last batch does not have.
        return _if_batch(lambda size: tf.equal(size, geometry.batch), compute, op, batched)
    if geometry.batch is None and choice.smallest_batch > 1:
        return _if_batch(lambda size: size >= choice.smallest_batch, compute, op, batched)
    return compute(op.inputs)


def _choose(geometry: Geometry, op_type: str) -> _Choice | None:
    if MatrixProduct.suits(geometry):
        return _matrix_product(geometry, op_type)
    if GreyImages.suits(geometry) and op_type == "Conv2DBackpropFilter":
        return _Choice(GreyImages(geometry), geometry.dtype, 1)
    return _winograd(geometry)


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
            # TensorFlow's kernel would stay in sixteen bits, at up to twice the rate.
            theirs = theirs._replace(per_image=theirs.per_image / 2)

    algorithm = _cheapest_winograd(replace(geometry, dtype=dtype))
    smallest_batch = smallest_batch_that_pays(algorithm.cost(), theirs)
    if not smallest_batch or (geometry.batch or smallest_batch) < smallest_batch:
        return None
    return _Choice(algorithm, dtype, smallest_batch)


def _cheapest_winograd(geometry: Geometry) -> Winograd | BlockedWinograd:
    if not BlockedWinograd.suits(geometry):
        return Winograd(geometry)
    algorithms: list[Winograd | BlockedWinograd] = [Winograd(geometry), BlockedWinograd(geometry)]
    return min(algorithms, key=lambda algorithm: algorithm.cost().of_batch(geometry.batch or 1))


def _checked(tensor: tf.Tensor) -> tf.Tensor:
    """`set_shape` may have told a falsehood, which reshaping would hide. About the batch, it does no harm."""
    return tf.ensure_shape(tensor, [None, *tensor.shape.as_list()[1:]])


def _if_batch(
    suits: Callable[[tf.Tensor], tf.Tensor], compute: Compute, op: tf.Operation, batched: Sequence[int]
) -> list[tf.Tensor]:
    """Each batched input is switched on its own size, so that a convolution and its gradients share its transform."""
    conditions = []
    for position, tensor in enumerate(op.inputs):
        images = tensor if position in batched else op.inputs[batched[0]]
        conditions.append(suits(tf.raw_ops.Shape(input=images)[0]))  # tf.shape would believe the declared size
    return where_it_suits(op, conditions, compute)
