"""tf.data pipelines that read each step's examples by position, so that a resumed run is exact."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import listing, note, sentence, warn
from ..errors import Failure, UsageError
from ..towers.random_ops import RandomOps
from .examples import Arrays, Example, Examples, Indexable, Items, UnusableExample, stack
from .order import Order, Share
from .python_parse import Parse, ParsedInPython, is_plain_python
from .towers import PerTower, needs_padding, padded_batches
from .values import Nest, joined_for_tensorflow, tensor_type

Inputs = Callable[[Share], tf.data.Dataset]

_SUBSTITUTES_TRIED = 1000
_FOR_EVER = np.iinfo(np.int64).max
_OPEN = "[failure]"
_CLOSE = "[/failure]"


def example_inputs(
    examples: Indexable,
    *,
    batch_size: int,
    parse: Parse | None = None,
    python: bool | None = None,
    padding: Nest = None,
    shuffle_block: int = 1,
    readers: int = 2,
) -> Inputs:
    """Inputs from any sequence, read by position.

    Args:
        examples: Has `len` and `[index]`. An example is a number, a string, an array, or tuples and dicts of them.
        batch_size: Examples per tower.
        parse: `parse(example, seed)` turns one example into what the towers get: with TensorFlow ops, inside
            tf.data; or in plain Python, and then the seed is an int.
        python: True calls `parse` in Python, and False traces it. By default it is traced if it can be, and the
            result is checked against Python's.
        padding: What to pad each tower's batch with: a value, or one for each part of an example.
            By default examples may differ only in length, and are padded with zeros.
        shuffle_block: Shuffle runs of this many neighbours, for disks that seek slowly.
        readers: How many threads read at once.
    """
    if isinstance(examples, str | dict) or not hasattr(examples, "__len__") or not hasattr(examples, "__getitem__"):
        raise UsageError(
            f"examples must be a sequence, with len() and [index], not a {type(examples).__name__}. "
            "For a generator, use generator_inputs."
        )
    if parse and (is_plain_python(parse, examples) if python is None else python):
        examples = ParsedInPython(examples, parse, padded=padding is not None)
        parse = None
    elif not isinstance(examples, Examples):
        examples = Items(examples, padded=padding is not None, parsed=parse is not None)
    return StepInputs(examples, batch_size, parse=parse, padding=padding, block=shuffle_block, readers=readers)


def array_inputs(*arrays: np.ndarray, batch_size: int) -> Inputs:
    """Inputs from arrays of one length. Each tower gets a tuple with `batch_size` rows of each."""
    return StepInputs(Arrays(arrays), batch_size)


class StepInputs:
    """The `inputs` function behind `example_inputs`, whose arguments it takes."""

    def __init__(
        self,
        examples: Examples,
        batch_size: int,
        *,
        parse: Parse | None = None,
        padding: Nest = None,
        block: int = 1,
        readers: int = 2,
    ) -> None:
        for name, value in {"batch_size": batch_size, "shuffle_block": block, "readers": readers}.items():
            if not isinstance(value, int | np.integer) or value < 1:
                raise UsageError(f"{name} must be a whole number of at least 1, not {value}.")
        self.examples = examples
        self.batch_size = int(batch_size)  # positions would overflow a NumPy int32
        self._parse = parse
        self._padding = padding
        self._block = block
        self._readers = readers
        sample = examples.sample()
        self._types = [tensor_type(np.asarray(part).dtype) for part in sample]
        self._shapes = examples._static_shapes(sample)
        self._read_in_bulk = examples._bulk_reader()
        self._named: set[int] = set()

    def __call__(self, share: Share) -> tf.data.Dataset:
        taken = share.total_towers * self.batch_size
        if len(self.examples) < taken:
            note(
                f"{self.examples.name} has {len(self.examples)} examples and a step takes {taken}: "
                "a step wraps round and repeats examples"
            )
        order = self._order(share)
        size = share.local_towers * self.batch_size
        if not self._parse and not self._reads_singly:
            return self._chunks(share, order).map(lambda _positions, batch: batch).prefetch(1)

        examples = self._parsed(share, order)
        if not needs_padding(examples.element_spec, self._padding):
            return examples.batch(size, drop_remainder=True).prefetch(1)

        # Each tower pads its own batch, so that it is the same whichever towers share its machine.
        towers = []
        for index in range(share.first_tower, share.first_tower + share.local_towers):
            own = self._parsed(replace(share, first_tower=index, local_towers=1), order)
            towers.append(padded_batches(own, self.batch_size, self._padding))
        if self._padding is None:
            note("examples that differ in length are padded with zeros, to the longest in each tower's batch")
        return tf.data.Dataset.zip(PerTower(tuple(towers))).prefetch(1)

    def taken_by(self, share: Share, step: int, tower: int) -> list[int]:
        """The numbers of the examples that a tower was due at a step."""
        alone = replace(share, first_tower=tower, local_towers=1)
        return self._order(share)[alone.positions(step, self.batch_size)].tolist()

    @property
    def _reads_singly(self) -> bool:
        """Examples of varying shapes do not stack, and `unbatch` crashes TensorFlow 2.15 on an empty part."""
        return any(None in shape or 0 in shape for shape in self._shapes)

    def _order(self, share: Share) -> Order:
        return Order(len(self.examples), seed=share.seed, shuffle=share.shuffle, block=self._block)

    def _chunks(self, share: Share, order: Order) -> tf.data.Dataset:
        """Positions with their stacked examples: a whole step's at a time, unless they are read singly."""
        per_step = share.local_towers * self.batch_size
        size = 1 if self._reads_singly else per_step
        chunks_per_step = per_step // size

        def read(number: np.ndarray) -> Example:
            step, place = divmod(int(number), chunks_per_step)
            first = share._first_position(step, self.batch_size) + place
            positions = np.arange(first, first + size)
            with inside_tf_data():
                return positions, *self._read_all(order, positions)

        def chunk(number: tf.Tensor) -> tuple[tf.Tensor, Nest]:
            positions, *parts = tf.numpy_function(read, [number], [tf.int64, *self._types])
            shaped = [tf.ensure_shape(part, [size, *shape]) for part, shape in zip(parts, self._shapes)]
            return tf.ensure_shape(positions, [size]), self.examples._pack_parts(shaped)

        numbers = tf.data.Dataset.range(share.first_step * chunks_per_step, _FOR_EVER)
        plain_chunk = tf.autograph.experimental.do_not_convert(chunk)
        return numbers.map(plain_chunk, num_parallel_calls=self._readers, deterministic=True)

    def _parsed(self, share: Share, order: Order) -> tf.data.Dataset:
        parse = self._parse or (lambda example, _seed: example)

        def parse_one(position: tf.Tensor, example: Nest) -> Nest:
            # An example's draws follow its position, so they are the same on any machine and after a resume.
            tf.get_default_graph().seed = None
            random_ops = RandomOps((share.seed, "inputs"), position)
            with random_ops.made_stateless():
                return parse(example, random_ops.seed())

        chunks = self._chunks(share, order)
        examples = chunks.map(_only_row) if self._reads_singly else chunks.unbatch()
        return examples.map(parse_one, num_parallel_calls=self._readers, deterministic=True)

    def _read_all(self, order: Order, positions: np.ndarray) -> Example:
        indices = order[positions]
        pieces = self._read_in_bulk(indices) if self._read_in_bulk else []
        read_in_bulk = sum(len(piece.places) for piece in pieces)
        if read_in_bulk == len(indices):
            columns = zip(*(piece.parts for piece in pieces))
            return tuple(map(joined_for_tensorflow, columns))

        rows: dict[int, Example] = {}
        for piece in pieces:
            rows.update(zip(piece.places, zip(*piece.parts)))

        # The rest are read one at a time, which names those that are bad.
        for place, (position, index) in enumerate(zip(positions.tolist(), indices.tolist())):
            if place not in rows:
                rows[place] = self._read(order, position, index)
        batch = stack([rows[place] for place in range(len(indices))])
        self._check_types(batch, indices)
        return batch

    def _check_types(self, batch: Example, indices: np.ndarray) -> None:
        """The types of a user's `Examples` are judged from a single one."""
        for number, (part, expected) in enumerate(zip(batch, self._types)):
            found = tensor_type(part.dtype)
            if found != expected:
                raise Failure(
                    f"{self.examples.name}: part {number} is {found.name} among examples {listing(indices)}, "
                    f"but {expected.name} in the first. Give them all one type, with astype."
                )

    def _read(self, order: Order, position: int, index: int) -> Example:
        seed = partial(order.seed_at, position)
        example = self._try(index, seed)
        if example:
            return example
        for substitute in order.substitutes(position, _SUBSTITUTES_TRIED):
            example = self._try(int(substitute), seed)
            if example:
                return example
        raise Failure(f"{_SUBSTITUTES_TRIED} examples in a row of {self.examples.name} could not be used.")

    def _try(self, index: int, seed: Callable[[], int]) -> Example | None:
        try:
            return self.examples._read_for_training(index, seed)
        except UnusableExample as fault:
            if index not in self._named:
                self._named.add(index)
                warn(f"{sentence(fault)} Another example takes its place.")
            return None


@tf.autograph.experimental.do_not_convert
def _only_row(*chunk: Nest) -> Nest:
    return tf.nest.map_structure(lambda part: tf.squeeze(part, 0), chunk)


@contextmanager
def inside_tf_data() -> Iterator[None]:
    """Carries a reader's error through tf.data, which keeps only the text of a Python exception."""
    try:
        yield
    except Exception as error:
        text = _described(error).encode(errors="backslashreplace").decode()
        raise RuntimeError(f"{_OPEN}{text}{_CLOSE}") from None


def _described(error: Exception) -> str:
    if isinstance(error, Failure):
        return str(error)
    # The user's own reader failed. The line to show is its last one, not a library's.
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return f"the inputs failed: {type(error).__name__}: {error} ({theirs[-1].filename}, line {theirs[-1].lineno})."


def failure_inside(error: tf.errors.OpError) -> Failure | None:
    """The Failure that a reader raised inside tf.data, if that is what this error reports."""
    found = re.search(f"{re.escape(_OPEN)}(.*?){re.escape(_CLOSE)}", error.message, re.DOTALL)
    return Failure(found[1]) if found else None
