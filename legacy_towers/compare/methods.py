"""The two ways to judge a pair of curves. docs/compare.md explains both."""

from dataclasses import dataclass

import numpy as np

# The relative error that rounding may cause, by the steps since it began: it grows as training goes on.
_AGES, _ERRORS = (0, 2, 9), np.array([1e-5, 2e-4, 2e-3, 2e-2])
_FLOAT32_ROUNDING = 2e-7

_WINDOW_GROWTH, _WINDOW_POINTS = 1.25, 5
_STRETCH, _STANDARD_ERRORS, _SHARE_OF_RANGE = 2.0, 3.0, 0.1
FEWEST_FOR_SMOOTHING = 4


@dataclass(frozen=True)
class Judgement:
    """What a method saw at each step or window."""

    steps: np.ndarray
    a: np.ndarray
    b: np.ndarray
    error: np.ndarray
    allowed: np.ndarray
    failed: np.ndarray


def step_by_step(
    steps: np.ndarray, a: np.ndarray, b: np.ndarray, rounding: float, tolerance: float | None
) -> Judgement:
    size = np.maximum(np.maximum(abs(a), abs(b)), np.finfo(float).tiny)
    with np.errstate(invalid="ignore"):
        error = np.nan_to_num(abs(a - b) / size, nan=np.inf, posinf=np.inf)
    error[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
    if tolerance is None:
        # Runs that were equal until some step have had no rounding to grow before it.
        equal = np.logical_and.accumulate((error <= _FLOAT32_ROUNDING) & (rounding <= 1e-6 * size))
        age = steps - steps[equal].max(initial=0)
        allowed = _ERRORS[np.searchsorted(_AGES, age)]
    else:
        allowed = np.full(len(steps), tolerance)
    allowed = allowed + np.nan_to_num(rounding / size)
    return Judgement(steps, a, b, error, allowed, error > allowed)


def smoothed(steps: np.ndarray, a: np.ndarray, b: np.ndarray, rounding: float) -> Judgement:
    """Each curve must stay within noise of what the other reaches between half and twice the step."""
    edges = _window_edges(steps)
    counts = np.diff(edges, append=len(steps))

    def by_window(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, edges) / counts

    both = np.stack([a, b])
    broken = by_window(~np.isfinite(both).all(0) * 1.0) > 0
    both = np.nan_to_num(both, nan=0, posinf=0, neginf=0)
    # Logarithms make errors relative; the offset keeps a loss near zero from ruling the scale.
    offset = max(2 * rounding, 1e-2 * np.median(abs(both[:, : counts[0]])), 1e-12) - min(both.min(), 0)
    logs = np.log(both + offset)
    times, means = by_window(steps + 1.0), [by_window(curve) for curve in logs]

    # A point's distance from its neighbours' midpoint is noise, whatever the trend.
    variances = np.pad(np.diff(logs, 2) ** 2 / 6, [(0, 0), (1, 1)], "edge")
    noise = np.maximum(*(by_window(variance) for variance in variances))
    steadier = np.minimum(*(np.maximum(by_window(v), np.median(v)) for v in variances))
    # A run that has blown up is noisy, and must not buy its own pass with that.
    standard_error = np.sqrt(2 * np.minimum(np.maximum(noise, steadier), 4 * steadier) / counts)
    allowed = _STANDARD_ERRORS * standard_error + _SHARE_OF_RANGE * min(np.ptp(mean) for mean in means)

    nearby = times[:, None] * np.geomspace(1 / _STRETCH, _STRETCH, 9)
    error = np.zeros(len(times))
    for own, other in (means, means[::-1]):
        reach = np.interp(nearby, times, other)
        error = np.maximum.reduce([error, own - reach.max(1), reach.min(1) - own])
    # At either end, a curve that is merely ahead has nothing to be matched with: one direction is enough.
    for end in (0, -1):
        reaches = [np.interp(nearby[end], times, mean) for mean in means]
        error[end] = max(min(max(own[end] - r.max(), r.min() - own[end]) for own, r in zip(means, reaches[::-1])), 0)
    outside = error > allowed
    # One window alone can be a spike.
    beside = np.pad(outside, 1)
    failed = broken | (outside & (beside[:-2] | beside[2:]))
    curves = [np.exp(mean) - offset for mean in means]
    return Judgement(steps[edges], curves[0], curves[1], np.expm1(error), np.expm1(allowed), failed)


def _window_edges(steps: np.ndarray) -> np.ndarray:
    """Windows grow with the step, as the pace of training slows."""
    least = int(np.clip(len(steps) // 8, 1, _WINDOW_POINTS))
    edges = [0]
    while True:
        grown = int(steps.searchsorted(steps[0] + (steps[edges[-1]] - steps[0]) * _WINDOW_GROWTH))
        edge = max(grown, edges[-1] + least)
        if edge + least > len(steps):
            return np.array(edges)
        edges.append(edge)
