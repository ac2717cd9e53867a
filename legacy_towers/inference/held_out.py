"""An `Inference`'s held-out data as numbered examples, whichever form it was given in. None is read into memory."""

import hashlib
import inspect
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import compat
from ..console import note, progress, warn
from ..errors import Failure, UsageError, cause_of
from ..inputs import examples as sources
from ..inputs.batches import Parse, StepInputs
from ..inputs.examples import Example, Examples
from ..inputs.images import host_session
from ..inputs.values import tensor_type
from ..towers.random_ops import RandomOps
from .description import Inference
from .net import input_shape

_NAME = "the validation data"
_FORMS = (
    "a sequence of (input, target) tuples, a tuple of two NumPy arrays, a finite Dataset, "
    "or what array_inputs, example_inputs or record_inputs returns"
)


def held_out(inference: Inference) -> Examples:
    if inference.validation is None:
        raise UsageError("this model has no held-out data. Give its Inference validation=.")
    given = inference.validation() if _takes_no_arguments(inference.validation) else inference.validation
    examples = _as_examples(given, inference)

    sample = examples.sample()
    if len(sample) != 2:
        raise UsageError(
            f"each example of {examples.name} must be a pair of an input and a target, not {len(sample)} parts. "
            f"Inference's validation takes {_FORMS}."
        )
    first, second = _names_of_parts(examples._pack_parts(sample))
    if first or second:
        note(f"in {examples.name}, {first} is taken as the input and {second} as the target, by their names' order")
    return examples


