"""Reading a loss curve from a run folder or a file of any kind."""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np

from .. import files, text
from ..console import listing
from ..errors import Failure
from ..inputs import record_index
from ..runs import description, metrics, names
from . import printed, table
from .series import LAST_TOWER, MEAN, Curve, Rows, Series, quantity_of

# A progress bar redrawn for days, or a list of every op, makes very long lines in a saved log.
_LONGEST_LINE = 16 << 20
_LINES_BEFORE_ROWS = 30
_LOSS_TAG = re.compile(r"loss|tower__\d+/add_1_1|(tower_\d+/)?total_loss(_1)*")

_STEP = r"(\d{1,15})"
_LOSS = r"(-?(?:\d{1,40}(?:\.\d{0,40})?(?:[eE][-+]?\d{1,3})?|nan|inf))"
# Each legacy line, the loss that it shows, and the number that it gives the first step.
_LOG_LINES = (
    (re.compile(rf"step {_STEP}, loss = {_LOSS}(?=[ ,]|$)"), LAST_TOWER, 0),
    (re.compile(rf"Step {_STEP} run_train: loss = {_LOSS} "), LAST_TOWER, 0),
    (re.compile(rf"step {_STEP}, epoch \d+, loss {_LOSS},"), MEAN, 1),
)
_CAPSNET_LINE = re.compile(r"\d+\.\d+ \d+")


class NoLossTag(Failure):
    """The event files are healthy, but hold no loss, or not the tag that was asked for."""


def read_curve(
    source: str | os.PathLike[str], tag: str | None = None, *, start_tensorflow: Callable[[], None] = lambda: None
) -> Curve:
    """Reads the losses in a folder, or in a file whose kind is judged by its content.

    Args:
        source: A run folder or a file.
        tag: Chooses a scalar in event files, a key in metrics.jsonl or a column in a table.
        start_tensorflow: Called before event files are read. Nothing else needs TensorFlow.
    """
    path = files.local_path(source, "a run to compare")
    if path.is_dir():
        curve = _read_folder(path, tag, start_tensorflow)
        curve.name = str(path)
        curve.description = description.read(path)
        return curve
    if not path.is_file():
        raise Failure(f"there is no file or folder {path}.")
    if _holds_records(path):
        start_tensorflow()
        return _read_events([path], tag)
    return _read_text(path, tag)


def _holds_records(path: Path) -> bool:
    """Tells an event file from text by its content, whatever it was renamed to."""
    with path.open("rb") as file:
        header = file.read(record_index.HEADER_BYTES)
    return record_index.stated_length(header) is not None


def _read_folder(folder: Path, tag: str | None, start_tensorflow: Callable[[], None]) -> Curve:
    metrics_file = names.metrics(folder)
    event_files = names.event_files(folder)

    # The metrics have every step, so they come first. A tag that they lack may be a summary's.
    if metrics_file.is_file() and metrics_file.stat().st_size:
        curve = _read_metrics(text.numbered_lines(metrics_file, longest=_LONGEST_LINE), metrics_file, tag)
        if tag and not curve.has_tag and event_files:
            start_tensorflow()
            with suppress(NoLossTag):
                return _read_events(event_files, tag)
        return curve

    if not event_files:
        raise Failure(f"{folder} holds no {metrics_file.name} and no event file. Name the run's saved console log.")
    start_tensorflow()
    return _read_events(event_files, tag)


def _read_text(path: Path, tag: str | None) -> Curve:
    rest = text.numbered_lines(path, longest=_LONGEST_LINE, strip=False)
    first_lines = list(islice(rest, _LINES_BEFORE_ROWS))
    lines = chain(first_lines, rest)

    if first_lines and metrics.is_metrics_line(first_lines[0][1]):
        curve = _read_metrics(lines, path, tag)
        if path == names.metrics(path.parent):
            curve.description = description.read(path.parent)
        return curve

    heading = table.find_heading(first_lines, tag)
    if heading:
        return table.read_table(heading, lines, path, tag)
    return _read_log(lines, path)


