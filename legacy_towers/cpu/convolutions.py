"""Choosing the fastest CPU kernel for a convolution or one of its gradients."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from .._tf.op_replacement import onednn_is_enabled
from . import processor
from .blocked_winograd import BlockedWinograd
from .branches import fits, true_shape, where_it_suits
from .cost import smallest_batch_that_pays, tensorflows_cost
from .first_layer import GreyImages
from .geometry import Geometry, geometry_of
from .matrix_product import MatrixProduct
from .winograd import Winograd


class _Pass(NamedTuple):
    method: str  # the algorithm's, which computes it
    inputs: tuple[str, ...]  # what each of the op's inputs holds
    sizes: int | None  # which of them holds only that tensor's sizes


_PASSES = {
    "Conv2D": _Pass("forward", ("images", "kernel"), sizes=None),
    "Conv2DBackpropInput": _Pass("input_gradient", ("images", "kernel", "outputs"), sizes=0),
    "Conv2DBackpropFilter": _Pass("kernel_gradient", ("images", "kernel", "outputs"), sizes=1),
}
OP_TYPES = tuple(_PASSES)


class _Choice(NamedTuple):
    algorithm: MatrixProduct | GreyImages | Winograd | BlockedWinograd
    dtype: tf.DType  # what it computes in
    smallest_batch: int  # for which it is faster


def as_matrix_product(op: tf.Operation) -> list[tf.Tensor] | None:
    """For any convolution: it has TensorFlow's own products, summed in another order."""
    geometry = _supported_geometry(op)
    if not geometry or not MatrixProduct.suits(geometry):
        return None
    return _compute(op, geometry, _matrix_product(geometry, op.type))


def faster_layer(op: tf.Operation) -> list[tf.Tensor] | None:
    """Only for a layer of a net, since these algorithms may disturb exact zeros and spread a NaN."""
    geometry = _supported_geometry(op)
    if not geometry or MatrixProduct.suits(geometry):
        return None
    if GreyImages.suits(geometry) and op.type == "Conv2DBackpropFilter":
        return _compute(op, geometry, _Choice(GreyImages(geometry), geometry.dtype, 1))
    return _compute(op, geometry, _winograd(geometry))


def _supported_geometry(op: tf.Operation) -> Geometry | None:
    dtypes = (tf.float32, tf.bfloat16) if onednn_is_enabled() else (tf.float32,)
    return geometry_of(op) if op.get_attr("T") in dtypes else None


def _compute(op: tf.Operation, geometry: Geometry, choice: _Choice | None) -> list[tf.Tensor] | None:
    if not choice:
        return None
    method, roles, sizes = _PASSES[op.type]
    shapes: dict[str, Sequence[int | None]] = {
        "images": [geometry.batch, *geometry.image_shape],
        "kernel": geometry.kernel_shape,
        "outputs": [geometry.batch, *geometry.output_shape],
    }
    conditions = [
        fits(tensor if position == sizes else true_shape(tensor), shapes[role], at_least=choice.smallest_batch)
        for position, (tensor, role) in enumerate(zip(op.inputs, roles))
    ]
    if geometry.batch is None:
        # A batch that is too small should not pay for transforming the kernel either.
        conditions[roles.index("kernel")] &= conditions[-1 if sizes is not None else 0]

    def compute(inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        operands = [tf.cast(tensor, choice.dtype) for position, tensor in enumerate(inputs) if position != sizes]
        return [tf.cast(getattr(choice.algorithm, method)(*operands), geometry.dtype)]

    return where_it_suits(op, conditions, compute)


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
