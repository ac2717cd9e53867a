"""Telling a layer of a net from other uses of a convolution, such as counting a mask's pixels.

Winograd's algorithm turns an exact 0 into a tiny number. A layer's bias or batch norm drowns that, and a test for 0
does not.
"""

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..graph.ops import forwards_input, is_variable
from ..graph.walk import Ops, walk

_CONVOLUTIONS = ("Conv2D", "Conv2DBackpropInput")
_SAME_VALUES = ("ReadVariableOp", "Cast", "ExpandDims", "Squeeze", "Reshape", "Transpose", "BatchToSpaceND")
_SHAPE_READERS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike")
_VARIABLE_COLLECTIONS = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)


def belongs_to_layer(op: tf.Operation) -> bool:
    """Whether the op, or the one whose gradient it is, has a trained kernel and feeds only a bias or batch norm."""
    convolution = graphs.forward_op(op)
    if convolution.type not in _CONVOLUTIONS:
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
    return _keeps_values(op) and _is_trained(op.inputs[0])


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
    return op.type == "MaxPool" or _keeps_values(op)


def _is_bias(op: tf.Operation, carriers: Ops) -> bool:
    if op.type in ("Add", "AddV2"):
        return any(term.op not in carriers and _is_per_channel(term) and _is_trained(term) for term in op.inputs)
    return op.type.startswith(("BiasAdd", "FusedBatchNorm"))


def _keeps_values(op: tf.Operation) -> bool:
    return forwards_input(op.type) or op.type in _SAME_VALUES


def _is_per_channel(tensor: tf.Tensor) -> bool:
    return tensor.shape.rank is not None and tensor.shape[:-1].num_elements() == 1
