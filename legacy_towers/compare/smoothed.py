"""Judging runs that could not share a seed. docs/compare.md explains it, and gives its error rates."""

import numpy as np

from .points import Judgement, Points

FEWEST_POINTS = 4

_WINDOW_GROWTH = 1.25
_WINDOW_POINTS = 5
# Another seed may reach the same loss this many times sooner or later.
_STRETCH = 1.7
_STANDARD_ERRORS = 3.0
# Seeds also settle at other levels, the more so the further the loss has fallen.
_SHARE_OF_RANGE = 0.08
_MOST_SEED_SPREAD = np.log(1.25)
# One window can be off by this much more than is allowed, and be only a spike.
_SPIKE = np.log(3)
# Where even the best window would let this factor pass, agreement means nothing.
_BLIND = 4.0


def judge(points: Points) -> Judgement:
    """Each curve must stay within noise of what the other reaches a little sooner or later."""
    scale = _linear_below(points)
    levels = _levels(points, scale)

    # Average each curve in windows.
    starts = _window_starts(points.steps)
    counts = np.diff(starts, append=len(points))
    means = _window_means(levels, starts)
    times = np.log(_window_means(np.maximum(points.steps, 0) + 1.0, starts))

    # How far apart may two seeds be?
    variance = _noise_variance(levels, starts)
    correlation_length = _correlation_length(levels)
    independent_points = np.maximum(counts / correlation_length, 1)
    seed_spread = min(_SHARE_OF_RANGE * np.ptp(means, axis=1).min(), _MOST_SEED_SPREAD)
    allowed = _STANDARD_ERRORS * np.sqrt(2 * variance / independent_points) + seed_spread

    # One window alone can be a spike, unless it is far out or the run ends there.
    a_outside = _distance(means[0], _reach(times, means[1]))
    b_outside = _distance(means[1], _reach(times, means[0]))
    error = np.maximum(a_outside, b_outside)
    is_outside = error > allowed
    padded = np.concatenate([[False], is_outside, [True]])
    failed = (is_outside & (padded[:-2] | padded[2:])) | (error > allowed + _SPIKE)

    # The last window is long, and would dilute a late blow-up. So look at ever shorter endings too.
    lengths = 2 ** np.arange(int(counts[-1] - 1).bit_length())[::-1]
    ending_means = np.array([[curve[-length:].mean() for length in lengths] for curve in levels])
    ending_error = np.array([_ending_error(levels, length) for length in lengths])
    ending_noise = np.sqrt(variance[-1] / np.maximum(lengths / correlation_length, 1))
    ending_allowed = _STANDARD_ERRORS * ending_noise + seed_spread + _SPIKE / np.sqrt(lengths)

    # A loss that is not finite fails its window.
    is_broken = _window_means(~points.finite * 1.0, starts) > 0
    error[is_broken] = np.inf

    with np.errstate(over="ignore"):
        a, b = scale * np.sinh(np.hstack([means, ending_means]))
        return Judgement(
            steps=points.steps[np.concatenate([starts, -lengths])],
            a=a,
            b=b,
            error=np.expm1(np.concatenate([error, ending_error])),
            allowed=np.expm1(np.concatenate([allowed, ending_allowed])),
            failed=np.concatenate([failed | is_broken, ending_error > ending_allowed]),
        )


def is_too_noisy(judgement: Judgement) -> bool:
    return bool(1 + judgement.allowed.min() > _BLIND)


def _linear_below(points: Points) -> float:
    """The size under which a difference counts as absolute, and no longer as relative."""
    losses = points.losses
    if not losses.size:
        return 1.0
    starting_size = np.median(abs(losses[:, :_WINDOW_POINTS]), axis=1).min()
    scale = max(1e-5 * starting_size, points.rounding[points.finite].min(), 1e-30)
    if losses.min() < 0 < losses.max():
        return max(scale, points.typical_size())
    return scale


