"""TFRecord files, read by position."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from .. import files
from ..console import listing
from ..errors import Failure, UsageError
from .batches import Inputs, StepInputs
from .examples import Example, Examples
from .record_index import read_record, record_offsets


class Features:
    """One record's features. A getter says what it expected and what it found."""

    def __init__(self, record: bytes, where: str) -> None:
        self.where = where
        try:
            self._features = tf.train.Example.FromString(record).features.feature
        except DecodeError:
            raise Failure(f"{where}: expected a tf.train.Example, found other bytes.") from None

    def __contains__(self, name: str) -> bool:
        return name in self._features

    def integer(self, name: str) -> int:
        return self._single(name, "int64_list")

    def raw(self, name: str) -> bytes:
        return self._single(name, "bytes_list")

    def array(self, name: str, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
        raw, expected = self.raw(name), math.prod(shape) * np.dtype(dtype).itemsize
        if len(raw) != expected:
            form = f"{' x '.join(map(str, shape))} {np.dtype(dtype).name}"
            raise Failure(f"{self.where}: expected {expected} bytes of {name} ({form}), found {len(raw)}.")
        return np.frombuffer(raw, dtype).reshape(shape)

    def _single(self, name: str, kind: str) -> Any:
        if name not in self:
            found = listing(sorted(self._features)) or "none"
            raise Failure(f"{self.where}: expected a feature {name}, found {found}.")
        actual = self._features[name].WhichOneof("kind")
        values = getattr(self._features[name], actual).value if actual else []
        if actual != kind or len(values) != 1:
            raise Failure(f"{self.where}: expected {name} to be a {kind} of 1, found a {actual} of {len(values)}.")
        return values[0]


Decoder = Callable[[Features], Example]


class Records(Examples):
    """The records of some files as one sequence: raw, or as `decode` makes of their features."""

    def __init__(self, paths: Sequence[Path], decode: Decoder | None = None, *, cache: bool = True) -> None:
        self._paths, self._decode, self.name = paths, decode, listing(paths, 2)
        self._offsets = [record_offsets(path, cache=cache) for path in paths]
        self._starts = np.cumsum([0, *map(len, self._offsets)])
        self.fingerprint = files.fingerprint(*paths)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> Example:
        if self._decode:
            return self._decode(self.features(index))
        return (np.array(self._record(index)[0], dtype=object),)

    def features(self, index: int) -> Features:
        return Features(*self._record(index))

    def _record(self, index: int) -> tuple[bytes, str]:
        file = int(self._starts.searchsorted(index, "right")) - 1
        number = index - int(self._starts[file])
        where = f"{self._paths[file]}, record {number}"
        try:
            record = read_record(self._paths[file], int(self._offsets[file][number]))
        except OSError as error:
            raise Failure(f"{where}: the file can no longer be read ({error.strerror}).") from None
        if record is None:
            raise Failure(f"{where}: its checksum is wrong, so it is corrupt or has changed. Copy the file again.")
        return record, where


def record_inputs(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    parse: Callable[[tf.Tensor], Any],
    *,
    batch_size: int,
) -> Inputs:
    """Inputs from uncompressed TFRecord files.

    Args:
        paths: One file, or several that are read as one.
        parse: Turns one serialized record into tensors of fixed shapes, inside tf.data.
        batch_size: Examples a tower.
    """
    many = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not many:
        raise UsageError("record_inputs was given no files.")
    return StepInputs(Records([Path(path) for path in many]), batch_size, parse=parse)


def write_records(path: Path, rows: Iterable[Mapping[str, bytes | int]]) -> int:
    """Writes one tf.train.Example a row. Returns how many."""
    count = 0
    try:
        with tf.io.TFRecordWriter(str(path)) as writer:
            for row in rows:
                example = tf.train.Example()
                for name, value in row.items():
                    feature = example.features.feature[name]
                    (feature.bytes_list if isinstance(value, bytes) else feature.int64_list).value.append(value)
                writer.write(example.SerializeToString(deterministic=True))
                count += 1
    except tf.errors.OpError as error:
        raise Failure(f"could not write {path.name}: {error.message.split('; ')[-1]}.") from None
    return count
