"""Memory as towers are added, and speed as workers are."""

import json
import os
import socket
from dataclasses import replace
from statistics import median

from legacy_towers.console import say

from .processes import launch, whole_run
from .timing import contestants, time_in_turns
from .workloads import Workload

_ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1"}


def memory(workload: Workload) -> None:
    one = whole_run(replace(workload, towers=1).command(max_steps=2)).megabytes
    eight = whole_run(replace(workload, towers=8).command(max_steps=2)).megabytes
    say(
        f"{workload.model} at {workload.batch} per tower peaks at {one:.0f} MB with one tower "
        f"and {eight:.0f} MB with eight: {eight / one:.2f} times."
    )


def workers(workload: Workload, rounds: int, steps: int) -> None:
    """Each worker is pinned to one core."""
    command = replace(workload, towers=1).command()
    cores = sorted(os.sched_getaffinity(0))[:2]
    pins = [["taskset", "--cpu-list", str(core)] for core in cores]

    def step_times(env: dict[str, str]) -> list[float]:
        with contestants({"ours": command}, _ONE_THREAD | env, pins[0]) as worker:
            return time_in_turns(worker, steps)["ours"]

    alone = []
    together = []
    for _ in range(rounds):
        alone += step_times({})
        chief, other = _two_local_workers()
        with launch(command, _ONE_THREAD | other, pins[1]):
            together += step_times(chief)

    one = median(alone)
    two = median(together)
    say(f"A step takes {one:.2f} s on one one-core worker and {two:.2f} s on two: {one / two:.0%} of twice the speed.")


def _two_local_workers() -> list[dict[str, str]]:
    """Each one's environment, on ports that are free now."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(2)]
    return [{"TF_CONFIG": json.dumps(config)} for config in configs]
