"""The loss of `tf.contrib.seq2seq`, and its two plain tensor functions."""

import inspect
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["hardmax", "sequence_loss", "tile_batch"]


def cross_entropy(labels: Any, logits: Any, function: Any) -> Any:
    """The loss of each example. Until TensorFlow 1.1, the owner's function got its arguments by position."""
    if function is None:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.reshape(labels, [-1]), logits=logits)
    if {"labels", "logits"} <= set(inspect.signature(function).parameters):
        return function(labels=labels, logits=logits)
    return function(labels, logits)


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """An average divides by the sum of the weights; a `sum_over` by the number of weights that are not zero."""
    averages = average_across_timesteps or average_across_batch
    if averages and (sum_over_timesteps or sum_over_batch):
        raise ValueError("sequence_loss takes either average_across_* or sum_over_*: switch the others off.")

    with tf.name_scope(name, "sequence_loss"):
        logits = tf.convert_to_tensor(logits)
        logits.shape.assert_has_rank(3)
        weights = tf.convert_to_tensor(weights, logits.dtype)
        weights.shape.assert_has_rank(2)

        flat_logits = tf.reshape(logits, [-1, tf.shape(logits)[2]])
        flat_losses = cross_entropy(tf.reshape(targets, [-1]), flat_logits, softmax_loss_function)
        losses = tf.reshape(flat_losses, tf.shape(logits)[:2]) * weights

        reduced = (average_across_batch or sum_over_batch, average_across_timesteps or sum_over_timesteps)
        axes = [axis for axis, wanted in enumerate(reduced) if wanted]
        if not axes:
            return losses
        size = tf.reduce_sum(weights, axes) if averages else tf.count_nonzero(weights, axes, dtype=losses.dtype)
        return tf.div_no_nan(tf.reduce_sum(losses, axes), size)


def tile_batch(t: Any, multiplier: int, name: str | None = None) -> Any:
    with tf.name_scope(name, "tile_batch"):
        return tf.nest.map_structure(lambda batch: tf.repeat(batch, multiplier, axis=0), t)


def hardmax(logits: Any, name: str | None = None) -> Any:
    with tf.name_scope(name, "Hardmax"):
        logits = tf.convert_to_tensor(logits)
        return tf.one_hot(tf.argmax(logits, axis=-1), tf.shape(logits)[-1], dtype=logits.dtype)
