"""tf.data pipelines that give each step its batch."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import note, warn
from ..errors import Failure, UsageError
from ..tf1 import compat
from .examples import Arrays, Example, Examples, UnusableExample, stack
from .order import Order, Share

Inputs = Callable[[Share], tf.data.Dataset]

_SUBSTITUTES_TRIED = 1000
# tf.data keeps only the text of a Python exception, so a Failure crosses it between these marks.
_OPEN, _CLOSE = "[failure]", "[/failure]"


def failure_inside(error: tf.errors.OpError) -> Failure | None:
    """The Failure that a reader raised inside tf.data, if that is what this error reports."""
    found = re.search(f"{re.escape(_OPEN)}(.*?){re.escape(_CLOSE)}", error.message, re.DOTALL)
    return Failure(found[1]) if found else None


class StepInputs:
    """An `inputs` function that reads each step's examples by position, so a resumed run is exact.

    Args:
        examples: What to read.
        batch_size: Examples a tower.
        parse: Turns one example's tensors into what the towers get.
        block: See `Order`.
        readers: How many steps are read at once.
    """

    def __init__(
        self,
        examples: Examples,
        batch_size: int,
        *,
        parse: Callable[..., Any] | None = None,
        block: int = 1,
        readers: int = 2,
    ) -> None:
        if batch_size < 1:
            raise UsageError(f"batch_size must be at least 1, not {batch_size}.")
        self.examples, self.batch_size = examples, batch_size
        self._parse, self._block, self._readers = parse, block, readers
        self._sample = examples.sample()
        self._named: set[int] = set()

    def __call__(self, share: Share) -> tf.data.Dataset:
        if len(self.examples) < (taken := share.total_towers * self.batch_size):
            note(f"{self.examples.name} has {len(self.examples)} examples and a step takes {taken}: it wraps round")
        order, size = self._order(share), share.local_towers * self.batch_size
        types = [tf.string if part.dtype.kind in "OSU" else tf.as_dtype(part.dtype) for part in self._sample]

        def read(step: np.ndarray) -> Example:
            positions = share.positions(int(step), self.batch_size)
            try:
                return stack([self._read(order, int(p), int(i)) for p, i in zip(positions, order[positions])])
            except Failure as failure:
                raise RuntimeError(f"{_OPEN}{failure}{_CLOSE}") from None

        def batch(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
            parts = tf.nest.flatten(tf.numpy_function(read, [step], types))
            return tuple(tf.ensure_shape(part, [size, *like.shape]) for part, like in zip(parts, self._sample))

        steps = tf.data.Dataset.range(share.first_step, np.iinfo(np.int64).max)
        batches = steps.map(batch, num_parallel_calls=self._readers, deterministic=True)
        if self._parse:
            batches = batches.unbatch().map(self._parse, num_parallel_calls=self._readers, deterministic=True)
            batches = batches.batch(size, drop_remainder=True)
        return batches.prefetch(1)

    def taken_by(self, share: Share, step: int, tower: int) -> list[int]:
        """The numbers of the examples that a tower was due at a step."""
        alone = replace(share, first_tower=tower, local_towers=1)
        return self._order(share)[alone.positions(step, self.batch_size)].tolist()

    def _order(self, share: Share) -> Order:
        return Order(len(self.examples), seed=share.seed, shuffle=share.shuffle, block=self._block)

    def _read(self, order: Order, position: int, index: int) -> Example:
        if example := self._try(index):
            return example
        for substitute in order.substitutes(position, _SUBSTITUTES_TRIED):
            if example := self._try(int(substitute)):
                return example
        raise Failure(f"{_SUBSTITUTES_TRIED} examples in a row of {self.examples.name} could not be used.")

    def _try(self, index: int) -> Example | None:
        try:
            return self.examples[index]
        except UnusableExample as fault:
            if index not in self._named:
                self._named.add(index)
                warn(f"{fault} Another example takes its place.")
            return None


def example_inputs(
    examples: Examples,
    *,
    batch_size: int,
    parse: Callable[..., Any] | None = None,
    shuffle_block: int = 1,
    readers: int = 2,
) -> Inputs:
    """Inputs from any sequence of examples, read by position."""
    return StepInputs(examples, batch_size, parse=parse, block=shuffle_block, readers=readers)


def array_inputs(*arrays: np.ndarray, batch_size: int) -> Inputs:
    """Inputs from arrays of one length. Each tower gets a tuple with `batch_size` rows of each."""
    return StepInputs(Arrays(arrays), batch_size)


def dataset_inputs(dataset: tf.data.Dataset) -> Inputs:
    """Inputs from a plain Dataset, each element of which is one step's batch for all towers.

    It has no positions, so a resumed run reads and drops every batch that was already used.
    """
    variant = tf.data.experimental.to_variant(dataset)
    if tf.is_symbolic_tensor(variant):
        raise UsageError("this Dataset belongs to another graph. Pass a function of `share` that builds it.")
    with compat.eager_on_cpu():
        definition = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1).numpy()

    def inputs(share: Share) -> tf.data.Dataset:
        def own_part(whole: tf.Tensor) -> tf.Tensor:
            towers = tf.split(whole, share.total_towers)
            return tf.concat(towers[share.first_tower : share.first_tower + share.local_towers], 0)

        # As a constant it would be folded, which a Dataset cannot be, and its data would swell the graph.
        fetched = tf.numpy_function(lambda: np.array(definition, object), [], tf.string)
        copy = tf.raw_ops.DatasetFromGraph(graph_def=fetched)
        steps = tf.data.experimental.from_variant(copy, dataset.element_spec).repeat().skip(share.first_step)
        if share.local_towers < share.total_towers:
            steps = steps.map(lambda *batch: tf.nest.map_structure(own_part, batch if batch[1:] else batch[0]))
        return steps.prefetch(1)

    return inputs
