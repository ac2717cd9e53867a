"""What TensorFlow knows about each type of op and its kernels, which have no public name.

Its Linux build registers the kernels of GPUs and of oneDNN even where it uses none.
"""

from functools import cache
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.kernel_def_pb2 import KernelDef
from tensorflow.core.framework.variable_pb2 import VariableDef as VariableDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel as SavedModel
from tensorflow.python.framework import kernels, op_def_registry


def op_definition(op_type: str) -> Any:
    """The OpDef, or None for a type that this TensorFlow lacks."""
    return op_def_registry.get(op_type)


def has_kernel(op_type: str) -> bool:
    return bool(_registered(op_type))


def has_gpu_kernels() -> bool:
    return any(kernel.device_type == "GPU" for kernel in _registered("Conv2D"))


def gpu_kernel(node: tf.NodeDef) -> KernelDef | None:
    """The kernel that would run the node on a GPU."""
    for device_type in ("GPU", "DEFAULT"):
        for kernel in _registered(node.op):
            if kernel.device_type == device_type and not kernel.label and _takes_types_of(kernel, node):
                return kernel
    return None


@cache
def _registered(op_type: str) -> list[KernelDef]:
    return list(kernels.get_registered_kernels_for_op(op_type).kernel)


def _takes_types_of(kernel: KernelDef, node: tf.NodeDef) -> bool:
    for constraint in kernel.constraint:
        value = node.attr[constraint.name]
        types = [value.type] if value.HasField("type") else value.list.type
        if not set(types) <= set(constraint.allowed_values.list.type):
            return False
    return True
