"""What workers send each other between steps: numbers, JSON and arrays, all as sums of int32 words."""

import json
import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.read import Tensors
from ..towers.collectives import BUCKET_BYTES, collective_sum, instance_keys

_WORD_BYTES = 4


class Messages:
    """A Session of its own, so that workers can talk before the step is built.

    Args:
        call: Makes a call that waits for the other workers.
    """

    def __init__(
        self, index: int, size: int, host: str, target: str, config: tf.ConfigProto, call: Callable[..., Any]
    ) -> None:
        self._index = index
        self._size = size
        self._call = call
        with tf.Graph().as_default(), tf.device(host):
            self._words = tf.placeholder(tf.int32, [None])
            self._key = tf.placeholder(tf.int32, [])
            self._total = collective_sum(self._words, size, self._key)
            self._session = tf.Session(target, config=config)

    def gather_words(self, words: np.ndarray) -> np.ndarray:
        """A row for each worker. All pass the same number of words."""
        table = np.zeros((self._size, len(words)), np.int32)
        table[self._index] = words
        return self._sum(table.ravel()).reshape(table.shape)

    def gather_json(self, message: Any) -> list[Any]:
        text = json.dumps(message).encode()
        own_length = len(text) // _WORD_BYTES + 1
        longest = self.gather_words(np.array([own_length])).max()
        words = np.frombuffer(text.ljust(longest * _WORD_BYTES), np.int32)  # JSON ignores the spaces
        return [json.loads(row.tobytes()) for row in self.gather_words(words)]

    def broadcast_bytes(self, data: bytes, length: int) -> bytes:
        """One worker passes `length` bytes, and the others none: they add zeros."""
        padded_length = math.ceil(length / _WORD_BYTES) * _WORD_BYTES
        words = np.frombuffer(data.ljust(padded_length, b"\0"), np.int32)
        size = BUCKET_BYTES // _WORD_BYTES
        buckets = (words[start : start + size] for start in range(0, len(words), size))
        return b"".join(self._sum(bucket).tobytes() for bucket in buckets)

    def _sum(self, words: np.ndarray) -> np.ndarray:
        feeds = {self._words: words, self._key: next(instance_keys)}
        return self._call(lambda: self._session.run(self._total, feeds))


def serialize(tensors: Tensors) -> tuple[dict[str, int], bytes]:
    """The length of each array's encoding, and the encodings joined."""
    encoded = {name: tf.make_tensor_proto(value).SerializeToString() for name, value in tensors.items()}
    return {name: len(data) for name, data in encoded.items()}, b"".join(encoded.values())


def deserialize(lengths: dict[str, int], data: bytes) -> Tensors:
    empty = tf.make_tensor_proto(0)
    starts = accumulate(lengths.values(), initial=0)
    protos = (empty.FromString(data[start : start + length]) for start, length in zip(starts, lengths.values()))
    return dict(zip(lengths, map(tf.make_ndarray, protos)))
