"""Defaults and argument names of the layers and losses that have changed since."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim as slim
from tf_slim.ops.arg_scope import arg_scope_func_key

from ..views import fetch, original


@wraps(slim.batch_norm)
def batch_norm(*arguments: Any, **options: Any) -> tf.Tensor:
    """Batch norm is fused by default since 1.4. The fused op keeps the unbiased variance in its moving average."""
    if "fused" not in slim.current_arg_scope().get(arg_scope_func_key(slim.batch_norm), {}):
        options.setdefault("fused", False)
    return slim.batch_norm(*arguments, **options)


def batch_normalization(*arguments: Any, fused: bool | None = False, **options: Any) -> tf.Tensor:
    layers = fetch(original("tensorflow._api.v1.layers"))
    return layers.batch_normalization(*arguments, fused=fused, **options)


_RENAMED = {"weight": "weights", "targets": "labels", "target": "labels"}


def _with_older_keywords(loss: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    @wraps(loss)
    def call(*arguments: Any, **options: Any) -> tf.Tensor:
        return loss(*arguments, **{_RENAMED.get(name, name): value for name, value in options.items()})

    return call


absolute_difference = _with_older_keywords(slim.losses.absolute_difference)
compute_weighted_loss = _with_older_keywords(slim.losses.compute_weighted_loss)
cosine_distance = _with_older_keywords(slim.losses.cosine_distance)
hinge_loss = _with_older_keywords(slim.losses.hinge_loss)
log_loss = _with_older_keywords(slim.losses.log_loss)
mean_pairwise_squared_error = _with_older_keywords(slim.losses.mean_pairwise_squared_error)
mean_squared_error = _with_older_keywords(slim.losses.mean_squared_error)
sigmoid_cross_entropy = _with_older_keywords(slim.losses.sigmoid_cross_entropy)
softmax_cross_entropy = _with_older_keywords(slim.losses.softmax_cross_entropy)
sparse_softmax_cross_entropy = _with_older_keywords(slim.losses.sparse_softmax_cross_entropy)
