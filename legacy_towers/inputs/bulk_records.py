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


def read_spans(places: Sequence[tuple[Path, Span]]) -> list[memoryview]:
    """The bytes of each span of a file, in order. One file is open at a time."""
    sizes = [end - start for _, (start, end) in places]
    buffer = np.empty(sum(sizes), np.uint8).data
    targets = [buffer[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]

    by_file = defaultdict(list)
    for (path, (offset, _)), target in zip(places, targets):
        by_file[path].append((target, offset))

    for path, reads in by_file.items():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            for target, offset in reads:
                if os.preadv(descriptor, [target], offset) != len(target):
                    raise Irregular
        finally:
            os.close(descriptor)
    return targets


def checked_records(frames: Sequence[memoryview]) -> list[memoryview]:
    """The records inside the frames of a TFRecord file, with every header and checksum checked."""
    records = []
    for frame in frames:
        record = unframed(frame)
        if record is None:
            raise Irregular
        records.append(record)
    return records
