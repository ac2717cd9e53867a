"""A `parse` function that is plain Python, such as augmentation written with NumPy or OpenCV."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import warn
from ..towers.randomness import seeded_python
from .examples import Example, Items, first_usable
from .values import Signature


class ParsedInPython(Items):
    """A sequence's items, each passed through `parse(item, seed)` as it is read. The seed is an int."""

    def __init__(self, sequence: Any, parse: Callable[[Any, int], Any], *, padded: bool) -> None:
        self._unparsed = sequence
        self._parse = parse
        super().__init__(_Parsed(sequence, parse), padded=padded, parsed=False)

    def _read_for_training(self, index: int, seed: Callable[[], int]) -> Example:
        return self._arrays(self._parse(self._unparsed[index], seed()), index)


class _Parsed:
    """For judging the shapes, any seed will do."""

    def __init__(self, sequence: Any, parse: Callable[[Any, int], Any]) -> None:
        self._sequence = sequence
        self._parse = parse

    def __len__(self) -> int:
        return len(self._sequence)

    def __getitem__(self, index: int) -> Any:
        return self._parse(self._sequence[index], index)


def is_plain_python(parse: Callable[[Any, Any], Any], sequence: Any) -> bool:
    """Whether `parse` works on an example as it is, and cannot be made into TensorFlow ops."""
    example = first_usable(sequence)
    with tf.Graph().as_default() as graph, seeded_python(0):
        try:
            parse(example, 0)
        except Exception:
            return False  # it needs tensors; if it is simply wrong, tf.data will say how
        if graph.get_operations():
            return False
        drew_from_python = random.random() != random.Random(0).random()
        drew_from_numpy = np.random.rand() != np.random.RandomState(0).rand()
        if drew_from_python or drew_from_numpy:
            warn("parse draws from a global generator, so runs will not repeat. Use np.random.RandomState(seed).")
            return True
        return not _takes_tensors(parse, example)


def _takes_tensors(parse: Callable[[Any, Any], Any], example: Any) -> bool:
    try:
        signature = Signature([("the example", example)])
        parts = [tf.constant(array) for array in signature.arrays(example, "the example", "")]
        tf.data.Dataset.from_tensors((signature.pack(parts), tf.zeros([2], tf.int64))).map(parse)
    except Exception:
        return False
    return True
