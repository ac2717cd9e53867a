"""How variables started, were averaged and were saved before TensorFlow 1.0."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import tensorflow.compat.v1 as tf

from ..._tf.before_1 import assign_moving_average
from ..versions import callers_version


def default_initializer(dtype: Any = None) -> Any:
    """What a variable got if neither it nor its scope had an initialiser. None stands for today's choice."""
    scope = tf.get_variable_scope()
    if scope.initializer is not None or callers_version() >= (1, 0):
        return scope.initializer
    return tf.uniform_unit_scaling_initializer() if tf.as_dtype(dtype or scope.dtype).is_floating else None


def get_variable(
    name: str, shape: Any = None, dtype: Any = None, initializer: Any = None, *rest: Any, **options: Any
) -> Any:
    if initializer is None:
        initializer = default_initializer(dtype)
    return tf.get_variable(name, shape, dtype, initializer, *rest, **options)


def zeros_initializer(shape: Any, dtype: Any = tf.float32, partition_info: Any = None) -> tf.Tensor:
    """This was the initialiser itself, and not its class."""
    return tf.zeros(shape, dtype)


def ones_initializer(shape: Any, dtype: Any = tf.float32, partition_info: Any = None) -> tf.Tensor:
    return tf.ones(shape, dtype)


def uniform_unit_scaling_initializer(
    factor: float = 1.0, seed: int | None = None, dtype: Any = tf.float32, full_shape: Sequence[int] | None = None
) -> Any:
    """`full_shape` is the shape of the whole that the variable is a shard of, and sets the scale."""
    if full_shape is None:
        return tf.uniform_unit_scaling_initializer(factor, seed, dtype)

    inputs = max(tf.TensorShape(full_shape)[:-1].num_elements(), 1)
    limit = factor * (3 / inputs) ** 0.5
    return tf.random_uniform_initializer(-limit, limit, seed, dtype)


def orthogonal_initializer(gain: float = 1.0, dtype: Any = tf.float32, seed: int | None = None) -> Any:
    return tf.orthogonal_initializer(gain, seed, dtype)


class DebiasedAverage(tf.train.ExponentialMovingAverage):
    """0.12 alone corrected every average of a tensor for starting at zero."""

    def __init__(self, decay: Any, num_updates: Any = None, name: str = "ExponentialMovingAverage") -> None:
        super().__init__(decay, num_updates, zero_debias=True, name=name)

    def apply(self, var_list: Any = None) -> tf.Operation:
        with _counting_from_one():
            return super().apply(var_list)


def assign_debiased_average(*arguments: Any, **options: Any) -> tf.Tensor:
    with _counting_from_one():
        return assign_moving_average(*arguments, **options)


def _counting_from_one() -> AbstractContextManager[Any]:
    """The correction's step counter started at 1 in 0.12, and at 0 since."""

    def get(getter: Callable[..., Any], name: str, **options: Any) -> Any:
        if name.rpartition("/")[2].startswith("local_step"):
            options["initializer"] = tf.ones_initializer()
        return getter(name, **options)

    return tf.variable_scope(tf.get_variable_scope(), custom_getter=get, auxiliary_name_scope=False)


def assign_plain_average(variable: Any, value: Any, decay: Any, name: str | None = None) -> tf.Tensor:
    """0.11 had no correction."""
    return assign_moving_average(variable, value, decay, zero_debias=False, name=name)


class OneFileSaver(tf.train.Saver):
    """Until 0.11 a checkpoint was one file, and scripts test that it exists before they resume."""

    def __init__(self, *arguments: Any, write_version: int = tf.train.SaverDef.V1, **options: Any) -> None:
        super().__init__(*arguments, write_version=write_version, **options)
