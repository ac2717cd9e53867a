"""Files of records, in either format: how many they hold, and any one or many of them."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TypeVar

from .. import limits
from ..console import warn
from ..errors import Failure, UsageError
from .compressed import DecompressedCopies
from .record_index import HEADER_BYTES, is_compressed, read_record, record_offsets, unframed

T = TypeVar("T")
# A start and an end, in bytes.
Span = tuple[int, int]

_GZIP = b"\x1f\x8b\x08"


class TFRecordFile:
    damage = "its checksum is wrong, so it is corrupt or has changed"

    def __init__(self, path: Path, *, cache: bool, copies: DecompressedCopies | None) -> None:
        self.path = path
        self.uncompressed = path
        source = None
        if copies and is_compressed(_head(path)):
            self.uncompressed = copies.of(path)
            source = path
        self._offsets = record_offsets(self.uncompressed, cache=cache, source=source)
        self._size = self.uncompressed.stat().st_size

    def __len__(self) -> int:
        return len(self._offsets)

    def read(self, number: int) -> bytes | None:
        """The record, or None if it is damaged."""
        return read_record(self.uncompressed, int(self._offsets[number]))

    def span(self, number: int) -> Span:
        """Where the record starts and ends, with its header and checksum."""
        is_last = number + 1 == len(self._offsets)
        return self._offsets.item(number), self._size if is_last else self._offsets.item(number + 1)


@dataclass(frozen=True)
class FixedLength:
    """The layout of a file that tf.FixedLengthRecordReader read."""

    record_bytes: int
    header_bytes: int = 0
    footer_bytes: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Integral) or value < 0:
                raise UsageError(f"{name} must be a whole number of bytes, not {value!r}.")
        if not 1 <= self.record_bytes <= limits.RECORD_BYTES:
            raise UsageError(f"record_bytes must be from 1 to {limits.RECORD_BYTES}, not {self.record_bytes}.")


class FixedLengthFile:
    damage = "the file has been cut short since it was opened"

    def __init__(self, path: Path, layout: FixedLength, *, copies: DecompressedCopies | None) -> None:
        self.path = path
        self.uncompressed = path
        self._layout = layout
        # Raw records can start with any bytes, so only the name can say that they are compressed.
        if copies and path.suffix in (".gz", ".zz", ".zlib") and is_compressed(_head(path)):
            self.uncompressed = copies.of(path)
        elif _head(path).startswith(_GZIP):
            warn(f"{path} starts as a gzip file does, and is read as it is. If it is compressed, end its name in .gz.")

        size = self.uncompressed.stat().st_size
        body = size - layout.header_bytes - layout.footer_bytes if size else 0
        if body < 0 or body % layout.record_bytes:
            raise Failure(
                f"{path} has {size} bytes, which is not header_bytes={layout.header_bytes} and "
                f"footer_bytes={layout.footer_bytes} plus a whole number of record_bytes={layout.record_bytes}. "
                "Check those sizes, or copy the file again."
            )
        self._count = body // layout.record_bytes

    def __len__(self) -> int:
        return self._count

    def read(self, number: int) -> bytes | None:
        """The record, or None if it is no longer whole."""
        start, end = self.span(number)
        with self.uncompressed.open("rb") as file:
            file.seek(start)
            record = file.read(end - start)
        return record if len(record) == end - start else None

    def span(self, number: int) -> Span:
        """Where the record starts and ends."""
        length = int(self._layout.record_bytes)
        start = int(self._layout.header_bytes) + number * length
        return start, start + length


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def read_records(places: Sequence[tuple[Path, Span]], convert: Callable[[memoryview], T], *, framed: bool) -> list[T]:
    """What `convert` makes of the record in each span of a file, in order. One file is open at a time.

    Args:
        convert: It gets each record as soon as that is read, while it is still in the processor's cache.
        framed: The spans are those of a TFRecord file, whose headers and checksums are checked and left out.
    """
    by_file = defaultdict(list)
    for number, (path, span) in enumerate(places):
        by_file[path].append((number, span))

    converted = {}
    for path, reads in by_file.items():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            for number, (start, end) in reads:
                data = memoryview(os.pread(descriptor, end - start, start))
                record = unframed(data) if framed else data
                if record is None or len(data) != end - start:
                    raise ValueError(f"{path} is damaged at byte {start}")
                converted[number] = convert(record)
        finally:
            os.close(descriptor)
    return [converted[number] for number in range(len(places))]
