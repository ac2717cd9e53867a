"""Functions of `tf.compat.v1` whose arguments are no longer the ones that TensorFlow 1 took."""

from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import warn
from ..errors import Failure
from .missing import located
from .versions import pass_version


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
        if any(argument is not None for argument in arguments) or "targets" in options:
            message = f"call {function.__name__} with named arguments: labels=..., logits=.... {pass_version('0.12')}"
            raise Failure(located(message))
        return function(*arguments[1:], **options)

    return call


def _reordered(function: Callable[..., Any], is_older: Callable[..., bool], *lost_keywords: str) -> Callable[..., Any]:
    """Its arguments changed in 1.0. The error keeps its type, because some code tries one order and then the other."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (TypeError, ValueError) as error:
            if options.keys() & lost_keywords or is_older(*arguments):
                error.args = (f"{error}\nThese are the arguments that it took before 1.0. {pass_version('0.12')}",)
            raise

    return call


@wraps(tf.split)
def _split(*arguments: Any, **options: Any) -> Any:
    """TensorFlow may not notice until the op runs."""
    if _starts_with_axis(*arguments):
        raise ValueError("split cannot split a scalar.")
    return tf.split(*arguments, **options)


def _starts_with_axis(first: Any = None, *_: Any) -> bool:
    return isinstance(first, Integral)


@wraps(tf.reverse)
def reverse(tensor: Any, *arguments: Any, **options: Any) -> tf.Tensor:
    """Before 1.0 it took one boolean for each axis. 1.15 reads those as the axes 0 and 1."""
    if any(isinstance(axis, bool) for axis in tf.nest.flatten([arguments, options])):
        warn(located(f"tf.reverse has taken axes, and not booleans, since 1.0. {pass_version('0.12')}"))
    return tf.reverse(tensor, *arguments, **options)


@wraps(tf.nn.conv2d_transpose)
def conv2d_transpose(*arguments: Any, **options: Any) -> tf.Tensor:
    """The result's batch size was known from `output_shape`. Today's takes it from the input, where it may be open."""
    result = tf.nn.conv2d_transpose(*arguments, **options)
    if result.shape.as_list()[0] is None:
        sizes = tf.get_static_value(result.op.inputs[0], partial=True)
        if sizes is not None and sizes[0] is not None and sizes[0] >= 0:
            result.set_shape([int(sizes[0]), None, None, None])
    return result


def _has_labels_second(first: Any = None, second: Any = None, *_: Any) -> bool:
    return isinstance(second, tf.SparseTensor)


def _has_inputs_third(*arguments: Any) -> bool:
    return len(arguments) > 3 and tf.is_tensor(arguments[2]) and arguments[2].dtype.is_floating


class name_scope(tf.name_scope):
    """Early versions never read `default_name` beside a name, so code passed its tensors there by mistake."""

    def __init__(self, name: str | None, default_name: Any = None, values: Any = None) -> None:
        super().__init__(name, default_name if name is None else None, values)


concat = _reordered(tf.concat, _starts_with_axis, "concat_dim")
split = _reordered(_split, _starts_with_axis, "split_dim", "num_split")
ctc_loss = _reordered(tf.nn.ctc_loss, _has_labels_second)
nce_loss = _reordered(tf.nn.nce_loss, _has_inputs_third)
sampled_softmax_loss = _reordered(tf.nn.sampled_softmax_loss, _has_inputs_third)

matmul = _name_at(8, tf.matmul)
scatter_nd = _name_at(3, tf.scatter_nd)
top_k = _name_at(3, tf.nn.top_k)

softmax_cross_entropy_with_logits = _by_keyword(tf.nn.softmax_cross_entropy_with_logits)
sparse_softmax_cross_entropy_with_logits = _by_keyword(tf.nn.sparse_softmax_cross_entropy_with_logits)
sigmoid_cross_entropy_with_logits = _by_keyword(tf.nn.sigmoid_cross_entropy_with_logits)
