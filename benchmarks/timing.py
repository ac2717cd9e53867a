"""Timing a training process from outside, by when each line of its metrics appears."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from legacy_towers import Failure

from .workloads import Workload

_ROOT = str(Path(__file__).resolve().parent.parent)


@dataclass(frozen=True)
class Timing:
    launch: float  # seconds until the first step is done
    steps: list[float]  # the seconds of each later step
    losses: list[float]
    peak_megabytes: float


def ours(workload: Workload, steps: int, **more: Any) -> list[str]:
    flags = workload.flags() | {"max_steps": steps, "shuffle": False} | more
    flags |= {"test_ratio": 0} if workload.model == "crnn" else {}
    return ["-m", "legacy_towers", "train", workload.model, *(f"--{name}={value}" for name, value in flags.items())]


def launch(arguments: Sequence[str], env: Mapping[str, str], prefix: Sequence[str] = ()) -> subprocess.Popen[bytes]:
    with Path("output.txt").open("a") as output:
        environment = {**os.environ, "PYTHONPATH": _ROOT, **env}
        return subprocess.Popen([*prefix, sys.executable, *arguments], env=environment, stdout=output, stderr=output)


def timed(arguments: Sequence[str], env: Mapping[str, str], prefix: Sequence[str] = ()) -> Timing:
    shutil.rmtree("run", ignore_errors=True)
    metrics, moments = Path("run/metrics.jsonl"), [time.perf_counter()]
    process, ended = launch(arguments, env, prefix), 0
    while not ended:
        time.sleep(0.005)
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        lines = metrics.read_bytes().count(b"\n") if metrics.exists() else 0
        moments += [time.perf_counter()] * (lines + 1 - len(moments))
    process.returncode = status
    if status:
        raise Failure(f"{' '.join(arguments)} failed:\n{Path('output.txt').read_text()[-2000:]}")
    first, *later = (after - before for before, after in zip(moments, moments[1:]))
    losses = [json.loads(line)["loss"] for line in metrics.read_text().splitlines()]
    return Timing(first, later, losses, usage.ru_maxrss / 1024)
