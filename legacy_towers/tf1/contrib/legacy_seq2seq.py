"""The losses and the plain decoder of `tf.contrib.legacy_seq2seq`. Each takes a list with one tensor per step."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from .seq2seq import cross_entropy

__all__ = ["rnn_decoder", "sequence_loss", "sequence_loss_by_example"]


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    with tf.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        losses = [cross_entropy(target, logit, softmax_loss_function) * weight for logit, target, weight in steps]
        total = tf.add_n(losses)
        if not average_across_timesteps:
            return total
        return total / (tf.add_n(list(weights)) + 1e-12)


def sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    with tf.name_scope(name, "sequence_loss"):
        losses = sequence_loss_by_example(logits, targets, weights, average_across_timesteps, softmax_loss_function)
        total = tf.reduce_sum(losses)
        if not average_across_batch:
            return total
        return total / tf.cast(tf.shape(targets[0])[0], total.dtype)


def rnn_decoder(
    decoder_inputs: Sequence[Any], initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> Any:
    """With a `loop_function`, each input after the first is made from the output before it."""
    state = initial_state
    outputs: list[Any] = []
    with tf.variable_scope(scope or "rnn_decoder") as variables:
        for step, inputs in enumerate(decoder_inputs):
            if step > 0:
                variables.reuse_variables()
            if step > 0 and loop_function is not None:
                with tf.variable_scope("loop_function"):
                    inputs = loop_function(outputs[-1], step)
            output, state = cell(inputs, state)
            outputs.append(output)
    return outputs, state
