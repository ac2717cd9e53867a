"""Exponential moving averages (EMA) of the weights, under TensorFlow 1's names."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..errors import Failure, UsageError
from .dependencies import only_if
from .variables import by_name

_SUFFIX = "/ExponentialMovingAverage"

T = TypeVar("T")


@dataclass(frozen=True)
class Ema:
    """Which moving averages to keep, as `tf.train.ExponentialMovingAverage` kept them.

    Attributes:
        decay: The share of an average that each step keeps.
        warm_up: Limit the decay at step n, from 1, to (1 + n) / (10 + n), as `num_updates=global_step` did.
        variables: Returns the variables to average. It is called once the towers are built.
    """

    decay: float
    warm_up: bool = True
    variables: Callable[[], Iterable[tf.Variable]] = tf.trainable_variables

    def __post_init__(self) -> None:
        if not 0 <= self.decay <= 1:
            raise UsageError(f"ema_decay must be from 0 to 1, not {self.decay}.")
        if not callable(self.variables):
            raise UsageError("Ema's `variables` must be a function, such as tf.trainable_variables.")


class MovingAverages:
    """The averages of one graph, which live beside their variables."""

    def __init__(self, ema: Ema) -> None:
        self._ema = ema
        self._pairs = []
        for name, variable in by_name(ema.variables()).items():
            with tf.colocate_with(variable):
                zeros = tf.zeros_initializer()
                average = tf.get_variable(name + _SUFFIX, variable.shape, variable.dtype, zeros, trainable=False)
            graphs.partition_like(average, variable, _SUFFIX)
            self._pairs.append((average, variable))

    @property
    def names(self) -> set[str]:
        return {average.op.name for average, _ in self._pairs}

    def start_from_weights(self, names: Container[str]) -> list[tf.Operation]:
        """The ops that set those averages to their variables' values."""
        pairs = [(average, variable) for average, variable in self._pairs if average.op.name in names]
        return [average.assign(variable, read_value=False) for average, variable in pairs]

    def update(self, condition: tf.Tensor, steps_done: tf.Tensor) -> tf.Tensor:
        """Moves the averages towards the variables if the condition holds, and returns a tensor that waits for that."""
        return only_if(condition, lambda: self._moves(steps_done))

    def _moves(self, steps_done: tf.Tensor) -> list[tf.Operation]:
        decay = tf.constant(float(self._ema.decay))
        if self._ema.warm_up:
            count = tf.cast(steps_done, tf.float32)
            decay = tf.minimum(decay, (1 + count) / (10 + count))
        rate = 1 - decay

        # The optimizer's op makes the multiplication and the subtraction in one pass.
        moves = []
        for average, variable in self._pairs:
            with tf.colocate_with(variable):
                gap = average - variable.read_value()
                alpha = tf.cast(rate, variable.dtype)
                moves.append(tf.raw_ops.ResourceApplyGradientDescent(var=average.handle, alpha=alpha, delta=gap))
        return moves


def is_average(name: str) -> bool:
    return name.endswith(_SUFFIX)


def averaged_weights(tensors: Mapping[str, T], path: object) -> dict[str, T]:
    """A checkpoint's tensors, with each weight that has an average replaced by it."""
    averages = {name: tensors[name + _SUFFIX] for name in tensors if name + _SUFFIX in tensors}
    if not averages:
        raise Failure(f"{path} holds no moving averages (EMA) of its weights. Leave out --ema.")
    return {**tensors, **averages}
