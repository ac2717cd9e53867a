"""Two runs' losses at the same steps: pairing them, and whether there are enough of them for a verdict."""

from dataclasses import dataclass

import numpy as np

from ..console import counted
from ..errors import Failure
from .series import Series

_FEW_FOR_SMOOTHING = 40
_COARSE_ROUNDING = 0.05


@dataclass(frozen=True)
class Points:
    """Both runs' losses at the same steps."""

    steps: np.ndarray
    a: np.ndarray
    b: np.ndarray
    rounding: np.ndarray  # of both values together

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def finite(self) -> np.ndarray:
        return np.isfinite(self.a) & np.isfinite(self.b)

    @property
    def losses(self) -> np.ndarray:
        """The pairs that are finite, as a row for each run."""
        return np.stack([self.a, self.b])[:, self.finite]

    def typical_size(self) -> float:
        """The smaller curve's, so that a run that blows up does not set the scale."""
        return float(np.median(abs(self.losses), axis=1).min())


@dataclass(frozen=True)
class Judgement:
    """What a method saw at each step or window."""

    steps: np.ndarray
    a: np.ndarray
    b: np.ndarray
    error: np.ndarray
    allowed: np.ndarray
    failed: np.ndarray


def at_common_steps(one: Series, other: Series) -> Points:
    steps, in_one, in_other = np.intersect1d(one.steps, other.steps, assume_unique=True, return_indices=True)
    return _pair(steps, one, in_one, other, in_other)


def at_nearest_steps(one: Series, other: Series) -> Points:
    """Both curves at the steps of the sparser, since two files may log at different cadences."""
    both_steps = [np.array(one.steps), np.array(other.steps)]
    start = max(one.steps[0], other.steps[0])
    end = min(one.steps[-1], other.steps[-1])
    overlaps = [own[(own >= start) & (own <= end)] for own in both_steps]
    steps = min(overlaps, key=len)

    # A step inside a long gap in the other log has no partner.
    cadence = max(np.median(np.diff(own)) if len(own) > 1 else 0 for own in both_steps)
    has_partner = np.ones(len(steps), bool)
    nearest = []
    for own in both_steps:
        rows = np.rint(np.interp(steps, own, np.arange(len(own)))).astype(int)
        has_partner &= abs(own[rows] - steps) <= cadence
        nearest.append(rows)
    return _pair(steps[has_partner], one, nearest[0][has_partner], other, nearest[1][has_partner])


def _pair(steps: np.ndarray, one: Series, in_one: np.ndarray, other: Series, in_other: np.ndarray) -> Points:
    a = np.array(one.values)[in_one]
    b = np.array(other.values)[in_other]
    rounding = np.array(one.rounding)[in_one] + np.array(other.rounding)[in_other]
    return Points(steps, a, b, rounding)


def shortfall(points: Points, one: Series, other: Series, fewest: int) -> str | None:
    """Why these points cannot carry a verdict, or None if they can."""
    # A NaN against a number is evidence of a difference. Two NaNs are evidence of nothing.
    usable = int(np.sum(np.isfinite(points.a) | np.isfinite(points.b)))
    shorter = min(len(one.steps), len(other.steps))
    needed = max(fewest, (shorter + 1) // 2)
    if usable < needed:
        return f"they have too few finite losses in common ({usable}, and {needed} are needed)"

    # Two logs that print 0.00 throughout agree on nothing.
    is_hidden = np.maximum(abs(points.a), abs(points.b)) < points.rounding / 2
    if np.sum(~is_hidden) < 2:
        return "their losses are printed with too few digits to tell them from zero"
    return None


def too_little(method: str, reason: str, sides: list[tuple[str, Series]]) -> Failure:
    spans = [f"{name} has {len(side.steps)} in steps {side.steps[0]} to {side.steps[-1]}" for name, side in sides]
    return Failure(f"there is too little to judge by the {method} method: {reason}. {', and '.join(spans)}.")


def caveats(points: Points, one: Series, other: Series, method: str) -> list[str]:
    """What weakens a verdict on these points."""
    notes = []
    if one.steps[-1] != other.steps[-1]:
        notes.append(f"A ends at step {one.steps[-1]}, and B at step {other.steps[-1]}")

    for side, series in (("A", one), ("B", other)):
        if series.replaced:
            notes.append(f"{side} restarts, and its later attempts replace {counted(series.replaced, 'point')}")
        is_finite = np.isfinite(series.values)
        if not is_finite.all():
            notes.append(f"{side}'s loss is first not finite at step {series.steps[int(is_finite.argmin())]}")

    if np.mean(points.rounding > _COARSE_ROUNDING * abs(points.a)) > 0.5:
        notes.append("most losses are printed with so few digits that a small difference would not show")
    if method == "smoothed" and len(points) < _FEW_FOR_SMOOTHING:
        notes.append("with so few points, only a gross difference would show")
    return notes
