"""Judging runs that share their starting weights and example order. docs/compare.md explains it."""

import numpy as np

from .points import Judgement, Points

FEWEST_POINTS = 2

# The relative error that rounding may cause, by the steps since it began: it grows as training goes on.
_AGES = (0, 2, 9)
_ERRORS = np.array([1e-5, 2e-4, 2e-3, 2e-2])
_FLOAT32_ROUNDING = 2e-7

# Rounded losses show a shared start only if chance would agree so well this rarely,
# or if they agree on this many different values.
_COINCIDENCE = 1e-4
_DISTINCT_VALUES = 10


def judge(points: Points, tolerance: float | None) -> Judgement:
    size = _size(points)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.nan_to_num(abs(points.a - points.b) / size, nan=np.inf, posinf=np.inf)
        rounding = np.nan_to_num(points.rounding / size)
    both_nan = np.isnan(points.a) & np.isnan(points.b)
    error[(points.a == points.b) | both_nan] = 0

    if tolerance is None:
        # Runs that were equal until some step have had no rounding to grow before it.
        equal_so_far = np.logical_and.accumulate((error <= _FLOAT32_ROUNDING) & (rounding <= 1e-6))
        age = points.steps - points.steps[equal_so_far].max(initial=0)
        allowed = _ERRORS[np.searchsorted(_AGES, age)]
    else:
        allowed = np.full(len(points), float(tolerance))

    # A value exactly halfway between two printed ones must not fail on the arithmetic's own rounding.
    allowed = allowed + rounding * (1 + 1e-6)
    failed = (error > allowed) | np.isinf(error)
    return Judgement(points.steps, points.a, points.b, error, allowed, failed)


def _size(points: Points) -> np.ndarray:
    """What errors are relative to. A loss that passes through zero is no more exact there than elsewhere."""
    size = np.maximum(abs(points.a), abs(points.b))
    losses = points.losses
    if losses.size and losses.min() <= 0 <= losses.max():
        size = np.maximum(size, points.typical_size())
    return np.maximum(size, np.finfo(float).tiny)


def first_losses_agree(points: Points, judgement: Judgement) -> bool:
    """Whether the curves start so alike that the runs must have had the same weights and order."""
    size = _size(points)
    if judgement.failed[0]:
        return False
    if points.rounding[0] <= _ERRORS[0] * size[0]:
        return bool(judgement.error[0] <= _ERRORS[0] + points.rounding[0] / size[0])

    # The first loss is rounded, and any seed starts near 2.30 on ten classes. The next ones must show it.
    with np.errstate(invalid="ignore"):
        gap = abs(points.a - points.b)
    agrees = ~judgement.failed & (gap <= points.rounding * (1 + 1e-6) + 1e-3 * size)
    count = int(np.logical_and.accumulate(agrees).sum())
    if len(np.unique(points.a[:count])) >= _DISTINCT_VALUES:
        return True
    if count < 2 or points.finite.sum() < 4:
        return False

    # Two seeds agree at a step about as often as the margin fits into the curves' scatter.
    scatter = np.median(abs(np.diff(points.losses[:, 1 : count + 3], 2)), axis=1).min()
    margins = (gap + points.rounding)[1:count]
    chances = margins / np.maximum(scatter / 2, margins)
    return bool(np.prod(chances) < _COINCIDENCE)
