"""Seconds per step over batch sizes, on one tower. A smaller batch that takes longer than a larger one is a cliff."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import median
from typing import TYPE_CHECKING

from legacy_towers.console import say

from .processes import result_of
from .timing import quartiles
from .workloads import Mode, Workload

if TYPE_CHECKING:
    from legacy_towers.training.loop import Loop

_NOISE = 1.1
_MOST_STEPS = 15
_SECONDS_PER_SIZE = 1.0


def report(workload: Workload, mode: Mode, sizes: Sequence[int]) -> None:
    times = result_of("sweep.measure", workload, mode.precision, sizes, env=mode.env)
    say(f"\n{workload.model}, {mode.name}: milliseconds per step on one tower")
    say("  batch" + "".join(f"{size:8}" for size in times))
    say("       " + "".join(f"{1000 * median(seconds):8.0f}" for seconds in times.values()))
    found = cliffs(times)
    for smaller, larger in found:
        ratio = median(times[smaller]) / median(times[larger])
        say(f"  A batch of {smaller} takes {ratio:.2f} times as long as one of {larger}.")
    if not found:
        say("  No batch takes longer than a larger one, beyond noise.")


def cliffs(times: Mapping[int, Sequence[float]]) -> list[tuple[int, int]]:
    """The pairs of sizes where the smaller's lower quartile is a tenth above the larger's upper quartile."""
    pairs = combinations(sorted(times), 2)
    return [
        (small, large) for small, large in pairs if quartiles(times[small])[0] > _NOISE * quartiles(times[large])[2]
    ]


def measure(workload: Workload, precision: str, sizes: Sequence[int]) -> dict[int, list[float]]:
    """Runs in a process of its own."""
    from .own_loop import with_own_loop

    def time_steps(size: int) -> list[float]:
        return with_own_loop(replace(workload, towers=1, batch=size), _time_steps, precision=precision)

    times = {size: time_steps(size) for size in sorted(sizes)}
    # The cores' speed drifts from one size to the next, but a cliff is still there a second time.
    for size in sorted({size for pair in cliffs(times) for size in pair}):
        times[size] += time_steps(size)
    return times


def _time_steps(loop: "Loop") -> list[float]:
    def step(number: int) -> float:
        return loop.run_step(number, [], summaries=False).step.seconds

    step(0)
    seconds: list[float] = []
    while len(seconds) < _MOST_STEPS and sum(seconds) < _SECONDS_PER_SIZE:
        seconds.append(step(1 + len(seconds)))
    return seconds
