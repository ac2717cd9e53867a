"""What an evaluation reports."""

from collections.abc import Sequence

import numpy as np

from ..console import say

Metrics = dict[str, float | int]


def accuracy(hits: Sequence[bool]) -> Metrics:
    return {"examples": len(hits), "correct": int(np.sum(hits)), "accuracy": float(np.mean(hits))}


def say_metrics(metrics: Metrics) -> None:
    for name, value in metrics.items():
        shown = f"{value:.4f}" if isinstance(value, float) else value
        say(f"{name.replace('_', ' ')}: {shown}")
