"""From a Dataset to one batch for each tower."""

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from ..errors import Failure
from .order import Share

SPLIT_OP = "split_among_towers"


class PerTower(NamedTuple):
    """A Dataset's element that is split already, since each tower's batch is padded to its own length."""

    batches: tuple[Any, ...]


class TowerInputs:
    """Fetches once per step and splits: a `get_next` for each tower would not be repeatable.

    Attributes:
        batches: One for each of this process's towers.
        initializer: Starts the reading.
        destroy: Ends it. Reader threads that outlived the interpreter would abort it.
    """

    def __init__(self, inputs: Any, share: Share) -> None:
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


def _split_all(batch: Any, towers: int) -> list[Any]:
    parts = [_split(tensor, towers) for tensor in tf.nest.flatten(batch)]
    return [tf.nest.pack_sequence_as(batch, list(tensors)) for tensors in zip(*parts)]


def _split(batch: tf.Tensor | tf.SparseTensor, towers: int) -> list[Any]:
    shape = batch.shape
    if shape.rank == 0:
        raise Failure("inputs must yield batches, not single values. End the Dataset with .batch(...).")
    if isinstance(batch, tf.SparseTensor):
        return tf.sparse.split(sp_input=batch, num_split=towers, axis=0)
    size = shape.as_list()[0] if shape.rank else None
    if size and size % towers:
        raise Failure(f"inputs gave a batch of {size}, which {towers} towers cannot share evenly.")
    return tf.split(batch, towers, name=SPLIT_OP)
