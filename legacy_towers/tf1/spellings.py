"""Functions of `tf.compat.v1` whose arguments are no longer the ones that TensorFlow 1 took."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import tensorflow.compat.v1 as tf

from ..errors import Failure
from .missing import located

# Old code chooses between spellings by this.
VERSION = "1.15.5"


def _name_at(position: int, function: Callable[..., Any]) -> Callable[..., Any]:
    """A new argument has taken the position that `name` had."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == position + 1:
            return function(*arguments[:position], name=arguments[position], **options)
        return function(*arguments, **options)

    return call


def _by_keyword(function: Callable[..., Any]) -> Callable[..., Any]:
    """Before 1.0 the logits came first. TensorFlow 1 refused such a call; today's would swap them with the labels."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if any(argument is not None for argument in arguments):
            raise Failure(located(f"call {function.__name__} with named arguments: labels=..., logits=..."))
        return function(*arguments[1:], **options)

    return call


matmul = _name_at(8, tf.matmul)
scatter_nd = _name_at(3, tf.scatter_nd)
top_k = _name_at(3, tf.nn.top_k)

softmax_cross_entropy_with_logits = _by_keyword(tf.nn.softmax_cross_entropy_with_logits)
sparse_softmax_cross_entropy_with_logits = _by_keyword(tf.nn.sparse_softmax_cross_entropy_with_logits)
sigmoid_cross_entropy_with_logits = _by_keyword(tf.nn.sigmoid_cross_entropy_with_logits)
