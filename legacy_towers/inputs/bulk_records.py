"""Many records in one buffer, read and checked by calls that do not hold the GIL."""

import os
import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np

from .record_index import FOOTER_BYTES, HEADER_BYTES, is_header_for, unmasked

# A start and an end, in bytes.
Span = tuple[int, int]

_ALL_ONES = 0xFFFFFFFF
# These bytes take a CRC-32C register from zero to all ones, where every checksum starts.
_RESTART = bytes.fromhex("54641f64").rjust(HEADER_BYTES, b"\0")
_CHECKSUM = struct.Struct("<I")


class Irregular(Exception):
    """These records must be read one at a time, which says what is wrong with them, if anything is."""


class RecordBuffer(NamedTuple):
    data: memoryview
    spans: list[Span]

    def as_bytes(self) -> np.ndarray:
        return np.array([self.data[start:end].tobytes() for start, end in self.spans], object)


def read_spans(places: Sequence[tuple[Path, Span]]) -> RecordBuffer:
    """Reads each span of a file into one buffer, in order. One file is open at a time."""
    bounds = list(accumulate([end - start for _, (start, end) in places], initial=0))
    buffer = RecordBuffer(np.empty(bounds[-1], np.uint8).data, list(pairwise(bounds)))

    by_file = defaultdict(list)
    for (path, (offset, _)), (start, end) in zip(places, buffer.spans):
        by_file[path].append(([buffer.data[start:end]], offset))

    total = 0
    for path, reads in by_file.items():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            total += sum([os.preadv(descriptor, target, offset) for target, offset in reads])
        finally:
            os.close(descriptor)
    if total != len(buffer.data):
        raise Irregular
    return buffer


def unframed(frames: RecordBuffer) -> RecordBuffer:
    """The records inside the frames of a TFRecord file, with every header and checksum checked.

    The CRC library lets go of the GIL only for a megabyte or more, so one call checks all the records. For that, each
    footer becomes the bytes that take the register to zero after a sound record, and each header restarts it.
    """
    data = frames.data
    spans = [(start + HEADER_BYTES, end - FOOTER_BYTES) for start, end in frames.spans]
    for start, end in spans:
        header = data[start - HEADER_BYTES : start]
        if not is_header_for(header, end - start):
            raise Irregular
        header[:] = _RESTART
        (stored,) = _CHECKSUM.unpack_from(data, end)
        _CHECKSUM.pack_into(data, end, unmasked(stored) ^ _ALL_ONES)

    # The library takes and gives the register's complement.
    if google_crc32c.extend(_ALL_ONES, data) != _ALL_ONES:
        raise Irregular
    return RecordBuffer(data, spans)
