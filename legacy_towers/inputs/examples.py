"""Data sets that can be read by position."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from .. import files
from ..console import progress, sentence, warn
from ..errors import Failure, UsageError
from .values import Nest, Shape, Signature, as_bytes, warn_if_stacked

Example = tuple[np.ndarray, ...]
T = TypeVar("T")

_PROBES = 200
_BULK_PROBES = 16
_FINGERPRINTED = 64


class Indexable(Protocol):
    """What a user may give as examples: a list, an array, or a class that loads one example."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Nest: ...


class PartialBatch(NamedTuple):
    """Some of a batch's examples: their places in it, in rising order, and their stacked arrays."""

    places: Sequence[int]
    parts: Example


# Reads what it can of the examples with these numbers, with little time in Python. It reports no faults:
# whatever it leaves out is read by `[index]`, and all that it gives must equal what `[index]` gives.
BulkReader = Callable[[np.ndarray], list[PartialBatch]]


class UnusableExample(Failure):
    """Raise it for one example that cannot be used, though the others may be. Another then takes its place."""


class Examples(ABC):
    """Numbered examples, each a tuple of arrays of fixed shapes.

    Attributes:
        name: What messages call them.
        fingerprint: Any text that changes when the data does, so that a resumed run can say so.
    """

    name: str = "the examples"
    fingerprint: str = ""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Example:
        """Raises UnusableExample to be passed over, or any other Failure to stop the job."""

    def sample(self) -> Example:
        """Any usable example. Trying only a spread of them makes a wrong folder fail at once."""
        _, example = next(usable_among(self, spread(len(self)), self.name))
        return example

    def usable(self, indices: Iterable[int]) -> Iterator[tuple[int, Example]]:
        """Yields the examples that can be used, with their numbers, and names the others."""
        for index in indices:
            try:
                yield index, self[index]
            except UnusableExample as fault:
                warn(f"{sentence(fault)} Left out.")

    def in_batches(self, size: int, most: int | None = None) -> Iterator[tuple[Sequence[int], Example]]:
        """One pass in file order, each usable example once, as numbers and stacked arrays."""
        self.sample()
        examples = self.usable(progress(range(len(self))[:most], self.name, unit=" examples"))
        for batch in batched(examples, size):
            indices, rows = zip(*batch)
            yield indices, stack(rows)

    def _read_for_training(self, index: int, seed: Callable[[], int]) -> Example:
        """The example as training reads it. `seed` gives a number for this one reading."""
        return self[index]

    def _bulk_reader(self) -> BulkReader | None:
        return None

    def _static_shapes(self, sample: Example) -> list[Shape]:
        return [np.shape(part) for part in sample]

    def _pack_parts(self, parts: Sequence[tf.Tensor]) -> Nest:
        return tuple(parts)


