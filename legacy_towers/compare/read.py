"""Reading losses from run folders, metrics, event files, TensorBoard's CSV and console logs."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path

from .. import runtime
from ..console import listing, warn
from ..errors import Failure
from ..inputs import record_index
from ..runs import description as run_file
from ..text import numbered_lines
from .series import LAST_TOWER, MEAN, Curve, Series

Lines = Iterable[tuple[int, str]]

# A progress bar redrawn for days, or a list of every op, makes very long lines in a saved log.
_LONGEST_LINE = 16 << 20
_LARGEST_EVENT = 2 << 30
_NUMBER = r"(-?(?:\d{1,40}(?:\.\d{0,40})?(?:[eE][-+]?\d{1,3})?|nan|inf))"
# Each legacy line, the loss that it shows, and the number that it gives the first step.
_LOG_LINES = (
    (re.compile(rf"step (\d{{1,15}}), loss = {_NUMBER}(?=[ ,])"), LAST_TOWER, 0),
    (re.compile(rf"Step (\d{{1,15}}) run_train: loss = {_NUMBER} "), LAST_TOWER, 0),
    (re.compile(rf"step (\d{{1,15}}), epoch \d+, loss {_NUMBER},"), MEAN, 1),
)
_CAPSNET_LINE = re.compile(r"\d+\.\d+ \d+")
_LOSS_TAG = re.compile(r"loss|tower__\d+/add_1_1|(tower_\d+/)?total_loss(_1)*")


def read_curve(path: Path, tag: str | None = None) -> Curve:
    """Streams the file, whose kind is judged by its content. `tag` picks a scalar in event files."""
    if path.is_dir():
        metrics, events = path / "metrics.jsonl", sorted(path.glob("*tfevents*"))
        if metrics.is_file() and metrics.stat().st_size and not tag:
            series = _from_metrics(numbered_lines(metrics), metrics)
        elif events:
            series = _from_events(events, tag)
        else:
            raise Failure(f"{path} holds no metrics.jsonl and no event file. Name the run's saved console log.")
        return Curve(str(path), series, run_file.read(path))
    if not path.is_file():
        raise Failure(f"there is no file or folder {path}.")
    with path.open("rb") as file:
        if record_index.stated_length(file.read(record_index.HEADER_BYTES)) is not None:
            return Curve(str(path), _from_events([path], tag))
    lines = numbered_lines(path, longest=_LONGEST_LINE)
    head = list(islice(lines, 10))
    if head and head[0][1].startswith("{") and '"step"' in head[0][1]:
        described = run_file.read(path.parent) if path.name == "metrics.jsonl" else {}
        return Curve(str(path), _from_metrics(chain(head, lines), path), described)
    for row, (_, line) in enumerate(head):
        if {"step", "value"} <= set(re.findall(r"\w+", line.lower())) and len(line) < 200:
            return Curve(str(path), _from_csv(line, chain(head[row + 1 :], lines), path))
    return Curve(str(path), _from_log(chain(head, lines), path))


def _from_metrics(lines: Lines, path: Path) -> dict[str, Series]:
    found: dict[str, Series] = defaultdict(Series)
    torn = None
    for number, line in lines:
        if torn:
            break
        try:
            row = json.loads(line)
            step, towers = int(row["step"]), row.get("tower_losses") or [row["loss"]]
            found[MEAN].add(step, float(row["loss"]))
            # Legacy files show only the first tower or the last.
            found["tower 0"].add(step, float(towers[0]))
            found[LAST_TOWER].add(step, float(towers[-1]))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            torn = number  # forgiven only as the last line, which a crash or a live run leaves
    else:
        if found[LAST_TOWER].steps:
            return found
    raise Failure(f"{path}, line {torn or 1}: expected JSON with a step and a loss.")


def _quantity(tag: str) -> str:
    if re.search(r"tower__\d+.add_1_1", tag):
        return LAST_TOWER
    tower = re.search(r"tower_(\d+)", tag)
    return f"tower {tower[1]}" if tower else MEAN


def _from_events(paths: list[Path], tag: str | None) -> dict[str, Series]:
    runtime.start_tensorflow()
    import tensorflow.compat.v1 as tf
    from google.protobuf.message import DecodeError

    found: dict[str, Series] = defaultdict(Series)
    scalars = set()
    for path in paths:
        for number, record in enumerate(_event_records(path)):
            try:
                event = tf.Event.FromString(record)
            except DecodeError:
                raise Failure(f"{path}, record {number}: this is not a TensorBoard event.") from None
            if event.session_log.status == tf.SessionLog.START:
                for series in found.values():
                    series.forget_from(event.step)
            for value in event.summary.value:
                kind = value.WhichOneof("value")
                if kind == "simple_value" or (kind == "tensor" and value.metadata.plugin_data.plugin_name == "scalars"):
                    scalars.add(value.tag)
                if value.tag in scalars and (value.tag == tag if tag else _LOSS_TAG.fullmatch(value.tag)):
                    loss = value.simple_value if kind == "simple_value" else float(tf.make_ndarray(value.tensor))
                    found[_quantity(value.tag)].add(event.step, loss)
    if not any(series.steps for series in found.values()):
        choice = (
            f"Choose one of its scalars with --tag: {listing(sorted(scalars), 12)}."
            if scalars
            else "It has no scalars."
        )
        raise Failure(f"{listing(paths, 1)} holds no {f'tag {tag}' if tag else 'loss'}. {choice}")
    return {quantity: series for quantity, series in found.items() if series.steps}


def _event_records(path: Path) -> Iterator[bytes]:
    try:
        with suppress(record_index.CutShort):  # every killed run leaves one
            for offset in record_index.scan(path, longest=_LARGEST_EVENT):
                if (record := record_index.read_record(path, offset, longest=_LARGEST_EVENT)) is None:
                    raise Failure("a checksum is wrong")
                yield record
    except Failure:
        warn(f"{path} is corrupt part of the way through; only what comes before is read.")


def _from_csv(heading: str, lines: Lines, path: Path) -> dict[str, Series]:
    separator = max(",;\t|", key=heading.count)

    def cells(line: str) -> list[str]:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]

    names = [name.lower() for name in cells(heading)]
    series = Series()
    for number, line in lines:
        try:
            if not any(row := cells(line)) or line == heading:
                continue
            if any(row[len(names) :]):
                raise ValueError
            step, value = row[names.index("step")], row[names.index("value")].replace(",", ".")
            series.add(int(re.sub(r"[.,]0{1,2}$|[.,\s'](?=\d{3})", "", step)), float(value))
        except (ValueError, IndexError, OverflowError, csv.Error):
            raise Failure(f"{path}, line {number}: expected a step and a value, found {line[:80]!r}.") from None
        series.rounding = min(series.rounding or 1, _rounding(value))
    if not series.steps:
        raise Failure(f"{path} has a heading and no rows.")
    # TensorBoard puts the tag in the file's name.
    return {_quantity(path.name): series}


def _from_log(lines: Lines, path: Path) -> dict[str, Series]:
    found: dict[str, Series] = defaultdict(Series)
    timings = False
    for _, line in lines:
        timings = timings or bool(_CAPSNET_LINE.fullmatch(line))
        for pattern, quantity, first in _LOG_LINES if "loss" in line else ():
            if match := pattern.search(line):
                series = found[quantity]
                series.add(int(match[1]) - first, float(match[2]))
                series.rounding = min(series.rounding or 1, _rounding(match[2]))
    if found:
        return found
    if timings:
        raise Failure(f"{path} is a CapsNet log, which has times and no losses. Compare the event file in its logdir.")
    raise Failure(f"{path} holds no losses: it is no metrics.jsonl, event file, TensorBoard CSV or legacy log.")


def _rounding(printed: str) -> float:
    exponent = Decimal(printed).as_tuple().exponent
    return 0.5 * 10.0 ** min(exponent, 0) if isinstance(exponent, int) else 1.0
