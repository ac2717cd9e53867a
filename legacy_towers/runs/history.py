"""Reading what a run logged: the rows of metrics.jsonl, and the scalars in its event files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..console import warn
from ..errors import Failure
from ..inputs import record_index

_LARGEST_EVENT = 2 << 30


class Metrics(NamedTuple):
    """One row of metrics.jsonl."""

    step: int
    loss: float
    tower_losses: list[float]
    scalars: dict[str, float]  # every top-level number but the step, named losses included


class Scalar(NamedTuple):
    step: int
    tag: str
    value: float


class Restart(NamedTuple):
    """Training went back to this step, so what was logged from it on no longer counts."""

    step: int


def is_metrics_line(line: str) -> bool:
    return line.lstrip().startswith("{") and '"step"' in line


def read_metrics(lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Metrics]:
    """Parses numbered lines. A crash or a live run leaves a torn last line, which is skipped."""
    torn_line = None
    is_empty = True
    for number, line in lines:
        if torn_line:
            raise _bad_line(path, torn_line)
        try:
            row = _parse_metrics(line)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            torn_line = number
            continue
        is_empty = False
        yield row

    if is_empty:
        raise _bad_line(path, torn_line or 1)


def _bad_line(path: Path, number: int) -> Failure:
    return Failure(f"{path}, line {number}: expected JSON with a step and a loss.")


def _parse_metrics(line: str) -> Metrics:
    row = json.loads(line)
    step = int(row.pop("step"))
    if step.bit_length() > 62:
        raise OverflowError

    loss = float(row["loss"])
    tower_losses = [float(value) for value in row.get("tower_losses") or [loss]]
    scalars = {name: float(value) for name, value in row.items() if type(value) in (int, float)}
    return Metrics(step, loss, tower_losses, scalars)


def holds_records(path: Path) -> bool:
    """Tells an event file from text by its content, whatever it was renamed to."""
    with path.open("rb") as file:
        header = file.read(record_index.HEADER_BYTES)
    return record_index.stated_length(header) is not None


def read_events(paths: Iterable[Path]) -> Iterator[Scalar | Restart]:
    """Streams the scalars of TensorFlow 1 and 2 summaries. Only this reader needs TensorFlow."""
    import tensorflow.compat.v1 as tf
    from google.protobuf.message import DecodeError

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
