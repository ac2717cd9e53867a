"""Training speed beside the peers."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from legacy_towers import Failure
from legacy_towers.console import say

from .processes import call_of, result_of
from .timing import Contestant, contestants, spread, time_in_turns
from .workloads import MODES, Mode, Workload

# PyTorch is up to three times faster with these. Ours sets the same for itself.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_ARENA_MAX": "1"}
_PYTORCH = ("eager", "compiled")

Times = Mapping[str, list[float]]


def against_pytorch(workload: Workload, mode: Mode, rounds: int, steps: int) -> None:
    peers = {name: call_of("torch_peer.train", name, workload, mode.precision) for name in _PYTORCH}
    times = _race(workload, mode, peers, rounds, steps)
    better = min(_PYTORCH, key=lambda name: median(_ratios(times, name)))
    say(f"  The better PyTorch, {better}, takes {spread(_ratios(times, better))} times as long as ours.")


def against_tensorflow(workload: Workload, rounds: int, steps: int) -> None:
    names = ["bare_loop", "keras_mirrored"] if workload.model == "captcha" else ["bare_loop"]
    peers = {name: call_of(f"peers.{name}", workload) for name in names}
    _race(workload, MODES["float32"], peers, rounds, steps)


def ceiling(mode: Mode) -> None:
    rate = result_of("peers.matrix_product_rate", mode.precision, env=mode.env)
    say(f"\nIn {mode.name}, a 2048 x 2048 product reaches {rate:.0f} GFLOP/s.")


def _race(workload: Workload, mode: Mode, peers: Mapping[str, Sequence[str]], rounds: int, steps: int) -> Times:
    commands = {"ours": workload.command(precision=mode.precision), **peers}
    peers_env = {**_ALLOCATOR, "TORCHINDUCTOR_CACHE_DIR": str(_compile_cache(mode))}
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        with contestants(commands, mode.env, own_env=dict.fromkeys(peers, peers_env)) as runs:
            _check_first_losses(runs, mode.precision)
            for name, seconds in time_in_turns(runs, steps).items():
                times[name] += seconds

    say(f"\n{workload}, {mode.name}, {len(times['ours'])} steps each")
    say(f"  ours            {spread(times['ours'])} s")
    for name in peers:
        say(f"  {name:16}{spread(times[name])} s, {spread(_ratios(times, name))} times ours")
    return times


def _compile_cache(mode: Mode) -> Path:
    """Each mode has its own, so that none is given code that was compiled for other instructions."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "legacy_towers/inductor" / mode.name


def _ratios(times: Times, peer: str) -> list[float]:
    return [theirs / own for theirs, own in zip(times[peer], times["ours"])]


def _check_first_losses(runs: Mapping[str, Contestant], precision: str) -> None:
    """A peer that starts at another loss is not doing the same work."""
    tolerance = 1e-4 if precision == "float32" else 5e-2
    expected = runs["ours"].first_loss()
    for name, run in runs.items():
        if not abs(run.first_loss() / expected - 1) <= tolerance:
            raise Failure(f"{name} starts at a loss of {run.first_loss()}, and ours at {expected}.")
