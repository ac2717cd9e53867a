"""`tf.contrib.nccl` from ordinary ops, so that it runs on any devices. TensorFlow copies between them."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["all_max", "all_min", "all_prod", "all_sum", "broadcast", "reduce_sum"]


def _combine(operation: Callable[[Any, Any], Any], tensors: Sequence[Any]) -> Any:
    if not tensors:
        raise ValueError("an all-reduce needs at least one tensor.")
    with tf.device(tensors[0].device):
        return reduce(operation, tensors)


def _all_reduce(operation: Callable[[Any, Any], Any], tensors: Sequence[Any]) -> list[Any]:
    """One copy of the result on each tensor's device."""
    result = _combine(operation, tensors)
    copies = []
    for tensor in tensors:
        with tf.device(tensor.device):
            copies.append(tf.identity(result))
    return copies


def all_sum(tensors: Sequence[Any]) -> list[Any]:
    return _all_reduce(tf.add, tensors)


def all_prod(tensors: Sequence[Any]) -> list[Any]:
    return _all_reduce(tf.multiply, tensors)


def all_min(tensors: Sequence[Any]) -> list[Any]:
    return _all_reduce(tf.minimum, tensors)


def all_max(tensors: Sequence[Any]) -> list[Any]:
    return _all_reduce(tf.maximum, tensors)


def reduce_sum(tensors: Sequence[Any]) -> Any:
    return _combine(tf.add, tensors)


def broadcast(tensor: Any) -> Any:
    with tf.device(tensor.device):
        return tf.identity(tensor)
