"""Seeded pairs of loss curves whose truth is known. Run it to print the error rates in docs/compare.md.

python tests/curve_families.py FIRST_SEED PAIRS
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from legacy_towers import Failure, compare_curves

SHAPES = ("power law", "exponential", "late start", "crosses zero")
LOGGING = ("every step", "sparse", "rounded", "two cadences")


class Model:
    """A training set-up. Each run of it has its own pace, final level and noise, as seeds have."""

    def __init__(self, random, shape):
        self.random = random
        self.shape = shape
        self.length = int(random.choice([400, 1000, 3000]))
        self.progress = np.linspace(0, 1, self.length)
        self.start = random.uniform(2, 10)
        self.floor = self.start * 10 ** random.uniform(-1.7, -0.7)
        self.time_scale = random.uniform(0.04, 0.15)
        self.noise = random.uniform(0.02, 0.25)
        self.memory = random.choice([0, 0, 0.8])

    def trend(self, pace=1.0):
        time = self.progress / self.time_scale * pace * self.random.lognormal(0, 0.12)
        if self.shape == "power law":
            left = 1 / (1 + 3 * time)
        elif self.shape == "late start":
            left = 1 / (1 + (time / 2) ** 4)
        else:
            left = np.exp(-time)
        floor = self.floor * self.random.lognormal(0, 0.04)
        return floor + (self.start - floor) * left

    def losses(self, trend):
        # Heavy-tailed noise, which in a third of the models lingers for some steps.
        shocks = self.random.standard_t(6, self.length)
        echo = self.memory ** np.arange(30)
        noise = np.convolve(shocks, echo / np.linalg.norm(echo))[: self.length]
        losses = trend * np.exp(self.noise * noise)
        return losses - 2 * self.floor if self.shape == "crosses zero" else losses


def another_seed(model):
    return model.trend()


def late_blow_up(model):
    """10 to 10,000 times higher in the last 2% to 10% of the run."""
    is_late = model.progress > 1 - model.random.uniform(0.02, 0.1)
    return model.trend() * np.where(is_late, 10 ** model.random.uniform(1, 4), 1)


def late_collapse(model):
    """10 to 100 times lower in the last 10% to 30%."""
    is_late = model.progress > 1 - model.random.uniform(0.1, 0.3)
    return model.trend() / np.where(is_late, 10 ** model.random.uniform(1, 2), 1)


def plateau(model):
    """Stuck at 2.5 to 4 times the final loss."""
    trend = model.trend()
    return np.maximum(trend, trend[-1] * model.random.uniform(2.5, 4))


def slow_drift(model):
    """Drifts to 2.5 to 4 times the loss by the end."""
    return model.trend() * model.random.uniform(2.5, 4) ** model.progress


def doubled(model):
    """A sum over two towers, in place of their mean."""
    return model.trend() * 2


def five_times_slower(model):
    return model.trend(pace=0.2)


FAULTS = (late_blow_up, late_collapse, plateau, slow_drift, doubled, five_times_slower)


def verdict(family, seed, folder):
    """SAME, DIFFERENT or refused. Consecutive seeds go through every shape and way of logging."""
    model = Model(np.random.RandomState(seed), SHAPES[seed % 4])
    logging = LOGGING[seed // 4 % 4]
    a = model.losses(model.trend())
    b = model.losses(family(model))

    sparse = model.length // 100
    cadences = {"sparse": (sparse, sparse), "two cadences": (3, 7)}.get(logging, (1, 1))
    loss_format = ".2f" if logging == "rounded" else ".8g"
    paths = [Path(folder, "a.csv"), Path(folder, "b.csv")]
    for path, losses, cadence in zip(paths, (a, b), cadences):
        rows = [f"{step},{losses[step]:{loss_format}}\n" for step in range(0, model.length, cadence)]
        path.write_text("step,loss\n" + "".join(rows))

    try:
        return "SAME" if compare_curves(*paths) else "DIFFERENT"
    except Failure:
        return "refused"


if __name__ == "__main__":
    first_seed, pairs = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for family in (another_seed, *FAULTS):
            seeds = range(first_seed, first_seed + pairs)
            print(family.__name__, dict(Counter(verdict(family, seed, scratch) for seed in seeds)), flush=True)