def stack(examples: Sequence[Example]) -> Example:
    return tuple(np.stack(column) for column in zip(*examples))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """As `itertools.batched`, which needs Python 3.12."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


class Arrays(Examples):
    """Rows of arrays that are in memory, or mapped into it."""

    def __init__(self, arrays: Sequence[np.ndarray], name: str = "the arrays") -> None:
        self.name = name
        self._arrays = [np.asarray(array) for array in arrays]
        if any(not array.ndim for array in self._arrays):
            raise UsageError(f"each of {name} needs a row per example.")
        lengths = [len(array) for array in self._arrays]
        if len(set(lengths)) != 1:
            raise UsageError(f"{name} must have one length, not {lengths}.")

        digest = hashlib.sha256()
        for array in self._arrays:
            digest.update(repr(array.shape).encode())
            digest.update(_content(array[:: max(len(array) // _FINGERPRINTED, 1)]))
        self.fingerprint = digest.hexdigest()[:16]

    def __len__(self) -> int:
        return len(self._arrays[0])

    def __getitem__(self, index: int) -> Example:
        return tuple(as_bytes(array[index, ...]) for array in self._arrays)

    def _bulk_reader(self) -> BulkReader:
        def read(indices: np.ndarray) -> list[PartialBatch]:
            parts = tuple(as_bytes(array[indices]) for array in self._arrays)
            return [PartialBatch(range(len(indices)), parts)]

        return read


class Items(Examples):
    """The items of any sequence. They may differ in length and, if they are padded or parsed, in any size."""

    def __init__(self, sequence: Indexable, *, padded: bool, parsed: bool) -> None:
        self._sequence = sequence

        samples = usable_among(sequence, checked_indices(sequence), self.name)
        first = next(samples)
        warn_if_stacked(first[1], f"example {first[0]}")
        self._signature = Signature((f"example {index}", item) for index, item in chain([first], samples))
        for (_, axis), disagreement in self._signature.first_varying.items():
            if axis and not padded and not parsed:
                raise Failure(f"the examples' shapes disagree: {disagreement} Resize them, or pass padding=0.")
        if padded and not _is_in_memory(sequence):
            shapes = self._signature.shapes
            self._signature.shapes = [(None, *shape[1:]) if shape else () for shape in shapes]

        digest = hashlib.sha256()
        for _, example in usable_among(self, spread(len(self), _FINGERPRINTED), self.name):
            digest.update(b"".join(map(_content_or_files, example)))
        self.fingerprint = digest.hexdigest()[:16]

    def __len__(self) -> int:
        return len(self._sequence)

    def __getitem__(self, index: int) -> Example:
        return self._arrays(self._sequence[index], index)

    def _arrays(self, item: Nest, index: int) -> Example:
        return self._signature.arrays(item, f"example {index}", "If the examples vary in length, pass padding=0.")

    def _static_shapes(self, sample: Example) -> list[Shape]:
        return self._signature.shapes

    def _pack_parts(self, parts: Sequence[tf.Tensor]) -> Nest:
        return self._signature.pack(parts)


def checked_indices(sequence: Indexable) -> Sequence[int]:
    """All of what is in memory is checked at start-up. What may be read from disk is only sampled."""
    return range(len(sequence)) if _is_in_memory(sequence) else spread(len(sequence))


def _is_in_memory(sequence: Indexable) -> bool:
    is_ragged_array = isinstance(sequence, np.ndarray) and sequence.dtype.kind == "O"
    return isinstance(sequence, list | tuple) or is_ragged_array


def reads_alike(read: BulkReader, examples: Examples) -> bool:
    """Whether it takes some of a spread of the examples, and gives for those what `[index]` gives."""
    took_any = False
    for index in spread(len(examples), _BULK_PROBES):
        for piece in read(np.array([index])):
            expected = stack([examples[index]])
            if not all(map(np.array_equal, piece.parts, expected)):
                return False
            took_any = True
    return took_any


def spread(count: int, most: int = _PROBES) -> list[int]:
    return np.unique(np.linspace(0, count - 1, min(most, count), dtype=int)).tolist()


def usable_among(examples: Indexable, indices: Sequence[int], name: str = Examples.name) -> Iterator[tuple[int, Nest]]:
    """Yields at least one example with its number, or says why there is none."""
    if not indices:
        raise Failure(f"{name} holds no examples.")
    faults = []
    for index in indices:
        try:
            yield index, examples[index]
        except UnusableExample as fault:
            faults.append(fault)
    if len(faults) == len(indices):
        raise Failure(f"none of the {len(faults)} examples tried in {name} can be used. First: {faults[0]}")


def _content_or_files(array: np.ndarray) -> bytes:
    """A path stands for its file, since another machine may keep the same data elsewhere."""
    paths = list(array.flat) if array.dtype == object else []
    if paths and all(isinstance(path, bytes) and b"/" in path and os.path.isfile(path) for path in paths):
        return files.fingerprint(*(Path(os.fsdecode(path)) for path in paths)).encode()
    return _content(array)


def _content(array: np.ndarray) -> bytes:
    return repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
