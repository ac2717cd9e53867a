"""Ops with the arguments that they took before TensorFlow 1.0."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


def concat(concat_dim: Any, values: Any, name: str = "concat") -> tf.Tensor:
    return tf.concat(values, concat_dim, name)


def split(split_dim: Any, num_split: int, value: Any, name: str = "split") -> list[tf.Tensor]:
    return tf.split(value, int(num_split), split_dim, name=name)


def split_v(value: Any, size_splits: Any, split_dim: Any = 0, num: Any = None, name: str = "split_v") -> Any:
    return tf.split(value, size_splits, split_dim, num, name)


def sparse_split(split_dim: int, num_split: int, sp_input: tf.SparseTensor, name: str | None = None) -> Any:
    return tf.sparse_split(sp_input=sp_input, num_split=num_split, axis=split_dim, name=name)


def reverse(tensor: Any, dims: Any, name: str | None = None) -> tf.Tensor:
    """`dims` has one boolean for each axis."""
    dims = tf.convert_to_tensor(dims, tf.bool)
    return tf.raw_ops.Reverse(tensor=tensor, dims=dims, name=name)


def batch_matmul(x: Any, y: Any, adj_x: Any = False, adj_y: Any = False, name: str | None = None) -> tf.Tensor:
    return tf.matmul(x, y, adjoint_a=bool(adj_x), adjoint_b=bool(adj_y), name=name)


def _truncating(divide: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """The quotient of two integers was rounded towards zero."""

    def call(x: Any, y: Any, name: str | None = None) -> tf.Tensor:
        x = tf.convert_to_tensor(x, dtype_hint=y.dtype.base_dtype if tf.is_tensor(y) else None)
        return tf.truncatediv(x, y, name) if x.dtype.is_integer else divide(x, y, name)

    return call


div = _truncating(tf.div)
floordiv = _truncating(tf.floordiv)


def select(condition: Any, t: Any, e: Any, name: str | None = None) -> tf.Tensor:
    return tf.where(condition, t, e, name)


def softmax_cross_entropy_with_logits(logits: Any, labels: Any, dim: int = -1, name: str | None = None) -> tf.Tensor:
    return tf.nn.softmax_cross_entropy_with_logits(labels=labels, logits=logits, dim=dim, name=name)


def sparse_softmax_cross_entropy_with_logits(logits: Any, labels: Any, name: str | None = None) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name=name)


def sigmoid_cross_entropy_with_logits(logits: Any, targets: Any, name: str | None = None) -> tf.Tensor:
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits, name=name)


def weighted_cross_entropy_with_logits(logits: Any, targets: Any, pos_weight: Any, name: Any = None) -> tf.Tensor:
    return tf.nn.weighted_cross_entropy_with_logits(targets, logits, pos_weight, name)


def log_poisson_loss(log_input: Any, targets: Any, *arguments: Any, **options: Any) -> tf.Tensor:
    return tf.nn.log_poisson_loss(targets, log_input, *arguments, **options)


def ctc_loss(inputs: Any, labels: Any, sequence_length: Any, *arguments: Any, **options: Any) -> tf.Tensor:
    options.update(zip(("preprocess_collapse_repeated", "ctc_merge_repeated", "time_major"), arguments))
    return tf.nn.ctc_loss(labels, inputs, sequence_length, **options)


def _inputs_first(loss: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    def call(weights: Any, biases: Any, inputs: Any, labels: Any, *arguments: Any, **options: Any) -> tf.Tensor:
        return loss(weights, biases, labels, inputs, *arguments, **options)

    return call


sampled_softmax_loss = _inputs_first(tf.nn.sampled_softmax_loss)
nce_loss = _inputs_first(tf.nn.nce_loss)


def resize_images(images: Any, *arguments: Any, **options: Any) -> tf.Tensor:
    """Until 0.10 the height and the width were two arguments. A size is never a scalar, so both forms can work."""
    if "new_width" in options:
        height = options.pop("new_height") if "new_height" in options else arguments[0]
        arguments = ([height, options.pop("new_width")],)
    elif len(arguments) >= 2 and tf.convert_to_tensor(arguments[0]).shape.rank == 0:
        arguments = (list(arguments[:2]), *arguments[2:])
    return tf.image.resize_images(images, *arguments, **options)