def spread(total: int, most: int | None) -> list[int]:
    """The numbers of so many examples, spread over the whole, since data is often sorted by class."""
    count = min(most or total, total)
    return [index * total // count for index in range(count)]


def _takes_no_arguments(given: object) -> TypeGuard[Callable[[], object]]:
    if not callable(given):
        return False
    try:
        inspect.signature(given).bind()
    except TypeError:
        return False
    return True


def _as_examples(given: object, inference: Inference) -> Examples:
    if isinstance(given, Examples):
        return given
    if isinstance(given, StepInputs):
        return _Parsed(given.examples, given._parse) if given._parse else given.examples
    if isinstance(given, tf.compat.v2.data.Dataset):
        return _Streamed(given, input_shape(inference))
    if isinstance(given, tuple) and all(isinstance(part, np.ndarray) for part in given):
        return sources.Arrays(given, _NAME)

    if isinstance(given, str | dict) or not hasattr(given, "__len__") or not hasattr(given, "__getitem__"):
        raise UsageError(f"Inference's validation takes {_FORMS}; not a {type(given).__name__}.")
    if isinstance(given, tuple) and len(given) == 2 and all(isinstance(part, tuple) for part in given):
        note(f"{_NAME} is taken as two examples. For inputs and their targets, pass two NumPy arrays")
    examples = sources.Items(given, padded=False, parsed=True)
    examples.name = _NAME
    return examples


def _names_of_parts(pair: object) -> list[str]:
    """A dict's keys, in the order in which its parts are read. A tuple's parts have no names."""
    return [repr(key) for key in sorted(pair)] if isinstance(pair, dict) and len(pair) == 2 else ["", ""]


class _Parsed(Examples):
    """Examples after a `parse` made of TensorFlow's ops. Whatever it draws depends only on the example's number."""

    def __init__(self, unparsed: Examples, parse: Parse) -> None:
        self.name = unparsed.name
        self.fingerprint = unparsed.fingerprint
        self._unparsed = unparsed

        # As a function it is traced with AutoGraph, as it is inside tf.data.
        @tf.function
        def parse_one(number: tf.Tensor, example: Any) -> Any:
            random_ops = RandomOps(("validation",), number)
            with random_ops.made_stateless():
                return parse(example, random_ops.seed())

        sample = unparsed.sample()
        with tf.Graph().as_default(), tf.device("/cpu:0"):
            number = tf.placeholder(tf.int64, [])
            types = [tensor_type(np.asarray(part).dtype) for part in sample]
            parts = list(map(tf.placeholder, types, unparsed._static_shapes(sample)))
            self._parsed = parse_one(number, unparsed._pack_parts(parts))
            _refuse_sparse(tf.nest.map_structure(tf.type_spec_from_value, self._parsed))
            session = host_session()
            session.run(tf.tables_initializer())
            self._run = session.make_callable(tf.nest.flatten(self._parsed), [number, *parts])

    def __len__(self) -> int:
        return len(self._unparsed)

    def __getitem__(self, index: int) -> Example:
        try:
            return tuple(map(_as_array, self._run(index, *self._unparsed[index])))
        except tf.errors.OpError as error:
            raise Failure(f"parse failed on example {index} of {self.name}: {cause_of(error)}.") from None

    def _pack_parts(self, parts: Sequence[Any]) -> Any:
        return tf.nest.pack_sequence_as(self._parsed, list(parts))


class _Streamed(Examples):
    """A Dataset of examples or of batches. It is read forwards, so asking for an earlier example starts a new pass."""

    name = _NAME

    def __init__(self, dataset: tf.data.Dataset, one_input: tf.TensorShape) -> None:
        _refuse_sparse(dataset.element_spec)
        if one_input.rank is None:
            raise UsageError("input_spec needs a shape, to tell whether the validation Dataset holds batches.")
        self._dataset = dataset
        self._input_rank = one_input.rank
        self._graph = _graph_of(dataset)
        if self._graph:
            with self._graph.as_default():
                self._session = host_session()
                self._iterator = tf.data.make_initializable_iterator(dataset)
                self._next = tf.nest.flatten(self._iterator.get_next())
                self._session.run(tf.tables_initializer())
        self._refuse_endless()

        # One pass counts the examples. Their order is no part of the fingerprint.
        self._checksums = array("L", map(_checksum, progress(self._examples(), _NAME, unit=" examples")))
        self.fingerprint = hashlib.sha256(np.sort(np.array(self._checksums, "<u4")).tobytes()).hexdigest()[:16]
        self._rest: Iterator[Example] = iter(())
        self._position = len(self)
        self._has_warned = False

    def __len__(self) -> int:
        return len(self._checksums)

    def __getitem__(self, index: int) -> Example:
        if index < self._position:
            self._rest = self._examples()
            self._position = 0
        for example in self._rest:
            self._position += 1
            if self._position > index:
                self._warn_if_changed(example, index)
                return example
        raise Failure(f"{_NAME} had {len(self)} examples, and now has {self._position}. Each pass must give them all.")

    def _pack_parts(self, parts: Sequence[Any]) -> Any:
        return tf.nest.pack_sequence_as(self._dataset.element_spec, list(parts))

    def _refuse_endless(self) -> None:
        with self._graph.as_default() if self._graph else compat.eager_on_cpu():
            size = self._dataset.cardinality()
            size = self._session.run(size) if self._graph else size.numpy()
        if size == tf.data.INFINITE_CARDINALITY:
            raise UsageError("the validation Dataset never ends. Leave out its .repeat().")
        if size == tf.data.UNKNOWN_CARDINALITY:
            note("reading the validation Dataset once, to count its examples; it must not repeat for ever")

    def _examples(self) -> Iterator[Example]:
        try:
            for element in self._elements_in_graph() if self._graph else self._elements_in_eager_mode():
                parts = tuple(map(_as_array, element))
                if parts[0].ndim != self._input_rank + 1:
                    yield parts
                    continue

                # An axis more than one input has makes it a batch.
                if any(part.shape[:1] != parts[0].shape[:1] for part in parts):
                    shapes = " and ".join(str(part.shape) for part in parts)
                    raise Failure(f"{_NAME} has parts of shapes {shapes}: neither one example nor a batch.")
                for row in range(len(parts[0])):
                    yield tuple(part[row, ...] for part in parts)
        except tf.errors.OpError as error:
            raise Failure(f"{_NAME} could not be read: {cause_of(error)}.") from None

    def _elements_in_graph(self) -> Iterator[list[object]]:
        self._session.run(self._iterator.initializer)
        while True:
            try:
                yield self._session.run(self._next)
            except tf.errors.OutOfRangeError:
                return

    def _elements_in_eager_mode(self) -> Iterator[list[object]]:
        with compat.eager_on_cpu():
            iterator = self._dataset.as_numpy_iterator()
        while True:
            with compat.eager_on_cpu():
                element = next(iterator, None)
            if element is None:
                return
            yield tf.nest.flatten(element)

    def _warn_if_changed(self, example: Example, index: int) -> None:
        if not self._has_warned and _checksum(example) != self._checksums[index]:
            self._has_warned = True
            warn(
                "the validation Dataset differs from one pass to the next, so its metrics may too, and a mistake's "
                "number and picture may be another example's. Leave out its shuffling and random ops."
            )


def _graph_of(dataset: tf.data.Dataset) -> tf.Graph | None:
    """None for a Dataset that was made with eager execution on."""
    variant = tf.data.experimental.to_variant(dataset)
    return variant.graph if tf.is_symbolic_tensor(variant) else None


def _refuse_sparse(specs: object) -> None:
    if not all(isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(specs)):
        raise UsageError(f"{_NAME} must hold dense tensors. Convert its sparse or ragged part, and pad it.")


def _as_array(value: object) -> np.ndarray:
    # NumPy's own bytes type drops zeros at the end.
    return np.asarray(value, object if isinstance(value, bytes) else None)


def _checksum(example: Example) -> int:
    return zlib.crc32(b"".join(map(sources._content, example)))
