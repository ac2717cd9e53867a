"""Training speed beside the peers, memory as towers are added, and speed as workers are."""

import json
import os
import socket
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

from legacy_towers import Failure
from legacy_towers.console import say

from .timing import WARM_UP, Contestant, contestant, launch, ours, peer, spread, time_in_turns, whole_run
from .workloads import Workload

# PyTorch is up to three times faster with these. Ours sets the same for itself.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_ARENA_MAX": "1"}
_ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1"}


def against_peers(workload: Workload, precision: str, rounds: int, steps: int) -> None:
    peers = ["pytorch"]
    if precision == "float32":
        peers.append("bare_loop")
        if workload.model == "captcha":
            peers.append("keras_mirrored")

    times: dict[str, list[float]] = defaultdict(list)
    imports = []
    launches = []
    warm_up_losses = []
    for _ in range(rounds):
        imports.append(whole_run(["-c", "import tensorflow"]).seconds)
        with ExitStack() as stack:
            contestants = {"ours": stack.enter_context(contestant("run", ours(workload, precision=precision), {}))}
            for name in peers:
                contestants[name] = stack.enter_context(contestant(name, peer(name, workload, precision), _ALLOCATOR))
            _check_first_losses(contestants, precision)
            seconds = time_in_turns(contestants, steps)

        launches.append(contestants["ours"].launch_seconds)
        usual_step = median(seconds["ours"][WARM_UP:])
        warm_up_losses.append(sum(seconds["ours"][:WARM_UP]) - WARM_UP * usual_step)
        for name, step_times in seconds.items():
            times[name] += step_times[WARM_UP:]

    say(f"\n{workload.model} {workload.towers} x {workload.batch}, {precision}, {len(times['ours'])} steps each")
    say(f"  ours            {spread(times['ours'])} s")
    for name in peers:
        ratios = [theirs / own for theirs, own in zip(times[name], times["ours"])]
        say(f"  {name:16}{spread(times[name])} s, {spread(ratios)} times ours")
    say(
        f"  Launch to first step: {median(launches):.1f} s, {median(launches) / median(imports):.1f} times "
        f"TensorFlow's import. The next {WARM_UP} steps lose {median(warm_up_losses):.1f} s."
    )


def _check_first_losses(contestants: Mapping[str, Contestant], precision: str) -> None:
    """A peer that starts at another loss is not doing the same work."""
    tolerance = 1e-4 if precision == "float32" else 5e-2
    expected = contestants["ours"].first_loss
    for name, other in contestants.items():
        if abs(other.first_loss / expected - 1) > tolerance:
            raise Failure(f"{name} starts at a loss of {other.first_loss}, and ours at {expected}.")


def ceiling(workload: Workload, precision: str) -> None:
    with contestant("matrix_product", peer("matrix_product", workload, precision), {}) as products:
        seconds = median(products.step() for _ in range(20))
    say(f"  A 2048 x 2048 product reaches {2 * 2048**3 / seconds / 1e9:.0f} GFLOP/s.")


def memory(workload: Workload) -> None:
    one = whole_run(ours(replace(workload, towers=1), 2)).megabytes
    eight = whole_run(ours(replace(workload, towers=8), 2)).megabytes
    say(
        f"{workload.model} at {workload.batch} per tower peaks at {one:.0f} MB with one tower "
        f"and {eight:.0f} MB with eight: {eight / one:.2f} times."
    )


def workers(workload: Workload, rounds: int, steps: int) -> None:
    """Each worker is pinned to one core."""
    command = ours(replace(workload, towers=1))
    cores = sorted(os.sched_getaffinity(0))[:2]
    pins = [["taskset", "--cpu-list", str(core)] for core in cores]

    def step_times(env: dict[str, str]) -> list[float]:
        with contestant("run", command, _ONE_THREAD | env, pins[0]) as worker:
            return time_in_turns({"ours": worker}, steps)["ours"][WARM_UP:]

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
