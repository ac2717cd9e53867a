"""What TensorFlow's own classes did before 1.0. Each change holds only while code of that time is calling."""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training.moving_averages import assign_moving_average as assign_moving_average

from ..errors import old_code_frame
from . import patches

# Whether a frame runs old code that was written before 1.0.
IsBefore1 = Callable[[FrameType | None], bool]


def make_slots_as_then(is_before_1: IsBefore1, advice: str) -> None:
    """An optimizer's slots and moving averages were plain variables, on which a scope's `reuse` had no effect.

    Later code that fails for that reason gets the `advice`.
    """

    def replace(create: Callable[..., tf.Variable]) -> Callable[..., tf.Variable]:
        def create_slot(*arguments: Any, **options: Any) -> tf.Variable:
            if is_before_1(old_code_frame()):
                getter = partial(_plain_variable, f"{tf.get_default_graph().get_name_scope()}/")
                with tf.variable_scope(tf.get_variable_scope(), custom_getter=getter, auxiliary_name_scope=False):
                    return create(*arguments, **options)
            try:
                return create(*arguments, **options)
            except ValueError as error:
                if tf.get_variable_scope().reuse is True:
                    error.args = (f"{error}\n{advice}",)
                raise

        return create_slot

    patches.SLOT_CREATION.apply(replace)


def _plain_variable(
    scope: str, getter: Any, name: str, *, initializer: Any, shape: Any, dtype: Any, **options: Any
) -> Any:
    start = initializer(shape, dtype) if callable(initializer) else initializer
    kept = {name: options[name] for name in ("use_resource", "validate_shape")}
    return tf.Variable(start, name=scope, trainable=False, **kept)


def restore_attributes(is_before_1: IsBefore1) -> None:
    def as_tensor(static_shape: property) -> property:
        def shape(sparse: tf.SparseTensor) -> Any:
            return sparse.dense_shape if is_before_1(sys._getframe(1)) else static_shape.__get__(sparse)

        return property(shape)

    patches.SPARSE_SHAPE.apply(as_tensor)

    # These only add names, so they hold for every caller.
    patches.TENSOR_ARRAY_METHODS.add(tf.TensorArray.stack, tf.TensorArray.unstack)
    patches.SPARSE_VALUE_SHAPE.add(property(lambda value: value.dense_shape))
    patches.SPARSE_CONSTRUCTORS.apply(_accepting_shape)


def _accepting_shape(construct: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        if "shape" in options:
            options["dense_shape"] = options.pop("shape")
        return construct(*arguments, **options)

    return call


def truncate_as_then(is_before_1: IsBefore1) -> None:
    """`%`, and the division of integers, rounded towards zero. TensorFlow's own arithmetic must not change."""

    def truncating(operation: Callable[..., tf.Tensor], reflected: bool) -> patches.Replace:
        def replace(flooring: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
            def operator(tensor: tf.Tensor, other: Any, *arguments: Any, **options: Any) -> tf.Tensor:
                differs = operation is tf.truncatemod or tensor.dtype.is_integer
                if not differs or not is_before_1(sys._getframe(1)):
                    return flooring(tensor, other, *arguments, **options)
                other = tf.convert_to_tensor(other, tensor.dtype.base_dtype)
                return operation(other, tensor) if reflected else operation(tensor, other)

            return operator

        return replace

    patches.REMAINDERS.apply(truncating(tf.truncatemod, reflected=False))
    patches.REFLECTED_REMAINDERS.apply(truncating(tf.truncatemod, reflected=True))
    patches.QUOTIENTS.apply(truncating(tf.truncatediv, reflected=False))
    patches.REFLECTED_QUOTIENTS.apply(truncating(tf.truncatediv, reflected=True))


def apply_repeated_rows_as_then(is_before_1: IsBefore1) -> None:
    """A sparse gradient may hold one row several times. They were applied in turn, and are now summed first."""

    def replace(summing: Callable[..., Any]) -> Callable[..., Any]:
        def apply_sparse(optimizer: Any, gradient: Any, variable: tf.Variable, *indices: tf.Tensor) -> Any:
            if not is_before_1(old_code_frame()):
                return summing(optimizer, gradient, variable, *indices)
            if type(optimizer)._apply_sparse is tf.train.AdagradOptimizer._apply_sparse:
                return _adagrad_in_turn(
                    optimizer, tf.IndexedSlices(gradient, *indices) if indices else gradient, variable
                )
            apply = optimizer._resource_apply_sparse if indices else optimizer._apply_sparse
            return apply(gradient, variable, *indices)

        return apply_sparse

    patches.REPEATED_ROWS.apply(replace)


def _adagrad_in_turn(optimizer: Any, gradient: tf.IndexedSlices, variable: tf.Variable) -> tf.Operation:
    """Today's kernel takes the rows in parallel, so repeated ones would race."""
    order = tf.argsort(gradient.indices, stable=True)
    rows, values = tf.gather(gradient.indices, order), tf.gather(gradient.values, order)

    # The sum of each row's squares so far: a running sum, less what it was where that row began.
    squares = tf.cast(tf.square(values), tf.float64)
    before = tf.cumsum(squares, exclusive=True)
    so_far = tf.cast(before - tf.gather(before, tf.searchsorted(rows, rows)) + squares, values.dtype)

    accumulator = optimizer.get_slot(variable, "accumulator")
    rate = tf.cast(optimizer._learning_rate_tensor, values.dtype)
    steps = rate * values * tf.rsqrt(tf.gather(accumulator, rows) + so_far)
    with tf.control_dependencies([steps]):
        return tf.group(tf.scatter_sub(variable, rows, steps), tf.scatter_add(accumulator, rows, tf.square(values)))
