"""A run's losses, as one of its files records them."""

from array import array
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Which loss a series is. A file may hold several, and a tower's own is "tower N".
MEAN, LAST_TOWER = "mean over towers", "last tower"


@dataclass
class Series:
    """Losses by step, in compact arrays."""

    steps: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    rounding: float = 0.0  # how far printing may have moved a value

    def add(self, step: int, value: float) -> None:
        """A step that goes back is a restart, and replaces what had come after it."""
        if self.steps and step <= self.steps[-1]:
            self.forget_from(step)
        self.steps.append(step)
        self.values.append(value)

    def forget_from(self, step: int) -> None:
        kept = bisect_left(self.steps, step)
        del self.steps[kept:], self.values[kept:]

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.steps), np.array(self.values)


@dataclass
class Curve:
    name: str
    series: dict[str, Series]
    description: dict[str, Any] = field(default_factory=dict)  # run.json, for a run of ours
