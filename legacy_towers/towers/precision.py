"""Sixteen-bit arithmetic on float32 weights."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from ..checkpoints.read import OWN_SCOPE

_FIRST_SCALE, _STEPS_BEFORE_DOUBLING = 2.0**15, 2000


def float32_storage(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
    """A custom getter: a variable asked for in 16 bits is kept in 32, and cast where it is read."""
    asked = kwargs.get("dtype")
    if asked not in (tf.float16, tf.bfloat16):
        return getter(name, *args, **kwargs)
    return tf.cast(getter(name, *args, **kwargs | {"dtype": tf.float32}), asked)


class LossScale:
    """Multiplies the loss so that small float16 gradients do not vanish. It is saved with the run."""

    def __init__(self) -> None:
        self._scale = tf.get_variable(OWN_SCOPE + "loss_scale", initializer=_FIRST_SCALE, trainable=False)
        self._good_steps = tf.get_variable(OWN_SCOPE + "good_steps", initializer=0.0, trainable=False)
        self.value = self._scale.read_value()

    def update(self, finite: tf.Tensor) -> tf.Operation:
        """Halves the scale after an overflow, and doubles it after a long stretch without one."""
        good_steps = tf.where(finite, self._good_steps + 1, 0.0)
        grow = good_steps >= _STEPS_BEFORE_DOUBLING
        factor = tf.where(finite, tf.where(grow, 2.0, 1.0), 0.5)
        return tf.group(
            self._scale.assign(tf.maximum(self.value * factor, 1.0)),
            self._good_steps.assign(tf.where(grow, 0.0, good_steps)),
        )
