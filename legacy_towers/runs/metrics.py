"""Writing and reading metrics.jsonl: one line per step, each step once."""

import json
import math
import mmap
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..errors import Failure

_FIELDS = ("step", "loss", "tower_losses", "learning_rate", "seconds")


def check_loss_names(names: Iterable[str], first_update_loss: str) -> None:
    """Named losses stand beside the fixed fields, and may not hide one."""
    for name in names:
        is_the_loss = name == "loss" and first_update_loss == "loss"
        if name in _FIELDS and not is_the_loss:
            raise Failure(f"a loss cannot be named {name!r}, which has another meaning in the metrics. Rename it.")


def is_foreign(path: Path) -> bool:
    """Whether some other program wrote a file of this name."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        return b'"tower_losses"' not in file.read(200)


class MetricsFile:
    """Opening it trims the lines from `first_step` on."""

    def __init__(self, path: Path, first_step: int) -> None:
        self._path = path
        with files.writing(path):
            length = length_before(path, first_step)
            self._file = path.open("ab", buffering=0)
            self._file.truncate(length)

    def append(
        self,
        step: int,
        loss: float,
        tower_losses: Sequence[float],
        learning_rate: float | None,
        seconds: float,
        named_losses: Mapping[str, float],
    ) -> None:
        row = dict(zip(_FIELDS, (step, loss, tower_losses, learning_rate, seconds)))
        # A metric that is only reported need not be finite, and JSON has no NaN.
        row |= {name: value if math.isfinite(value) else None for name, value in named_losses.items()}
        files.write_all(self._file, json.dumps(row).encode() + b"\n")

    def sync(self) -> None:
        with files.writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def length_before(path: Path, step: int) -> int:
    """The bytes of the file that describe earlier steps. It reads only the lines after them."""
    if not step or not path.exists() or not path.stat().st_size:
        return 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        while end:
            start = text.rfind(b"\n", 0, end - 1) + 1
            try:
                if json.loads(text[start:end])["step"] < step:
                    break
            except (ValueError, KeyError, TypeError):
                pass  # torn by a crash
            end = start
        return end


class Row(NamedTuple):
    """One row of metrics.jsonl."""

    step: int
    loss: float
    tower_losses: list[float]
    scalars: dict[str, float]  # every top-level number but the step, named losses included


def is_metrics_line(line: str) -> bool:
    return line.lstrip().startswith("{") and '"step"' in line


def read_rows(lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Row]:
    """Parses numbered lines. A crash or a live run leaves a torn last line, which is skipped."""
    torn_line = None
    is_empty = True
    for number, line in lines:
        if torn_line:
            raise _bad_line(path, torn_line)
        try:
            row = _parse_row(line)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            torn_line = number
            continue
        is_empty = False
        yield row

    if is_empty:
        raise _bad_line(path, torn_line or 1)


def _bad_line(path: Path, number: int) -> Failure:
    return Failure(f"{path}, line {number}: expected JSON with a step and a loss.")


def _parse_row(line: str) -> Row:
    row = json.loads(line)
    step = int(row.pop("step"))
    if step.bit_length() > 62:
        raise OverflowError

    loss = float(row["loss"])
    tower_losses = [float(value) for value in row.get("tower_losses") or [loss]]
    scalars = {name: float(value) for name, value in row.items() if type(value) in (int, float)}
    return Row(step, loss, tower_losses, scalars)
