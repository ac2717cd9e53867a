"""python -m benchmarks [FLAGS]: measures speed, memory and scaling."""

import json
import os
import socket
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median, quantiles

from legacy_towers import runtime
from legacy_towers.commands.command_line import CommandLine
from legacy_towers.console import say
from legacy_towers.errors import Failure, exit_on_failure, require
from legacy_towers.flags import Flags, flag

from .timing import Contestant, contestant, launch, ours, peer, whole_run
from .workloads import WORKLOADS, Workload, lay_out

# PyTorch is up to three times faster with these. Ours sets the same for itself.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_ARENA_MAX": "1"}
_ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1"}
# After the first step, ours writes a checkpoint and summaries beside these. What they lose is reported.
_WARM_UP = 3
# Without instructions for it, bfloat16 is emulated, slowly.
_PRECISIONS = ("float32", "bfloat16") if "bf16" in Path("/proc/cpuinfo").read_text() else ("float32",)


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    parts: tuple[str, ...] = flag(("speed", "memory", "workers"), "What to measure.")
    workloads: tuple[str, ...] = flag(tuple(WORKLOADS), "Which workloads.")
    precisions: tuple[str, ...] = flag(_PRECISIONS, "By default, bfloat16 only on a CPU that has it.")
    rounds: int = flag(3, "How many times each contestant is launched.", at_least=1)
    steps: int = flag(6, "The fewest timed steps a launch.", at_least=2)


def spread(values: Sequence[float]) -> str:
    low, middle, high = quantiles(values, method="inclusive")
    return f"{middle:.2f} ({low:.2f}-{high:.2f})"


def take_turns(contestants: Mapping[str, Contestant], steps: int) -> dict[str, list[float]]:
    """The seconds of each one's steps. Quick steps are noisier, so there are more of them."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    while len(seconds["ours"]) < _WARM_UP + steps or sum(seconds["ours"][_WARM_UP:]) < 1.5 * steps:
        for name, each in contestants.items():
            seconds[name].append(each.step())
    return seconds


def speed(workload: Workload, precision: str, settings: Settings) -> None:
    peers = ["pytorch"]
    if precision == "float32":
        peers += ["bare_loop", "keras_mirrored"] if workload.model == "captcha" else ["bare_loop"]
    times: dict[str, list[float]] = defaultdict(list)
    launches, imports, delays = [], [], []
    for _ in range(settings.rounds):
        imports.append(whole_run(["-c", "import tensorflow"])[0])
        with ExitStack() as stack:
            first = stack.enter_context(contestant("run", ours(workload, precision=precision), {}))
            others = {n: stack.enter_context(contestant(n, peer(n, workload, precision), _ALLOCATOR)) for n in peers}
            for name, other in others.items():
                if abs(other.first_loss / first.first_loss - 1) > (1e-4 if precision == "float32" else 5e-2):
                    raise Failure(f"{name} starts at a loss of {other.first_loss}, and ours at {first.first_loss}.")
            seconds = take_turns({"ours": first} | others, settings.steps)
        launches.append(first.launch_seconds)
        delays.append(sum(seconds["ours"][:_WARM_UP]) - _WARM_UP * median(seconds["ours"][_WARM_UP:]))
        for name, steps in seconds.items():
            times[name] += steps[_WARM_UP:]
    say(f"\n{workload.model} {workload.towers} x {workload.batch}, {precision}, {len(times['ours'])} steps each")
    say(f"  ours            {spread(times['ours'])} s")
    for name in peers:
        ratios = [theirs / own for theirs, own in zip(times[name], times["ours"])]
        say(f"  {name:16}{spread(times[name])} s, {spread(ratios)} times ours")
    say(
        f"  Launch to first step: {median(launches):.1f} s, {median(launches) / median(imports):.1f} times "
        f"TensorFlow's import. The next {_WARM_UP} steps lose {median(delays):.1f} s."
    )


def ceiling(workload: Workload, precision: str) -> None:
    with contestant("matrix_product", peer("matrix_product", workload, precision), {}) as products:
        seconds = median(products.step() for _ in range(20))
    say(f"  A 2048 x 2048 product reaches {2 * 2048**3 / seconds / 1e9:.0f} GFLOP/s.")


def memory(workload: Workload) -> None:
    one, eight = (whole_run(ours(replace(workload, towers=towers), 2))[1] for towers in (1, 8))
    say(
        f"{workload.model} at {workload.batch} a tower peaks at {one:.0f} MB with one tower "
        f"and {eight:.0f} MB with eight: {eight / one:.2f} times."
    )


def workers(workload: Workload, settings: Settings) -> None:
    """Each worker is held to one core."""
    command = ours(replace(workload, towers=1))
    pins = [["taskset", "--cpu-list", str(core)] for core in sorted(os.sched_getaffinity(0))[:2]]

    def seconds(env: Mapping[str, str]) -> list[float]:
        with contestant("run", command, _ONE_THREAD | dict(env), pins[0]) as worker:
            return take_turns({"ours": worker}, settings.steps)["ours"][_WARM_UP:]

    alone, together = [], []
    for _ in range(settings.rounds):
        alone += seconds({})
        with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
        chief, other = (
            {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}})} for n in range(2)
        )
        with launch(command, other | _ONE_THREAD, pins[1]):
            together += seconds(chief)
    one, two = median(alone), median(together)
    say(f"A step takes {one:.2f} s on one one-core worker and {two:.2f} s on two: {one / two:.0%} of twice the speed.")


def main() -> None:
    settings = CommandLine(sys.argv[1:], Settings, usage=__doc__).settings(Settings)
    runtime.start_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        for name in settings.workloads:
            os.chdir(scratch)
            os.mkdir(name)
            os.chdir(name)
            lay_out(WORKLOADS[name])
        if "speed" in settings.parts:
            require("torch", "bench")
            say("Each figure is a median, with its quartiles.")
        for part in settings.parts:
            for name in settings.workloads:
                os.chdir(f"{scratch}/{name}")
                if part == "speed":
                    for precision in settings.precisions:
                        speed(WORKLOADS[name], precision, settings)
                        ceiling(WORKLOADS[name], precision)
                elif part == "memory" and name in ("captcha", "face"):
                    memory(WORKLOADS[name])
                elif part == "workers" and name == "captcha":
                    workers(WORKLOADS[name], settings)


with exit_on_failure():
    main()
