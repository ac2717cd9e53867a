"""The kernels that TensorFlow has. Its Linux build registers those of GPUs and of oneDNN even where it uses none."""

from functools import cache
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import kernels


def has_kernel(op_type: str) -> bool:
    return bool(_registered(op_type))


def has_gpu_kernels() -> bool:
    return any(kernel.device_type == "GPU" for kernel in _registered("Conv2D"))


def gpu_kernel(node: tf.NodeDef) -> Any:
    """The KernelDef that would run the node on a GPU, or None."""
    for device_type in ("GPU", "DEFAULT"):
        for kernel in _registered(node.op):
            if kernel.device_type == device_type and not kernel.label and _takes_types_of(kernel, node):
                return kernel
    return None


@cache
def _registered(op_type: str) -> list[Any]:
    return list(kernels.get_registered_kernels_for_op(op_type).kernel)


def _takes_types_of(kernel: Any, node: tf.NodeDef) -> bool:
    for constraint in kernel.constraint:
        value = node.attr[constraint.name]
        types = [value.type] if value.HasField("type") else value.list.type
        if not set(types) <= set(constraint.allowed_values.list.type):
            return False
    return True
