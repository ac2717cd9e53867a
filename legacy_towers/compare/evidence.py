"""Whether two curves have enough in common for a verdict, and what weakens it."""

import numpy as np

from ..console import counted
from ..errors import Failure
from .points import Points
from .series import Series

_FEW_FOR_SMOOTHING = 40
_COARSE_ROUNDING = 0.05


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
