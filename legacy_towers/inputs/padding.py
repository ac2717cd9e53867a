"""Batching examples whose sizes vary."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import warn
from ..errors import UsageError


def is_needed(element_spec: Any, padding: Any) -> bool:
    """Unless padding is asked for, only a length may vary: images of different sizes are more likely a mistake."""
    varying = [spec.shape.as_list() for spec in tf.nest.flatten(element_spec) if _varies(spec)]
    if padding is not None:
        return bool(varying)
    return bool(varying) and all(None not in shape[1:] for shape in varying)


def padded_batches(examples: tf.data.Dataset, batch_size: int, padding: Any) -> tf.data.Dataset:
    """Unlike `Dataset.padded_batch`, it takes examples that have sparse parts too."""
    structure = examples.element_spec
    specs = tf.nest.flatten(structure)
    values = tf.nest.flatten(padding) if tf.nest.is_nested(padding) else [padding] * len(specs)
    if len(values) != len(specs):
        raise UsageError(f"padding must be one value, or one for each of an example's {len(specs)} parts.")
    for number, (spec, value) in enumerate(zip(specs, values)):
        if _varies(spec) and isinstance(value, int | float | np.number):
            _warn_unless_it_fits(value, spec.dtype, number)

    def padded(part: Any, spec: Any, value: Any) -> Any:
        if not _varies(spec):
            return part
        # One number for all parts leaves strings to their own padding, the empty string.
        is_for_this_part = value is not None and isinstance(value, str | bytes) == (spec.dtype == tf.string)
        default = tf.cast(value, spec.dtype) if is_for_this_part else None
        return tf.ensure_shape(part.to_tensor(default), [batch_size, *spec.shape.as_list()])

    def pad(*parts: Any) -> Any:
        return tf.nest.pack_sequence_as(structure, list(map(padded, tf.nest.flatten(parts), specs, values)))

    return examples.ragged_batch(batch_size, drop_remainder=True).map(tf.autograph.experimental.do_not_convert(pad))


def _warn_unless_it_fits(value: Any, dtype: tf.DType, part: int) -> None:
    if dtype.is_integer and not (dtype.min <= value <= dtype.max and value == int(value)):
        warn(f"part {part} is {dtype.name}, which cannot hold the padding {value}. Give a value for each part.")


def _varies(spec: Any) -> bool:
    return isinstance(spec, tf.TensorSpec) and spec.shape.rank is not None and not spec.shape.is_fully_defined()
