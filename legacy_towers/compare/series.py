"""A run's losses, as one of its files records them."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..errors import Failure
from ..runs.description import Description

# Which loss a series is. A file may hold several, and a tower's own is "tower N".
MEAN = "mean over towers"
LAST_TOWER = "last tower"


@dataclass
class Series:
    """Losses by step, in compact arrays."""

    steps: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    rounding: "array[float]" = field(default_factory=lambda: array("d"))  # how far printing may have moved each
    replaced: int = 0  # values that a restart discarded

    def add(self, step: int, value: float, rounding: float = 0.0) -> None:
        """A step that goes back is a restart, and replaces what had come after it."""
        if self.steps and step <= self.steps[-1]:
            self.replaced += self.forget_from(step)
        self.steps.append(step)
        self.values.append(value)
        self.rounding.append(rounding)

    def forget_from(self, step: int) -> int:
        """Returns how many values went."""
        kept = bisect_left(self.steps, step)
        forgotten = len(self.steps) - kept
        for column in (self.steps, self.values, self.rounding):
            del column[kept:]
        return forgotten


@dataclass
class Curve:
    """All the losses that one file or run folder holds, by which loss each is."""

    name: str
    series: dict[str, Series]
    description: Description = field(default_factory=dict)  # run.json, for a run of ours
    is_table: bool = False
    has_tag: bool = False  # whether the tag that was asked for chose the series
    tags: list[str] = field(default_factory=list)  # what a tag could choose


def quantity_of(tag: str) -> str:
    """Which loss a summary tag stands for."""
    if re.search(r"tower__\d+.add_1_1|last[ _-]tower", tag, re.IGNORECASE):
        return LAST_TOWER
    tower = re.search(r"tower[ _](\d+)", tag, re.IGNORECASE)
    return f"tower {tower[1]}" if tower else MEAN


@dataclass(frozen=True)
class Rows:
    """Steps and losses in a file's own order, which a spreadsheet may have changed."""

    steps: np.ndarray
    values: np.ndarray
    rounding: np.ndarray

    def as_logged(self, order: Sequence[int] | np.ndarray | slice = slice(None)) -> Series:
        """Takes the rows as training wrote them: a step that goes back is a restart."""
        series = Series()
        for step, value, rounding in zip(self.steps[order], self.values[order], self.rounding[order]):
            series.add(int(step), value, rounding)
        return series

    def in_step_order(self, path: Path, wall_times: np.ndarray | None = None) -> Series:
        """Keeps every row, in whatever order they come, unless a restart clearly replaced it."""
        if wall_times is not None and len(np.unique(wall_times)) == len(wall_times):
            by_time = np.argsort(wall_times)
            if _has_long_ascents(self.steps[by_time]):
                return self.as_logged(by_time)

        # Where each step has one loss, the order of the rows does not matter.
        _, first_rows, step_of_row = np.unique(self.steps, return_index=True, return_inverse=True)
        first_values = self.values[first_rows][step_of_row]
        conflicts = ~np.isclose(self.values, first_values, rtol=0, atol=0, equal_nan=True)
        if not conflicts.any():
            return self.as_logged(first_rows)

        if _has_long_ascents(self.steps):
            return self.as_logged()
        raise Failure(
            f"{path} has several losses for step {self.steps[conflicts][0]}, and the order of its rows is ambiguous. "
            "Keep one row per step, or save the rows in the order in which they were logged."
        )


def _has_long_ascents(steps: np.ndarray) -> bool:
    """Whether the steps rise, but for restarts. Sorted or interleaved rows turn back all the time."""
    restarts = np.flatnonzero(np.diff(steps) <= 0) + 1
    lengths = np.diff([0, *restarts, len(steps)])
    return bool(lengths.min() >= 2 and lengths.mean() >= 3)
