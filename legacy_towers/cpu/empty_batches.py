"""Keeping a batch of no images, such as a detector's level with no boxes, away from oneDNN.

Its max-pooling gradients abort the process on one. Its convolutions return their input's shape, and the kernel's
gradient fails where TensorFlow has merged it with the bias's.
"""

import tensorflow.compat.v1 as tf

from .._tf.rewritten_sessions import Nodes

# For each type of op, its inputs that hold floats. The first has the batch.
_FLOAT_INPUTS = {
    "Conv2D": (0, 1),
    "Conv3D": (0, 1),
    "DepthwiseConv2dNative": (0, 1),
    "Conv2DBackpropFilter": (2, 0),
    "MaxPoolGrad": (2,),
    "MaxPool3DGrad": (2,),
}
_ONEDNN_TYPES = [dtype.as_datatype_enum for dtype in (tf.float32, tf.bfloat16, tf.float16)]


def guard_empty_batches(nodes: Nodes) -> Nodes:
    """A `Rewrite` of the ops whose batch size is unknown or 0."""
    return {
        op: [new for node in group for new in (_guarded(node) if _is_at_risk(node) else [node])]
        for op, group in nodes.items()
        if any(map(_is_at_risk, group)) and _may_be_empty(op.inputs[0])
    }


def _is_at_risk(node: tf.NodeDef) -> bool:
    return node.op in _FLOAT_INPUTS and node.attr["T"].type in _ONEDNN_TYPES


def _may_be_empty(images: tf.Tensor) -> bool:
    return not images.shape[:1].num_elements()


def _guarded(node: tf.NodeDef) -> list[tf.NodeDef]:
    """Two branches, with no constant, so that they may stand in a v1 loop."""
    nodes: list[tf.NodeDef] = []

    def add(op_type: str, *inputs: str, **types: tf.DType) -> str:
        attributes = {name: tf.AttrValue(type=dtype.as_datatype_enum) for name, dtype in types.items()}
        name = f"{node.name}/empty_batch/{op_type}_{len(nodes)}"
        nodes.append(tf.NodeDef(name=name, op=op_type, input=inputs, device=node.device, attr=attributes))
        return name

    def add_copy(replaced: dict[int, str], **types: tf.DType) -> str:
        name = add(node.op, *(replaced.get(position, source) for position, source in enumerate(node.input)), **types)
        for key in node.attr.keys() - types.keys():
            nodes[-1].attr[key].CopyFrom(node.attr[key])
        return name

    dtype = tf.as_dtype(node.attr["T"].type)
    batched, *_ = floats = _FLOAT_INPUTS[node.op]
    size = add("Size", node.input[batched], T=dtype, out_type=tf.int64)
    has_images = add("Cast", size, SrcT=tf.int64, DstT=tf.bool)
    switches = {position: add("Switch", node.input[position], has_images, T=dtype) for position in floats}
    usual = add_copy({batched: f"{switches[batched]}:1"})

    if node.op.startswith("MaxPool"):
        empty = add("ZerosLike", add("Switch", node.input[0], has_images, T=dtype), T=dtype)
    else:
        # oneDNN has no kernels for float64, so TensorFlow's own find the result's shape.
        wide = {position: add("Cast", switch, SrcT=dtype, DstT=tf.float64) for position, switch in switches.items()}
        empty = add("Cast", add_copy(wide, T=tf.float64), SrcT=tf.float64, DstT=dtype)

    add("Merge", usual, empty, T=dtype)
    nodes[-1].name = node.name
    nodes[-1].attr["N"].i = 2
    return nodes
