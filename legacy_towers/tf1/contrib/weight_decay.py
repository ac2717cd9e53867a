"""Keeps a race out of `contrib.opt`'s AdamW and its relatives."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import tensorflow.compat.v1 as tf


def decay_after_the_gradient(optimizers: ModuleType) -> None:
    """In 1.15 the decay waited for nothing, so the forward pass might or might not read a variable already shrunk."""
    extension = optimizers.DecoupledWeightDecayExtension
    for name in ("_apply_dense", "_apply_sparse", "_resource_apply_dense", "_resource_apply_sparse"):
        setattr(extension, name, _waiting(getattr(extension, name)))


def _waiting(apply: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(apply)
    def wait_and_apply(optimizer: Any, gradient: Any, *arguments: Any) -> Any:
        with tf.control_dependencies([gradient]):
            return apply(optimizer, gradient, *arguments)

    return wait_and_apply
