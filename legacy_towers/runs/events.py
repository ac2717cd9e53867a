"""TensorBoard event files. Each launch adds one, and none is ever rewritten."""

import re
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from .. import files
from ..errors import Failure

PATTERN = "events.out.tfevents.*"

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
    def __init__(self, folder: Path, first_step: int, graph: tf.Graph) -> None:
        # TensorBoard reads files in the order of their names, whatever the clock has done.
        stamps = [int(m[1]) for f in folder.glob(PATTERN) if (m := re.search(r"tfevents\.(\d+)", f.name))]
        stamp = max(int(time.time()), max(stamps, default=0) + 1)
        self._path = folder / f"events.out.tfevents.{stamp}.{socket.gethostname()}"
        with self._writing():
            self._writer = tf.io.TFRecordWriter(str(self._path))
        self._write(file_version="brain.Event:2")
        # START makes TensorBoard forget later steps. It ignores a run's first, and old runs have none.
        for _ in range(2):
            self._write(step=first_step, session_log=tf.SessionLog(status=tf.SessionLog.START))
        if not stamps:
            self._write(graph_def=graph.as_graph_def().SerializeToString())

    def add(
        self,
        step: int,
        scalars: Mapping[str, float],
        histograms: Mapping[str, np.ndarray],
        serialized: Sequence[bytes],
    ) -> None:
        summary = tf.Summary.FromString(b"".join(serialized))
        taken = {value.tag for value in summary.value}
        for tag in scalars.keys() - taken:
            summary.value.add(tag=tag, simple_value=scalars[tag])
        for tag, values in histograms.items():
            summary.value.add(tag=tag, histo=histogram(values))
        self._write(step=step, summary=summary)

    def sync(self) -> None:
        files.sync(self._path)

    def close(self) -> None:
        with self._writing():
            self._writer.close()

    def _write(self, **content: object) -> None:
        with self._writing():
            self._writer.write(tf.Event(wall_time=time.time(), **content).SerializeToString())
            self._writer.flush()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise Failure(f"could not write {self._path}: {error.message.split('; ')[-1]}.") from None
