"""Reading losses from the legacy scripts' console logs."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..errors import Failure
from . import printed
from .series import LAST_TOWER, MEAN, Curve, Rows, Series

_STEP = r"(\d{1,15})"
_LOSS = r"(-?(?:\d{1,40}(?:\.\d{0,40})?(?:[eE][-+]?\d{1,3})?|nan|inf))"
# Each legacy line, the loss that it shows, and the number that it gives the first step.
_LOG_LINES = (
    (re.compile(rf"step {_STEP}, loss = {_LOSS}(?=[ ,])"), LAST_TOWER, 0),
    (re.compile(rf"Step {_STEP} run_train: loss = {_LOSS} "), LAST_TOWER, 0),
    (re.compile(rf"step {_STEP}, epoch \d+, loss {_LOSS},"), MEAN, 1),
)
_CAPSNET_LINE = re.compile(r"\d+\.\d+ \d+")


def read_log(lines: Iterable[tuple[int, str]], path: Path) -> Curve:
    steps: dict[str, list[int]] = defaultdict(list)
    losses: dict[str, list[str]] = defaultdict(list)
    has_timings = False
    for _, raw_line in lines:
        line = raw_line.strip()
        if _CAPSNET_LINE.fullmatch(line):
            has_timings = True
        if "loss" not in line:
            continue
        for pattern, quantity, first_step in _LOG_LINES:
            # A log saved without line ends has many steps on one line.
            for step, loss in pattern.findall(line):
                steps[quantity].append(int(step) - first_step)
                losses[quantity].append(loss)

    if steps:
        return Curve(str(path), {quantity: _series(steps[quantity], losses[quantity], path) for quantity in steps})
    if has_timings:
        raise Failure(f"{path} is a CapsNet log, which has times and no losses. Compare the event file in its logdir.")
    raise Failure(
        f"{path} holds no losses: it is no metrics.jsonl, event file, legacy log, or CSV with step and loss columns."
    )


def _series(steps: list[int], losses: list[str], path: Path) -> Series:
    values = np.array([float(loss) for loss in losses])
    rows = Rows(np.array(steps), values, printed.rounding(losses))

    # Log viewers export the newest line first, and no run restarts that often.
    moves = np.diff(rows.steps)
    if 3 * np.sum(moves < 0) > len(steps):
        return rows.in_step_order(path)
    return rows.as_logged()
