"""Data sets that can be read by position."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from ..console import progress, warn
from ..errors import Failure, UsageError

Example = tuple[np.ndarray, ...]

_PROBES = 200


class UnusableExample(Failure):
    """One example cannot be used, though the others may be."""


class Examples(ABC):
    """Numbered examples, each a tuple of arrays of fixed shapes."""

    name: str
    fingerprint: str

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Example:
        """Raises UnusableExample to be passed over, or any other Failure to stop the job."""

    def sample(self) -> Example:
        """Any usable example. Trying only a spread of them makes a wrong folder fail at once."""
        if not len(self):
            raise Failure(f"{self.name} holds no examples.")
        faults = []
        for index in np.unique(np.linspace(0, len(self) - 1, _PROBES, dtype=int)):
            try:
                return self[int(index)]
            except UnusableExample as fault:
                faults.append(fault)
        raise Failure(f"none of the {len(faults)} examples tried in {self.name} can be used. First: {faults[0]}")

    def usable(self, indices: Iterable[int]) -> Iterator[tuple[int, Example]]:
        """Yields the examples that can be used, with their numbers, and names the others."""
        for index in indices:
            try:
                yield index, self[index]
            except UnusableExample as fault:
                warn(f"{fault} Left out.")

    def in_batches(self, size: int, most: int | None = None) -> Iterator[tuple[Sequence[int], Example]]:
        """One pass in file order, each usable example once, as numbers and stacked arrays."""
        self.sample()
        examples = self.usable(progress(range(len(self))[:most], self.name, unit=" examples"))
        while batch := list(islice(examples, size)):
            yield [index for index, _ in batch], stack([example for _, example in batch])


def stack(examples: Sequence[Example]) -> Example:
    return tuple(np.stack(column) for column in zip(*examples))


class Arrays(Examples):
    """Rows of arrays that are in memory, or mapped into it."""

    def __init__(self, arrays: Sequence[np.ndarray], name: str = "the arrays") -> None:
        self._arrays, self.name = [np.asarray(array) for array in arrays], name
        lengths = [len(array) for array in self._arrays]
        if len(set(lengths)) != 1:
            raise UsageError(f"{name} must have one length, not {lengths}.")
        digest = hashlib.sha256()
        for array in self._arrays:
            rows = array[:: max(len(array) // 64, 1)]
            digest.update(repr(array.shape).encode())
            digest.update(repr(rows.tolist()).encode() if rows.dtype == object else rows.tobytes())
        self.fingerprint = digest.hexdigest()[:16]

    def __len__(self) -> int:
        return len(self._arrays[0])

    def __getitem__(self, index: int) -> Example:
        return tuple(array[index, ...] for array in self._arrays)
