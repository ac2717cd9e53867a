"""Pairing two series' losses, and what a method makes of the pairs."""

from dataclasses import dataclass

import numpy as np

from .series import Series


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