def _read_metrics(lines: Iterable[tuple[int, str]], path: Path, tag: str | None) -> Curve:
    steps: dict[str, array[int]] = defaultdict(lambda: array("q"))
    values: dict[str, array[float]] = defaultdict(lambda: array("d"))
    tags: set[str] = set()
    for row in metrics.read_rows(lines, path):
        losses = {MEAN: row.loss, LAST_TOWER: row.tower_losses[-1]}
        losses |= {f"tower {index}": loss for index, loss in enumerate(row.tower_losses)}
        if tag and tag in row.scalars:
            losses[tag] = row.scalars[tag]
        tags.update(row.scalars)
        for name, loss in losses.items():
            steps[name].append(row.step)
            values[name].append(loss)

    def series(name: str) -> Series:
        rows = Rows(np.array(steps[name]), np.array(values[name]), np.zeros(len(steps[name])))
        return rows.in_step_order(path)

    if tag and tag in tags:
        return Curve(str(path), {MEAN: series(tag)}, has_tag=True, tags=sorted(tags))
    return Curve(str(path), {quantity: series(quantity) for quantity in steps}, tags=sorted(tags))


def _read_events(paths: list[Path], tag: str | None) -> Curve:
    from ..runs import events  # late, since it imports TensorFlow

    found: dict[str, Series] = defaultdict(Series)
    tags = set()
    for event in events.read_events(paths):
        if isinstance(event, events.Restart):
            for series in found.values():
                series.forget_from(event.step)
            continue

        tags.add(event.tag)
        is_wanted = event.tag == tag if tag else _LOSS_TAG.fullmatch(event.tag)
        if is_wanted:
            series = found[quantity_of(event.tag)]
            # Several tags of one step can stand for one quantity. The last counts, and that is no restart.
            if series.steps and series.steps[-1] == event.step:
                series.forget_from(event.step)
            series.add(event.step, event.value)

    filled = {quantity: series for quantity, series in found.items() if series.steps}
    if filled:
        return Curve(str(paths[0]), filled, has_tag=bool(tag), tags=sorted(tags))

    wanted = f"tag {tag}" if tag else "loss"
    advice = f"Choose one of its scalars with --tag: {listing(sorted(tags), 12)}." if tags else "It has no scalars."
    raise NoLossTag(f"{listing(paths, 1)} holds no {wanted}. {advice}")


def _read_log(lines: Iterable[tuple[int, str]], path: Path) -> Curve:
    """From what the legacy scripts printed."""
    steps: dict[str, list[int]] = defaultdict(list)
    losses: dict[str, list[str]] = defaultdict(list)
    has_timings = False
    line = ""
    for _, raw_line in lines:
        line = raw_line.strip()
        if _CAPSNET_LINE.fullmatch(line):
            has_timings = True
        if "loss" not in line:
            continue
        for pattern, quantity, first_step in _LOG_LINES:
            # A log saved without line ends has many steps on one line.
            for step, loss in pattern.findall(line):
                steps[quantity].append(int(step) - first_step)
                losses[quantity].append(loss)

    for quantity in steps:
        if _is_cut_short(line, losses[quantity]):
            del steps[quantity][-1], losses[quantity][-1]

    if steps:
        return Curve(
            str(path), {quantity: _logged_series(steps[quantity], losses[quantity], path) for quantity in steps}
        )
    if has_timings:
        raise Failure(f"{path} is a CapsNet log, which has times and no losses. Compare the event file in its logdir.")
    raise Failure(
        f"{path} holds no losses in a format that is known. "
        "If it is your script's own log, copy it into a CSV file with the columns step and loss, "
        "or step and last_tower_loss if the script printed only the last tower's."
    )


def _is_cut_short(last_line: str, losses: list[str]) -> bool:
    """Whether the log ends in the middle of a loss, which then has fewer decimals than the one before."""
    if len(losses) < 2 or not last_line.endswith(losses[-1]) or losses[-1].endswith(("nan", "inf")):
        return False
    before, last = (len(loss.partition(".")[2]) for loss in losses[-2:])
    return last < before


def _logged_series(steps: list[int], losses: list[str], path: Path) -> Series:
    values = np.array([float(loss) for loss in losses])
    rows = Rows(np.array(steps), values, printed.rounding(losses))

    # Log viewers export the newest line first, and no run restarts that often.
    moves = np.diff(rows.steps)
    if 3 * np.sum(moves < 0) > len(steps):
        return rows.in_step_order(path)
    return rows.as_logged()
