"""Writing and reading TensorBoard event files. Each launch adds one, and none is ever rewritten."""

import os
import re
import socket
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from .. import files
from ..console import warn
from ..errors import Failure
from ..inputs import record_index
from . import names

_LARGEST_EVENT = 2 << 30
# TensorFlow's own buckets: each a tenth wider than the last, from 1e-12 to 1e20.
_POSITIVE = np.append(1e-12 * 1.1 ** np.arange(774), np.finfo(np.float64).max)
_LIMITS = np.concatenate([-_POSITIVE[::-1], [0.0], _POSITIVE])


def histogram(values: np.ndarray) -> tf.HistogramProto:
    """What `tf.summary.histogram` gives, from a sort, and so outside the training step."""
    ordered = np.sort(values, axis=None)
    if ordered.size and not np.isfinite(ordered[[0, -1]]).all():
        ordered = ordered[np.isfinite(ordered)]
    if not ordered.size:
        return tf.HistogramProto()
    with np.errstate(over="ignore"):
        counts = np.diff(ordered.searchsorted(_LIMITS.astype(ordered.dtype)), prepend=0)
    # Of a run of empty buckets, only the last is needed.
    kept = (counts > 0) | np.append(counts[1:] > 0, True)
    return tf.HistogramProto(
        min=ordered[0],
        max=ordered[-1],
        num=ordered.size,
        sum=ordered.sum(dtype=np.float64),
        sum_squares=np.einsum("i,i->", ordered, ordered, dtype=np.float64),
        bucket_limit=_LIMITS[kept],
        bucket=counts[kept],
    )


class EventFile:
    """One launch's summaries."""

    def __init__(self, folder: Path, first_step: int, graph: tf.Graph) -> None:
        # TensorBoard reads files in the order of their names, whatever the clock has done.
        stamps = [re.search(r"tfevents\.(\d+)", file.name) for file in names.event_files(folder)]
        latest = max((int(stamp[1]) for stamp in stamps if stamp), default=0)
        self._path = names.new_event_file(folder, max(int(time.time()), latest + 1), socket.gethostname())
        with files.writing(self._path):
            self._file = self._path.open("xb", buffering=0)

        self._write(file_version="brain.Event:2")
        # START makes TensorBoard forget later steps. It ignores a run's first, and old runs have none.
        for _ in range(2):
            self._write(step=first_step, session_log=tf.SessionLog(status=tf.SessionLog.START))
        if not latest:
            self._write(graph_def=graph.as_graph_def().SerializeToString())

    def add(
        self,
        step: int,
        scalars: Mapping[str, float],
        histograms: Mapping[str, np.ndarray],
        serialized: Sequence[bytes],
    ) -> None:
        """`serialized` are the values of summary ops, whose tags come before those of `scalars`."""
        summary = tf.Summary.FromString(b"".join(serialized))
        taken = {value.tag for value in summary.value}
        for tag, value in scalars.items():
            if tag not in taken:
                summary.value.add(tag=tag, simple_value=value)
        for tag, values in histograms.items():
            summary.value.add(tag=tag, histo=histogram(values))
        self._write(step=step, summary=summary)

    def sync(self) -> None:
        with files.writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _write(self, **content: object) -> None:
        event = tf.Event(wall_time=time.time(), **content)
        files.write_all(self._file, record_index.framed(event.SerializeToString()))


class Scalar(NamedTuple):
    step: int
    tag: str
    value: float


class Restart(NamedTuple):
    """Training went back to this step, so what was logged from it on no longer counts."""

    step: int


def read_events(paths: Iterable[Path]) -> Iterator[Scalar | Restart]:
    """Streams the scalars of TensorFlow 1 and 2 summaries."""
    # A tensor summary may name its plugin only the first time that its tag is written.
    scalar_tags = set()
    for path in paths:
        for number, record in enumerate(_records(path)):
            try:
                event = tf.Event.FromString(record)
            except DecodeError:
                raise Failure(f"{path}, record {number}: this is not a TensorBoard event.") from None

            if event.session_log.status == tf.SessionLog.START:
                yield Restart(event.step)

            for value in event.summary.value:
                kind = value.WhichOneof("value")
                if value.metadata.plugin_data.plugin_name == "scalars":
                    scalar_tags.add(value.tag)

                if kind == "simple_value":
                    yield Scalar(event.step, value.tag, value.simple_value)
                elif kind == "tensor" and value.tag in scalar_tags:
                    yield Scalar(event.step, value.tag, float(tf.make_ndarray(value.tensor).item()))


def _records(path: Path) -> Iterator[bytes]:
    try:
        with suppress(record_index.CutShort):  # every killed run leaves one
            for offset in record_index.scan(path, longest=_LARGEST_EVENT):
                record = record_index.read_record(path, offset, longest=_LARGEST_EVENT)
                if record is None:
                    raise Failure("a checksum is wrong")
                yield record
    except Failure:
        warn(f"{path} is corrupt part of the way through; only what comes before is read.")
