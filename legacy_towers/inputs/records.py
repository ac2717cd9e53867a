"""Record files as one sequence of examples, read by position."""

import glob
import math
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from .. import files
from ..console import listing, progress, warn
from ..errors import Failure, UsageError, cause_of_file_error
from .batches import Inputs, StepInputs
from .compressed import DecompressedCopies
from .examples import BulkReader, Example, Examples, PartialBatch
from .python_parse import always_traced
from .record_files import FixedLength, FixedLengthFile, Span, TFRecordFile, read_records
from .record_index import remedy
from .values import Nest, aligned_empty

FeatureMap = Mapping[str, tf.train.Feature]


def _feature_map(record: bytes | memoryview) -> FeatureMap:
    return tf.train.Example.FromString(record).features.feature


class Features:
    """One record's features. A getter says what it expected and what it found."""

    def __init__(self, record: bytes, where: str) -> None:
        self.where = where
        try:
            self._features = _feature_map(record)
        except DecodeError:
            raise Failure(f"{where}: expected a tf.train.Example, found other bytes.") from None

    def __contains__(self, name: str) -> bool:
        return name in self._features

    def integer(self, name: str) -> int:
        return self._single(name, "int64_list")

    def raw(self, name: str) -> bytes:
        return self._single(name, "bytes_list")

    def array(self, name: str, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
        raw = self.raw(name)
        expected = math.prod(shape) * np.dtype(dtype).itemsize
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


class BulkFeatures:
    """The getters of `Features`, for many records at once. They raise ValueError where those name a fault."""

    where = "one of the records"

    def __init__(self, features: Sequence[FeatureMap]) -> None:
        self._features = features

    def integer(self, name: str) -> np.ndarray:
        values = np.empty(len(self._features), np.int64)
        for row, features in enumerate(self._features):
            (values[row],) = features[name].int64_list.value
        return values

    def array(self, name: str, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
        values = aligned_empty((len(self._features), *shape), np.dtype(dtype))
        memory = values.reshape(-1).view(np.uint8).data
        size = values[0].nbytes
        for row, features in enumerate(self._features):
            (memory[row * size : (row + 1) * size],) = features[name].bytes_list.value
        return values


# A decoder serves both one record and many. For many, each getter gives an array with a row per record.
AnyFeatures = Features | BulkFeatures
Decoder = Callable[[AnyFeatures], Example]


class Records(Examples):
    """The records of some files as one sequence: raw, or as `decode` makes of their features.

    Args:
        cache: Keep a large file's offsets for the next launch.
        decompress: Read a compressed file from a decompressed copy, rather than refuse it.
        fixed_length: The layout of binary files that are not TFRecords.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        decode: Decoder | None = None,
        *,
        cache: bool = True,
        decompress: bool = False,
        fixed_length: FixedLength | None = None,
    ) -> None:
        self.name = listing(paths, 2)
        self._decode = decode
        self._framed = not fixed_length
        self._files: Sequence[TFRecordFile | FixedLengthFile]
        copies = DecompressedCopies(self.name, tfrecord=self._framed) if decompress else None
        with progress(paths, "opening", unit=" files", delay=0 if len(paths) > 1 else math.inf) as opened:
            if fixed_length:
                self._files = [FixedLengthFile(path, fixed_length, copies=copies) for path in opened]
            else:
                self._files = [TFRecordFile(path, cache=cache, copies=copies) for path in opened]
        self._starts = list(accumulate(map(len, self._files), initial=0))
        self.fingerprint = files.fingerprint(*(file.uncompressed for file in self._files))

        empty = [file.path for file in self._files if not len(file)]
        if len(empty) == len(paths):
            cause = "is empty: it has no record 0" if len(paths) == 1 else "are all empty"
            raise Failure(f"{self.name} {cause}.")
        if empty:
            warn(f"left out {len(empty)} empty of {len(paths)} files: {listing(empty)}.")

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Example:
        if self._decode:
            return self._decode(self.features(index))
        record, _ = self._record(index)
        return (np.array(record, dtype=object),)

    def features(self, index: int) -> Features:
        return Features(*self._record(index))

    def _bulk_reader(self) -> BulkReader:
        def decode(indices: np.ndarray) -> Example:
            places = list(map(self._place, indices.tolist()))
            if self._decode:
                return self._decode(BulkFeatures(read_records(places, _feature_map, framed=self._framed)))
            return (np.array(read_records(places, bytes, framed=self._framed), object),)

        def read(indices: np.ndarray) -> list[PartialBatch]:
            try:
                return [PartialBatch(range(len(indices)), decode(indices))]
            except (ValueError, DecodeError, Failure, OSError):
                return []  # reading them one at a time names the fault

        return read

    def _place(self, index: int) -> tuple[Path, Span]:
        file, number = self._locate(index)
        return file.uncompressed, file.span(number)

    def _locate(self, index: int) -> tuple[TFRecordFile | FixedLengthFile, int]:
        """The record's file, and its number there."""
        shard = bisect_right(self._starts, index) - 1
        return self._files[shard], index - self._starts[shard]

    def _record(self, index: int) -> tuple[bytes, str]:
        """The record, and its place as messages name it."""
        file, number = self._locate(index)
        where = f"{file.path}, record {number}"
        try:
            record = file.read(number)
        except OSError as error:
            raise Failure(f"{where}: the file can no longer be read ({error.strerror}).") from None
        if record is None:
            raise Failure(f"{where}: {file.damage}. {remedy(file.path, file.uncompressed)}")
        return record, where


def record_inputs(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    parse: Callable[[tf.Tensor], Nest],
    *,
    batch_size: int,
    record_bytes: int | None = None,
    header_bytes: int = 0,
    footer_bytes: int = 0,
) -> Inputs:
    """Inputs from TFRecord files, compressed or not, or from files of fixed-length binary records.

    Args:
        paths: A file or glob pattern, or several that are read as one. A pattern's matches are sorted.
        parse: Turns one serialized record into tensors, inside tf.data.
        batch_size: Examples per tower.
        record_bytes: The length of each record, for files that tf.FixedLengthRecordReader read.
        header_bytes: What to skip at the start of each such file.
        footer_bytes: What to skip at its end.
    """
    fixed_length = None
    if record_bytes is not None:
        fixed_length = FixedLength(record_bytes, header_bytes, footer_bytes)
    elif header_bytes or footer_bytes:
        raise UsageError("header_bytes and footer_bytes need record_bytes.")

    patterns = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = [path for pattern in patterns for path in _matching_files(pattern)]
    if not found:
        raise UsageError("record_inputs was given no files.")
    examples = Records(found, decompress=True, fixed_length=fixed_length)
    return StepInputs(examples, batch_size, parse=always_traced(parse))


def _matching_files(pattern: str | os.PathLike[str]) -> list[Path]:
    path = files.local_path(pattern, "record_inputs' path")
    if path.is_dir():
        raise Failure(f"{path} is a folder. Name its record files, with a pattern such as {path / '*.tfrecord'}.")
    # A real name may hold brackets, which a pattern would take for a set of characters.
    if os.path.exists(path):
        return [path]
    matches = [Path(name) for name in sorted(glob.glob(str(path), recursive=True)) if not os.path.isdir(name)]
    if not matches:
        raise Failure(f"no file matches {path} (looked for {path.absolute()}).")
    return matches


def write_records(path: Path, rows: Iterable[Mapping[str, bytes | int]]) -> int:
    """Writes one tf.train.Example per row. Returns how many."""
    count = 0
    try:
        with tf.io.TFRecordWriter(os.fsencode(path)) as writer:
            for row in rows:
                example = tf.train.Example()
                for name, value in row.items():
                    feature = example.features.feature[name]
                    values = feature.bytes_list if isinstance(value, bytes) else feature.int64_list
                    values.value.append(value)
                writer.write(example.SerializeToString(deterministic=True))
                count += 1
    except tf.errors.OpError as error:
        raise Failure(f"could not write {path.name}: {cause_of_file_error(error)}.") from None
    return count
