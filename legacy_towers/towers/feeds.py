"""Binding the placeholders that model code created to tensors of the step."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..errors import Failure
from ..graph.walk import ancestors


class Feeds:
    """What `feed_dict` did for one tower, as edges of the graph."""

    def __init__(self) -> None:
        self._values: dict[tf.Tensor, tf.Tensor] = {}

    def add(self, feed_dict: Mapping[Any, Any]) -> None:
        for key, value in feed_dict.items():
            self._add(key, value)

    def bind(self) -> None:
        """Makes every op that reads a fed tensor read its value. The model must be whole by now."""
        for fed, value in self._values.items():
            # The value may start from the fed tensor, as a carried state starts from the model's zero state.
            needed = ancestors([value])
            for consumer in set(fed.consumers()) - needed:
                graphs.replace_input(consumer, fed, value)

    def value_of(self, tensor: Any) -> Any:
        return self._values.get(tensor, tensor) if tf.is_symbolic_tensor(tensor) else tensor

    def _add(self, key: Any, value: Any) -> None:
        if isinstance(key, tf.SparseTensor):
            if not isinstance(value, tf.SparseTensor):
                raise Failure(f"tower.feed: {key.op.name} is sparse. Convert its value with tf.sparse.from_dense.")
            self._add((key.indices, key.values, key.dense_shape), (value.indices, value.values, value.dense_shape))
        elif isinstance(key, tuple):
            if not isinstance(value, tuple | list) or len(value) != len(key):
                raise Failure(f"tower.feed: a tuple of {len(key)} placeholders needs a tuple of as many values.")
            for part, part_value in zip(key, value):
                self._add(part, part_value)
        elif tf.is_symbolic_tensor(key):
            self._values[key] = _converted(value, key)
        else:
            raise Failure(f"tower.feed: each key must be a placeholder, not {key!r}.")


def _converted(value: Any, placeholder: tf.Tensor) -> tf.Tensor:
    """As `feed_dict` did, it casts between numeric types and refuses another shape."""
    name = placeholder.op.name
    tensor = tf.convert_to_tensor(value, dtype_hint=placeholder.dtype)
    if not tensor.shape.is_compatible_with(placeholder.shape):
        raise Failure(f"tower.feed: {name} has the shape {placeholder.shape}, and its value {tensor.shape}.")
    if (tensor.dtype == tf.string) != (placeholder.dtype == tf.string):
        raise Failure(f"tower.feed: {name} is of type {placeholder.dtype.name}, and its value {tensor.dtype.name}.")
    tensor = tf.cast(tensor, placeholder.dtype)
    return tensor if placeholder.shape.rank is None else tf.ensure_shape(tensor, placeholder.shape)
