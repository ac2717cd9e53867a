"""Reading many records into one buffer, and checking them there."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from .record_index import unframed

# A start and an end, in bytes.
Span = tuple[int, int]


class Irregular(Exception):
    """These records must be read one at a time, which says what is wrong with them, if anything is."""


def read_records(places: Sequence[tuple[Path, Span]], *, framed: bool) -> list[memoryview]:
    """The record in each span of a file, in order. One file is open at a time.

    Args:
        framed: The spans are those of a TFRecord file, whose headers and checksums are checked and left out.
    """
    sizes = [end - start for _, (start, end) in places]
    buffer = np.empty(sum(sizes), np.uint8).data
    records = [buffer[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]

    by_file = defaultdict(list)
    for number, (path, (offset, _)) in enumerate(places):
        by_file[path].append((number, offset))

    for path, reads in by_file.items():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            for number, offset in reads:
                records[number] = _read_into(records[number], descriptor, offset, framed)
        finally:
            os.close(descriptor)
    return records


def _read_into(target: memoryview, descriptor: int, offset: int, framed: bool) -> memoryview:
    if os.preadv(descriptor, [target], offset) != len(target):
        raise Irregular
    # At once, while it is in the cache: the checksum holds the GIL, and other readers wait.
    record = unframed(target) if framed else target
    if record is None:
        raise Irregular
    return record
