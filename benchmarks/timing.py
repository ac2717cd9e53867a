"""Timing a training process from outside, by when each line of its metrics appears."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import quantiles
from typing import Any, NamedTuple

from legacy_towers import Failure

from .workloads import Workload

_ROOT = str(Path(__file__).resolve().parent.parent)
ENDLESS = 10**6
# After the first step, ours writes a checkpoint and summaries beside this many more. They are timed apart.
WARM_UP = 3


def ours(workload: Workload, steps: int = ENDLESS, **more: Any) -> list[str]:
    flags = workload.flags() | {"max_steps": steps, "shuffle": False} | more
    if workload.model == "crnn":
        flags |= {"test_ratio": 0, "n_epochs": ENDLESS}
    return ["-m", "legacy_towers", "train", workload.model, *(f"--{name}={value}" for name, value in flags.items())]


def peer(name: str, workload: Workload, precision: str) -> list[str]:
    return ["-m", "benchmarks.peers", name, workload.model, precision]


@contextmanager
def launch(
    arguments: Sequence[str], env: Mapping[str, str], prefix: Sequence[str] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    environment = {**os.environ, "PYTHONPATH": _ROOT, **env}
    command = [*prefix, sys.executable, *arguments]
    with Path("output.txt").open("a") as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as job:
        try:
            yield job
        finally:
            job.kill()


def _failed(arguments: object) -> Failure:
    return Failure(f"{arguments} failed:\n{Path('output.txt').read_text()[-2000:]}")


class Contestant:
    """A process that is frozen between its steps, so that several can take turns on the whole machine.

    Shared cores change speed from minute to minute, but little from one turn to the next.
    """

    def __init__(self, process: subprocess.Popen[bytes], metrics: Path) -> None:
        self._process = process
        self._metrics = metrics
        self._steps_done = 0
        self.launch_seconds = self.step()
        self.first_loss: float = json.loads(metrics.read_text().splitlines()[0])["loss"]

    def step(self) -> float:
        """Lets it run until it reports one more step, and returns the seconds that took."""
        began = time.perf_counter()
        self._process.send_signal(signal.SIGCONT)
        while (done := self._lines()) == self._steps_done:
            if self._process.poll() is not None:
                raise _failed(self._process.args)
            time.sleep(0.002)
        self._process.send_signal(signal.SIGSTOP)
        steps = done - self._steps_done
        self._steps_done = done
        return (time.perf_counter() - began) / steps

    def _lines(self) -> int:
        return self._metrics.read_bytes().count(b"\n") if self._metrics.exists() else 0


@contextmanager
def contestant(
    folder: str, arguments: Sequence[str], env: Mapping[str, str], prefix: Sequence[str] = ()
) -> Iterator[Contestant]:
    """Runs a command, which writes `folder`/metrics.jsonl, up to its first step."""
    shutil.rmtree(folder, ignore_errors=True)
    with launch(arguments, env, prefix) as process:
        yield Contestant(process, Path(folder, "metrics.jsonl"))


def time_in_turns(contestants: Mapping[str, Contestant], steps: int) -> dict[str, list[float]]:
    """The seconds of each one's steps, warm-up included. Quick steps are noisier, so there are more of them."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    first = next(iter(seconds.values()))
    while len(first) < WARM_UP + steps or sum(first[WARM_UP:]) < 1.5 * steps:
        for name, each in contestants.items():
            seconds[name].append(each.step())
    return seconds


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak


def whole_run(arguments: Sequence[str], env: Mapping[str, str] | None = None) -> Cost:
    """What a command costs, from start to end."""
    shutil.rmtree("run", ignore_errors=True)
    began = time.perf_counter()
    with launch(arguments, env or {}) as process:
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise _failed(arguments)
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)


def spread(values: Sequence[float]) -> str:
    """The median and, of several values, the quartiles."""
    if len(values) == 1:
        return f"{values[0]:.2f}"
    low, middle, high = quantiles(values, method="inclusive")
    return f"{middle:.2f} ({low:.2f}-{high:.2f})"
