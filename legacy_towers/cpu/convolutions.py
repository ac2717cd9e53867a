"""Choosing the fastest CPU kernel for a convolution or one of its gradients, among those that are safe for it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from .._tf import graphs, onednn
from ..graph.ops import forwards_input, is_variable, keeps_values
from ..graph.walk import Ops, walk
from . import processor
from .geometry import Geometry, geometry_of, smallest_batch_that_pays, tensorflows_cost
from .matrix_products import GreyIm2col, MatrixProduct
from .rules import fits, true_shape, with_fallback
from .winograd import BlockedWinograd, SlicedWinograd, Winograd

_AnyWinograd = Winograd | SlicedWinograd | BlockedWinograd

_READS_AND_SHUFFLES = ("ReadVariableOp", "Transpose", "Slice", "BatchToSpaceND")
_SHAPE_READERS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike")
_VARIABLE_COLLECTIONS = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)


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
    algorithm: MatrixProduct | GreyIm2col | _AnyWinograd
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
    if GreyIm2col.suits(geometry) and op.type == "Conv2DBackpropFilter":
        return _compute(op, geometry, _Choice(GreyIm2col(geometry), geometry.dtype, 1))
    return _compute(op, geometry, _winograd(geometry))


def _supported_geometry(op: tf.Operation) -> Geometry | None:
    dtypes = (tf.float32, tf.bfloat16) if onednn.is_enabled() else (tf.float32,)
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

    return with_fallback(op, conditions, compute)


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


def _cheapest_winograd(geometry: Geometry) -> _AnyWinograd:
    sliced = SlicedWinograd(geometry)
    algorithms: list[_AnyWinograd] = [sliced if sliced.slices > 1 else Winograd(geometry)]
    if BlockedWinograd.suits(geometry):
        algorithms.append(BlockedWinograd(geometry))
    return min(algorithms, key=lambda algorithm: algorithm.cost().of_batch(geometry.batch or 1))


def belongs_to_layer(op: tf.Operation) -> bool:
    """Whether the op, or the one whose gradient it is, has a trained kernel and feeds only a bias or batch norm.

    Winograd's algorithm turns an exact 0 into a tiny number. A bias drowns that, but a test for zeros does not.
    """
    convolution = graphs.forward_op(op)
    if convolution.type not in ("Conv2D", "Conv2DBackpropInput"):
        return False
    return _is_trained(convolution.inputs[1]) and _goes_to_bias(convolution)


def _is_trained(kernel: tf.Tensor) -> bool:
    op = kernel.op
    if is_variable(op.type):
        return not _is_frozen(op)
    if op.type in ("Mul", "RealDiv"):
        # A scale for each filter, as in weight normalisation. A factor for each tap may be a mask.
        left, right = op.inputs
        return any(_is_per_channel(scale) and _is_trained(rest) for rest, scale in ((left, right), (right, left)))
    return _passes_values_on(op) and _is_trained(op.inputs[0])


def _is_frozen(variable: tf.Operation) -> bool:
    """A device's copy of a variable is in no collection, and counts as trained."""

    def is_in(collection: str) -> bool:
        name = f"{variable.name}:0"
        return any(member.name == name for member in variable.graph.get_collection(collection))

    return not is_in(tf.GraphKeys.TRAINABLE_VARIABLES) and any(map(is_in, _VARIABLE_COLLECTIONS))


def _goes_to_bias(convolution: tf.Operation) -> bool:
    carriers = set(walk([convolution], lambda op: filter(_carries_output, _readers(op))))
    ends = [reader for op in carriers for reader in _readers(op) if reader not in carriers]
    return bool(ends) and all(_is_bias(op, carriers) for op in ends)


def _readers(source: tf.Operation) -> list[tf.Operation]:
    """The ops of the forward pass that read its values."""
    consumers = (op for tensor in source.outputs for op in tensor.consumers())
    return [op for op in consumers if op.type not in _SHAPE_READERS and graphs.forward_op(op) is op]


def _carries_output(op: tf.Operation) -> bool:
    return op.type == "MaxPool" or _passes_values_on(op)


def _is_bias(op: tf.Operation, carriers: Ops) -> bool:
    if op.type in ("Add", "AddV2"):
        return any(term.op not in carriers and _is_per_channel(term) and _is_trained(term) for term in op.inputs)
    return op.type.startswith(("BiasAdd", "FusedBatchNorm"))


def _passes_values_on(op: tf.Operation) -> bool:
    return forwards_input(op.type) or keeps_values(op.type) or op.type in _READS_AND_SHUFFLES


def _is_per_channel(tensor: tf.Tensor) -> bool:
    return tensor.shape.rank is not None and tensor.shape[:-1].num_elements() == 1
