"""From a Dataset to one batch for each tower: by splitting a step's batch, or by padding each tower's own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import warn
from ..errors import Failure, UsageError
from .order import Share
from .values import Nest

SPLIT_OP = "split_among_towers"


class PerTower(NamedTuple):
    """A Dataset's element that is split already, since each tower's batch is padded to its own length."""

    batches: tuple[Nest, ...]


class TowerInputs:
    """Fetches once per step and splits: a `get_next` for each tower would not be repeatable.

    Attributes:
        batches: One for each of this process's towers.
        initializer: Starts the reading.
        destroy: Ends it. Reader threads that outlived the interpreter would abort it.
    """

    def __init__(self, inputs: Callable[[Share], object], share: Share) -> None:
        graph = tf.get_default_graph()
        graph.seed = share.seed  # for any `shuffle` in a user's pipeline
        dataset = inputs(share)
        if not isinstance(dataset, tf.compat.v2.data.Dataset):
            raise Failure(
                f"inputs(share) must return a tf.data.Dataset, not a {type(dataset).__name__}. "
                "For a generator function, pass generator_inputs(function)."
            )
        iterator = tf.data.make_initializable_iterator(dataset)
        graph.seed = None

        self.initializer = iterator.initializer
        self.destroy = tf.raw_ops.DestroyResourceOp(resource=iterator.initializer.inputs[1])
        batch = iterator.get_next()
        self.batches = list(batch.batches) if isinstance(batch, PerTower) else _split_all(batch, share.local_towers)


def _split_all(batch: Nest, towers: int) -> list[Nest]:
    parts = [_split(tensor, towers) for tensor in tf.nest.flatten(batch)]
    return [tf.nest.pack_sequence_as(batch, list(tensors)) for tensors in zip(*parts)]


def _split(batch: tf.Tensor | tf.SparseTensor, towers: int) -> list[tf.Tensor] | list[tf.SparseTensor]:
    shape = batch.shape
    if shape.rank == 0:
        raise Failure("inputs must yield batches, not single values. End the Dataset with .batch(...).")
    if isinstance(batch, tf.SparseTensor):
        return tf.sparse.split(sp_input=batch, num_split=towers, axis=0)
    size = shape.as_list()[0] if shape.rank else None
    if size and size % towers:
        raise Failure(f"inputs gave a batch of {size}, which {towers} towers cannot share evenly.")
    return tf.split(batch, towers, name=SPLIT_OP)


def needs_padding(element_spec: Nest, padding: Nest) -> bool:
    """Unless padding is asked for, only a length may vary: images of different sizes are more likely a mistake."""
    varying = [spec.shape.as_list() for spec in tf.nest.flatten(element_spec) if _varies(spec)]
    if padding is not None:
        return bool(varying)
    return bool(varying) and all(None not in shape[1:] for shape in varying)


def padded_batches(examples: tf.data.Dataset, batch_size: int, padding: Nest) -> tf.data.Dataset:
    """Unlike `Dataset.padded_batch`, it takes examples that have sparse parts too."""
    structure = examples.element_spec
    specs = tf.nest.flatten(structure)
    values = tf.nest.flatten(padding) if tf.nest.is_nested(padding) else [padding] * len(specs)
    if len(values) != len(specs):
        raise UsageError(f"padding must be one value, or one for each of an example's {len(specs)} parts.")
    for number, (spec, value) in enumerate(zip(specs, values)):
        if _varies(spec) and isinstance(value, int | float | np.number):
            _warn_unless_it_fits(value, spec.dtype, number)

    def padded(part: tf.Tensor | tf.RaggedTensor, spec: tf.TypeSpec, value: object) -> tf.Tensor:
        if not _varies(spec):
            return part
        # One number for all parts leaves strings to their own padding, the empty string.
        is_for_this_part = value is not None and isinstance(value, str | bytes) == (spec.dtype == tf.string)
        default = tf.cast(value, spec.dtype) if is_for_this_part else None
        return tf.ensure_shape(part.to_tensor(default), [batch_size, *spec.shape.as_list()])

    def pad(*parts: Nest) -> Nest:
        return tf.nest.pack_sequence_as(structure, list(map(padded, tf.nest.flatten(parts), specs, values)))

    return examples.ragged_batch(batch_size, drop_remainder=True).map(tf.autograph.experimental.do_not_convert(pad))


def _warn_unless_it_fits(value: float | np.number, dtype: tf.DType, part: int) -> None:
    if dtype.is_integer and not (dtype.min <= value <= dtype.max and value == int(value)):
        warn(f"part {part} is {dtype.name}, which cannot hold the padding {value}. Give a value for each part.")


def _varies(spec: tf.TypeSpec) -> bool:
    return isinstance(spec, tf.TensorSpec) and spec.shape.rank is not None and not spec.shape.is_fully_defined()
