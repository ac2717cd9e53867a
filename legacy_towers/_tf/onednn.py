"""Whether oneDNN is on, and running nodes on its kernels, by their private names, where it is off.

With oneDNN on, TensorFlow does that by itself, but it cannot be turned on after the import.
"""

import tensorflow.compat.v1 as tf
from tensorflow.python.util import _pywrap_util_port

from .op_registry import has_kernel
from .rewritten_sessions import Nodes, Rewrite

_NAMES = {
    "BatchMatMulV2": "_MklBatchMatMulV2",
    "MatMul": "_MklMatMul",
    "Transpose": "_MklTranspose",
    "FusedBatchNormV3": "_MklNativeFusedBatchNormV3",
    "FusedBatchNormGradV3": "_MklNativeFusedBatchNormGradV3",
    "MaxPoolGrad": "_MklNativeMaxPoolGrad",
}
_ATTRIBUTES_FOR_XLA = ("grad_a", "grad_b", "grad_x", "grad_y")

# The ops of a user's own layers that gain. Convolutions are left out: oneDNN's can be very slow on one image.
_LAYER_TYPES = ("FusedBatchNormV3", "FusedBatchNormGradV3", "MaxPoolGrad")


def is_enabled() -> bool:
    return _pywrap_util_port.IsMklEnabled()


def is_built_in() -> bool:
    return all(map(has_kernel, _NAMES.values()))


def on_its_kernels(rewrite: Rewrite) -> Rewrite:
    """Also puts the nodes that `rewrite` builds, and some layers, on oneDNN's kernels where it has any."""

    def rewrite_for_onednn(nodes: Nodes) -> Nodes:
        layers = {op: nodes[op] for op in nodes if op.type in _LAYER_TYPES}
        return {op: _on_onednn(op, group) for op, group in (layers | rewrite(nodes)).items()}

    return rewrite_for_onednn


def _on_onednn(op: tf.Operation, nodes: list[tf.NodeDef]) -> list[tf.NodeDef]:
    may_be_empty = not op.outputs[0].shape.num_elements()
    return [new for node in nodes for new in (_replaced(node) if _suits(node, may_be_empty) else [node])]


def _replaced(node: tf.NodeDef) -> list[tf.NodeDef]:
    renamed = _renamed(node, _NAMES[node.op])
    if node.op != "MaxPoolGrad":
        return [renamed]

    # oneDNN's gradient reads where each maximum lay, which only its own pooling notes.
    renamed.attr["workspace_enabled"].b = True
    pooling = _renamed(renamed, "_MklNativeMaxPool")
    pooling.name += "/cpu_kernel/maxima"
    del pooling.input[1:3]
    renamed.input.insert(3, f"{pooling.name}:1")
    return [pooling, renamed]


def _suits(node: tf.NodeDef, may_be_empty: bool) -> bool:
    if node.op not in _NAMES or node.attr["T"].type != tf.float32.as_datatype_enum:
        return False
    if node.op not in _LAYER_TYPES:
        return True
    if node.attr["data_format"].s != b"NHWC":
        return False
    if node.op != "MaxPoolGrad":
        return node.attr["is_training"].b
    if may_be_empty:
        return False  # oneDNN's gradient of no images aborts the process
    over_batch_and_channels = [node.attr[name].list.i[axis] for name in ("ksize", "strides") for axis in (0, 3)]
    return max(over_batch_and_channels) == 1 and node.attr["padding"].s != b"EXPLICIT"


def _renamed(node: tf.NodeDef, op_type: str) -> tf.NodeDef:
    attributes = {name: value for name, value in node.attr.items() if name not in _ATTRIBUTES_FOR_XLA}
    attributes["_kernel"] = tf.AttrValue(s=b"MklNameChangeOp")
    return tf.NodeDef(name=node.name, op=op_type, input=node.input, device=node.device, attr=attributes)
