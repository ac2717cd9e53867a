"""Whether two runs are the same."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..console import listing
from ..errors import Failure, UsageError
from ..runs import description
from . import smoothed, stepwise
from .points import Judgement, Points, at_common_steps, at_nearest_steps, caveats, shortfall, too_little
from .read import read_curve
from .series import MEAN, Curve, Series

Source = str | os.PathLike[str] | Sequence[float] | np.ndarray

METHODS = ("auto", "steps", "smoothed")
# The settings that decide the starting weights and the order of the examples.
_FIX_THE_START = ("--seed", "--shuffle", "--init_checkpoint", "data", "batch", "model")
_ROUNDING_WORTH_NAMING = 1e-3
_WEAKNESS_OF_SMOOTHING = (
    "this is a weak check, meant for runs with different weights or orders of examples. It can pass a learning rate "
    "that is two or three times too high. --verify and --method=steps are strict"
)


@dataclass(frozen=True)
class Comparison:
    """The verdict on two runs. It is true where they are the same, and prints as a short report.

    Attributes:
        same: The verdict.
        method: "steps" or "smoothed".
        quantity: Which loss was compared.
        points, first_step, last_step: What both runs have.
        first_difference: The step at which they depart, or None.
        worst_error, worst_step: The largest relative error.
        settings: What differs between two runs of this package, as pairs of values.
        notes: What weakens the verdict.
    """

    same: bool
    method: str
    quantity: str
    points: int
    first_step: int
    last_step: int
    first_difference: int | None
    worst_error: float
    worst_step: int
    settings: description.Differences
    notes: list[str]
    _judgement: Judgement = field(repr=False, compare=False)
    _points: Points = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        how = "step by step" if self.method == "steps" else "as smoothed curves"
        span = f"{self.points} points in steps {self.first_step} to {self.last_step}"
        lines = [self._verdict(), f"compared {how}: {self.quantity}, {span}"]
        lines += [f"{name} differs: {a} in A, {b} in B" for name, (a, b) in self.settings.items()]
        if self.same and self.method == "smoothed":
            lines.append(_WEAKNESS_OF_SMOOTHING)
        return "\n".join(lines + self.notes)

    def _verdict(self) -> str:
        worst = f"the worst error is {self.worst_error:.2g}, at step {self.worst_step}"
        if not self.same:
            where = "step" if self.method == "steps" else "about step"
            return f"DIFFERENT from {where} {self.first_difference}: {worst}"
        if self.method == "smoothed":
            return "SAME within their noise"
        if self._points.rounding.any() and self.worst_error > _ROUNDING_WORTH_NAMING:
            return f"SAME: {worst}, which includes the rounding of the printed losses"
        return f"SAME: {worst}" if self.worst_error else "SAME: every loss is identical"


def compare_curves(
    a: Source, b: Source, *, method: str = "auto", tolerance: float | None = None, tag: str | None = None
) -> Comparison:
    """Compares two loss curves, as `legacy-towers compare` does.

    >>> bool(compare_curves([2.3, 1.9, 1.6], [2.3, 1.9, 1.6]))
    True

    Args:
        a, b: A run folder, metrics.jsonl, event file, CSV or legacy log; or the mean
            losses of steps 0, 1, 2 and so on.
        method: "steps" for runs from the same weights and order, "smoothed" for others, or "auto".
            In a regression test say "steps", so that a changed start cannot pass as another seed.
        tolerance: Compare step by step, allowing this relative error at every step.
        tag: The scalar in event files, key in metrics.jsonl or CSV column to read, if not the loss.

    Raises:
        Failure: If a side cannot be read, or the two have too little in common to judge.
    """
    check_method(method, tolerance)
    return compare(_as_curve(a, tag), _as_curve(b, tag), method, tolerance, tag)


def check_method(method: str, tolerance: float | None) -> None:
    has_bad_tolerance = tolerance is not None and (method == "smoothed" or not tolerance >= 0)
    if method not in METHODS or has_bad_tolerance:
        raise UsageError(f"method must be one of {', '.join(METHODS)}; a tolerance is at least 0, and is for steps.")


def compare(first: Curve, second: Curve, method: str, tolerance: float | None, tag: str | None) -> Comparison:
    """The verdict on two curves that have been read."""
    notes = _check_tag(first, second, tag)
    settings = description.differences(first.description, second.description)

    # Take a loss that both sides hold, if there is one.
    quantities = _choose_quantities(first, second)
    one = first.series[quantities[0]]
    other = second.series[quantities[1]]
    is_one_quantity = quantities[0] == quantities[1]
    if not is_one_quantity:
        notes.append(f"A and B record different quantities ({' and '.join(quantities)}), which agree only on average")

    # Runs with one start are compared step by step.
    if method == "auto" and tolerance is None:
        known_settings = settings if first.description and second.description else None
        is_stepwise = is_one_quantity and _started_alike(one, other, known_settings)
    else:
        is_stepwise = method != "smoothed"
    method = "steps" if is_stepwise else "smoothed"

    # No verdict without enough evidence.
    sides = [(first.name, one), (second.name, other)]
    points = at_common_steps(one, other) if is_stepwise else at_nearest_steps(one, other)
    fewest = stepwise.FEWEST_POINTS if is_stepwise else smoothed.FEWEST_POINTS
    reason = shortfall(points, one, other, fewest)
    if reason:
        raise too_little(method, reason, sides)

    judgement = stepwise.judge(points, tolerance) if is_stepwise else smoothed.judge(points)
    same = not judgement.failed.any()
    if same and not is_stepwise and smoothed.is_too_noisy(judgement):
        reason = f"{len(points)} losses this noisy would hide a fourfold difference"
        raise too_little(method, reason, sides)

    if not same and is_stepwise and quantities == (MEAN, MEAN):
        notes += _doubts_about_the_mean(first, second)

    worst = int(judgement.error.argmax())
    return Comparison(
        same=same,
        method=method,
        quantity=" against ".join(dict.fromkeys(quantities)),
        points=len(points),
        first_step=int(points.steps[0]),
        last_step=int(points.steps[-1]),
        first_difference=None if same else int(judgement.steps[judgement.failed.argmax()]),
        worst_error=float(judgement.error[worst]),
        worst_step=int(judgement.steps[worst]),
        settings=settings,
        notes=notes + caveats(points, one, other, method),
        _judgement=judgement,
        _points=points,
    )


def _as_curve(source: Source, tag: str | None) -> Curve:
    if isinstance(source, str | os.PathLike):
        return read_curve(source, tag)
    if not len(source):
        raise Failure("a list of losses is empty.")

    series = Series()
    for step, loss in enumerate(source):
        series.add(step, loss)
    return Curve("the list", {MEAN: series})


def _check_tag(first: Curve, second: Curve, tag: str | None) -> list[str]:
    """A tag may suit one side only, whose partner then gives its loss. Returns the notes that say so."""
    if not tag or tag == "loss":
        return []

    lacking = [curve for curve in (first, second) if not curve.has_tag]
    both_are_ours = first.description and second.description
    if len(lacking) == 2 or (lacking and both_are_ours):
        curve = max(lacking, key=lambda curve: len(curve.tags))
        advice = f" Choose one with --tag: {listing(curve.tags, 12)}." if curve.tags else ""
        raise Failure(f"{curve.name} holds no tag {tag}.{advice}")
    return [f"{curve.name} names no {tag}, so its loss was compared" for curve in lacking]


def _doubts_about_the_mean(first: Curve, second: Curve) -> list[str]:
    """A table that names no tower is read as the mean, although many scripts printed only one tower's loss."""
    return [
        f"{table.name} was read as the mean over the towers. If it is one tower's loss, "
        "name its column last_tower_loss, or tower_0_loss and so on"
        for table, run in ((first, second), (second, first))
        if table.is_table and "tower 1" in run.series
    ]


def _choose_quantities(first: Curve, second: Curve) -> tuple[str, str]:
    def mean_first(quantity: str) -> tuple[bool, str]:
        return quantity != MEAN, quantity

    shared = first.series.keys() & second.series.keys()
    return min(shared or first.series, key=mean_first), min(shared or second.series, key=mean_first)


def _started_alike(one: Series, other: Series, settings: description.Differences | None) -> bool:
    """Whether the runs had the same weights and order: by their settings, or else by their first losses."""
    points = at_common_steps(one, other)
    if shortfall(points, one, other, stepwise.FEWEST_POINTS):
        return False
    if settings is not None and not settings.keys() & _FIX_THE_START:
        return True

    judgement = stepwise.judge(points, tolerance=None)
    if not judgement.error.any():
        return True
    if settings and "--seed" in settings:
        return False

    # Rounded losses that never part need no smoothing.
    starts_within_rounding = points.finite[0] and abs(points.a[0] - points.b[0]) <= points.rounding[0]
    if starts_within_rounding and not judgement.failed.any():
        return True
    return stepwise.first_losses_agree(points, judgement)