def _levels(points: Points, scale: float) -> np.ndarray:
    """The losses on a scale that is logarithmic, and that still passes through zero."""
    losses = np.nan_to_num(np.stack([points.a, points.b]), nan=0, posinf=0, neginf=0)
    return np.arcsinh(np.clip(losses, -1e200, 1e200) / scale)


def _window_starts(steps: np.ndarray) -> np.ndarray:
    """Windows grow with the step, as the pace of training slows."""
    fewest = int(np.clip(len(steps) // 8, 1, _WINDOW_POINTS))
    elapsed = steps - steps[0]
    starts = [0]
    while True:
        grown = int(elapsed.searchsorted(elapsed[starts[-1]] * _WINDOW_GROWTH))
        start = max(grown, starts[-1] + fewest)
        if start + fewest > len(steps):
            return np.array(starts)
        starts.append(start)


def _window_means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    counts = np.diff(starts, append=values.shape[-1])
    return np.add.reduceat(values, starts, axis=-1) / counts


def _squared_noise(levels: np.ndarray) -> np.ndarray:
    """A point's distance from its neighbours' midpoint is noise, whatever the trend."""
    return np.diff(levels, 2) ** 2 / 6


def _noise_variance(levels: np.ndarray, starts: np.ndarray) -> np.ndarray:
    squares = np.pad(_squared_noise(levels), [(0, 0), (1, 1)], "edge")
    by_window = _window_means(squares, starts)
    noisier = by_window.max(axis=0)

    # A few points can look calm by chance, so no window counts as calmer than its curve usually is.
    usual = 2 * np.median(squares, axis=1, keepdims=True)
    steadier = np.maximum(by_window, usual).min(axis=0)

    # A run that has blown up is noisy, and must not buy its own pass with that.
    return np.clip(noisier, steadier, 2 * steadier)


def _correlation_length(levels: np.ndarray) -> float:
    """How many neighbouring points are worth one independent one. A GAN's loss wanders for many steps."""
    block = int(np.sqrt(levels.shape[1]))
    if block < 8:
        return 1.0
    block_means = _window_means(levels, np.arange(0, levels.shape[1], block))
    block_noise = np.median(_squared_noise(block_means), axis=1)
    point_noise = np.median(_squared_noise(levels), axis=1)
    lengths = block * block_noise / np.maximum(point_noise, 1e-12)
    return float(max(lengths.min(), 1))


def _reach(times: np.ndarray, means: np.ndarray) -> np.ndarray:
    """For each window, the curve's levels a little sooner and later. Times are logarithms."""
    stretch = np.log(_STRETCH)

    # A run that is merely ahead ends where the other would get to by keeping its pace.
    pace = means[-1] - np.interp(times[-1] - stretch, times, means)
    longer_times = np.append(times, times[-1] + stretch)
    longer_means = np.append(means, means[-1] + pace)

    nearby = times[:, None] + np.linspace(-stretch, stretch, 9)
    return np.interp(nearby, longer_times, longer_means)


def _distance(levels: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """How far each level lies outside its row of `reach`."""
    above = levels - reach.max(axis=-1)
    below = reach.min(axis=-1) - levels
    return np.maximum(np.maximum(above, below), 0)


def _ending_error(levels: np.ndarray, length: int) -> float:
    """How far a curve's last points lie outside all that the other did, for as long, late in its run."""
    late = levels[:, int(levels.shape[1] / _STRETCH) - 1 :]
    length = min(length, late.shape[1])
    sums = np.cumsum(np.pad(late, [(0, 0), (1, 0)]), axis=1)
    running_means = (sums[:, length:] - sums[:, :-length]) / length

    # As in `_reach`, a run may be ahead by the other's pace.
    half = late.shape[1] // 2
    paces = 2 * (np.median(late[:, half:], axis=1) - np.median(late[:, :half], axis=1))
    reaches = np.hstack([running_means, running_means[:, -1:] + paces[:, None]])
    return float(_distance(running_means[:, -1], reaches[::-1]).max())
