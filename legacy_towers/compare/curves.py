"""Whether two runs are the same."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Failure, UsageError
from ..runs import description as run_file
from . import methods
from .read import read_curve
from .series import MEAN, Curve, Series

Source = str | os.PathLike[str] | Sequence[float] | np.ndarray

METHODS = ("auto", "steps", "smoothed")
_FIX_THE_START = ("--seed", "--shuffle", "--init_checkpoint", "data", "batch", "model")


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
    settings: dict[str, tuple[Any, Any]]
    notes: list[str]
    _judgement: methods.Judgement = field(repr=False, compare=False)
    _raw: tuple[np.ndarray, np.ndarray, np.ndarray] = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        worst = f"the worst error is {self.worst_error:.2g}, at step {self.worst_step}"
        if self.method == "smoothed":
            verdict = (
                "SAME within their noise"
                if self.same
                else f"DIFFERENT from about step {self.first_difference}: {worst}"
            )
        elif self.same:
            verdict = f"SAME: {worst if self.worst_error else 'every loss is identical'}"
        else:
            verdict = f"DIFFERENT from step {self.first_difference}: {worst}"
        how = "step by step" if self.method == "steps" else "as smoothed curves"
        lines = [
            verdict,
            f"compared {how}: {self.quantity}, {self.points} points in steps {self.first_step} to {self.last_step}",
        ]
        lines += [f"{name} differs: {a} in A, {b} in B" for name, (a, b) in self.settings.items()]
        return "\n".join(lines + self.notes)


def compare_curves(
    a: Source, b: Source, *, method: str = "auto", tolerance: float | None = None, tag: str | None = None
) -> Comparison:
    """Compares two loss curves, as `legacy-towers compare` does.

    >>> bool(compare_curves([2.3, 1.9, 1.6], [2.3, 1.9, 1.6]))
    True

    Args:
        a, b: A run folder, metrics.jsonl, event file, TensorBoard CSV or legacy log; or the mean
            losses of steps 0, 1, 2 and so on.
        method: "steps" for runs from the same weights and order, "smoothed" for others, or "auto".
            In a regression test say "steps", so that a changed start cannot pass as another seed.
        tolerance: Compare step by step, allowing this relative error at every step.
        tag: The scalar to read from event files, if not the loss.

    Raises:
        Failure: If a side cannot be read, or the two have too few steps in common.
    """
    if method not in METHODS or (tolerance is not None and (method == "smoothed" or not tolerance >= 0)):
        raise UsageError(f"method must be one of {', '.join(METHODS)}; a tolerance is at least 0, and is for steps.")
    first, second = _as_curve(a, tag), _as_curve(b, tag)
    shared = sorted(first.series.keys() & second.series.keys(), key=lambda quantity: (quantity != MEAN, quantity))
    names = [shared[0] if shared else min(curve.series, key=lambda q: q != MEAN) for curve in (first, second)]
    one, other = first.series[names[0]], second.series[names[1]]
    rounding, settings = (
        one.rounding + other.rounding,
        run_file.differences(first.description, second.description),
    )
    notes = [] if shared else ["the two files show different losses, which are alike only on average"]
    if one.steps[-1] != other.steps[-1]:
        notes.append(f"A ends at step {one.steps[-1]}, and B at step {other.steps[-1]}")

    raw = _common_steps(one, other)
    judgement = methods.step_by_step(*raw, rounding, tolerance)
    if method == "auto":
        ours = bool(first.description and second.description)
        stepwise = tolerance is not None or (shared and _started_alike(judgement, rounding, settings if ours else None))
        method = "steps" if stepwise else "smoothed"
    if method == "smoothed":
        raw = _nearest_steps(one, other)
    if len(raw[0]) < (methods.FEWEST_FOR_SMOOTHING if method == "smoothed" else 1):
        spans = [
            f"{c.name} has {len(s.steps)} in steps {s.steps[0]} to {s.steps[-1]}"
            for c, s in ((first, one), (second, other))
        ]
        raise Failure(f"too few losses in common to judge by the {method} method: {', and '.join(spans)}.")
    if method == "smoothed":
        judgement = methods.smoothed(*raw, rounding)
        notes += ["with so few points, only a gross difference would show"] * (len(raw[0]) < 40)

    worst = int(judgement.error.argmax())
    return Comparison(
        same=not judgement.failed.any(),
        method=method,
        quantity=" against ".join(dict.fromkeys(names)),
        points=len(raw[0]),
        first_step=int(raw[0][0]),
        last_step=int(raw[0][-1]),
        first_difference=int(judgement.steps[judgement.failed.argmax()]) if judgement.failed.any() else None,
        worst_error=float(judgement.error[worst]),
        worst_step=int(judgement.steps[worst]),
        settings=settings,
        notes=notes,
        _judgement=judgement,
        _raw=raw,
    )


def _as_curve(source: Source, tag: str | None) -> Curve:
    if isinstance(source, str | os.PathLike):
        return read_curve(Path(source), tag)
    if not len(source):
        raise Failure("a list of losses is empty.")
    series = Series()
    for step, loss in enumerate(source):
        series.add(step, loss)
    return Curve("the list", {MEAN: series})


def _started_alike(judgement: methods.Judgement, rounding: float, settings: dict[str, Any] | None) -> bool:
    """Whether the runs had the same weights and order: by their settings, or else by their first losses."""
    if not len(judgement.steps):
        return False
    if settings is not None and not settings.keys() & _FIX_THE_START:
        return True
    if not judgement.error.any():
        return True
    if settings and "--seed" in settings:
        return False
    size = abs(judgement.a[0])
    # Two printed decimals agree by chance too often for one loss to settle it.
    needed = 1 if rounding <= 1e-5 * size else 2
    return bool(abs(judgement.a[0] - judgement.b[0]) <= 1e-5 * size + rounding and not judgement.failed[:needed].any())


def _common_steps(one: Series, other: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (steps_a, a), (steps_b, b) = one.arrays(), other.arrays()
    steps, in_a, in_b = np.intersect1d(steps_a, steps_b, assume_unique=True, return_indices=True)
    return steps, a[in_a], b[in_b]


def _nearest_steps(one: Series, other: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both curves at the steps of the sparser, since two files may log at different cadences."""
    curves = one.arrays(), other.arrays()
    low, high = max(one.steps[0], other.steps[0]), min(one.steps[-1], other.steps[-1])
    steps = min((s[(s >= low) & (s <= high)] for s, _ in curves), key=len)
    a, b = (values[np.rint(np.interp(steps, s, np.arange(len(s)))).astype(int)] for s, values in curves)
    return steps, a, b
