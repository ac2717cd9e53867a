"""Timing a training process from outside, by when each line of its metrics appears."""

import json
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import quantiles

from .processes import failure_of, launch

# After its first step, ours writes a checkpoint and summaries beside this many more.
_OUR_WARM_UP = 3
# Steps that are quicker than this are noisier, so up to twice as many are timed.
_LEAST_SECONDS_PER_STEP = 0.7


def record(name: str, loss: float) -> None:
    """How a peer reports a step: as ours does."""
    Path(name).mkdir(exist_ok=True)
    with Path(name, "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"loss": float(loss)}) + "\n")


class Contestant:
    """A process that is frozen between its steps, so that several can take turns on the whole machine.

    Shared cores change speed from minute to minute, but little from one turn to the next.
    """

    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self._process = process
        self._metrics = folder / "metrics.jsonl"
        self._steps_done = 0

    def step(self) -> float:
        """Lets it run until it reports one more step, and returns the seconds that took."""
        began = time.perf_counter()
        self._process.send_signal(signal.SIGCONT)
        while (done := self._lines()) == self._steps_done:
            if self._process.poll() is not None:
                raise failure_of(self._process)
            time.sleep(0.002)
        self._process.send_signal(signal.SIGSTOP)
        steps = done - self._steps_done
        self._steps_done = done
        return (time.perf_counter() - began) / steps

    def warm_up(self) -> None:
        writes_checkpoints = self._metrics.with_name("run.json").exists()
        for _ in range(_OUR_WARM_UP if writes_checkpoints else 1):
            self.step()

    def first_loss(self) -> float:
        return json.loads(self._metrics.read_text().splitlines()[0])["loss"]

    def _lines(self) -> int:
        return self._metrics.read_bytes().count(b"\n") if self._metrics.exists() else 0


@contextmanager
def contestants(
    commands: Mapping[str, Sequence[str]],
    env: Mapping[str, str],
    prefix: Sequence[str] = (),
    own_env: Mapping[str, Mapping[str, str]] | None = None,
    pythons: Mapping[str, str] | None = None,
) -> Iterator[dict[str, Contestant]]:
    """Runs the commands up to their first steps, all at once. Each writes NAME/metrics.jsonl."""
    with ThreadPoolExecutor(len(commands)) as pool, ExitStack() as stack:
        started = {}
        for name, command in commands.items():
            shutil.rmtree(name, ignore_errors=True)
            own = (own_env or {}).get(name, {})
            process = stack.enter_context(launch(command, {**env, **own}, prefix, (pythons or {}).get(name)))
            started[name] = Contestant(process, Path(name))
        list(pool.map(Contestant.step, started.values()))
        yield started


def time_in_turns(runs: Mapping[str, Contestant], steps: int) -> dict[str, list[float]]:
    """The seconds of each one's steps, once it is warm."""
    for run in runs.values():
        run.warm_up()

    seconds: dict[str, list[float]] = {name: [] for name in runs}
    first = next(iter(seconds.values()))
    while len(first) < steps or (sum(first) < _LEAST_SECONDS_PER_STEP * steps and len(first) < 2 * steps):
        for name, run in runs.items():
            seconds[name].append(run.step())
    return seconds


def quartiles(values: Sequence[float]) -> list[float]:
    return quantiles(values, method="inclusive") if len(values) > 1 else [values[0]] * 3


def spread(values: Sequence[float]) -> str:
    """The median and, of several values, the quartiles."""
    low, middle, high = quartiles(values)
    return f"{middle:.2f} ({low:.2f}-{high:.2f})" if len(values) > 1 else f"{middle:.2f}"
