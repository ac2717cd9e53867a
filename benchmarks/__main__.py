"""python -m benchmarks [FLAGS]: prints Markdown tables of speed, memory and scaling."""

import json
import os
import socket
import sys
import tempfile
import timeit
from dataclasses import dataclass, replace
from statistics import median

from legacy_towers import runtime
from legacy_towers.console import say
from legacy_towers.errors import Failure, exit_on_failure, require
from legacy_towers.flags import CommandLine, Flags, flag

from .timing import Timing, launch, ours, timed
from .workloads import WORKLOADS, Workload, lay_out

# PyTorch is up to three times faster with these. Ours sets the same for itself.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_ARENA_MAX": "1"}
_ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1"}
_WARM_UP = 2


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    parts: tuple[str, ...] = flag(("speed", "memory", "workers"), "What to measure.")
    workloads: tuple[str, ...] = flag(tuple(WORKLOADS), "Which workloads.")
    precisions: tuple[str, ...] = flag(("float32", "bfloat16"), "bfloat16 needs AVX-512 to be of any use.")
    rounds: int = flag(3, "How many times each contestant is launched, in turn.", at_least=1)
    steps: int = flag(6, "Timed steps a launch.", at_least=1)


def seconds(timings: list[Timing]) -> list[float]:
    return [step for timing in timings for step in timing.steps[_WARM_UP - 1 :]]


def speed(workload: Workload, precision: str, settings: Settings) -> None:
    steps = settings.steps + _WARM_UP
    peers = ["pytorch"]
    if precision == "float32":
        peers += ["bare_loop", "keras_mirrored"] if workload.model == "captcha" else ["bare_loop"]
    commands = {"ours": ours(workload, steps, precision=precision)}
    commands |= {peer: ["-m", "benchmarks.peers", peer, workload.model, precision, str(steps)] for peer in peers}
    results: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(settings.rounds):
        for name, command in commands.items():
            results[name].append(timed(command, {} if name == "ours" else _ALLOCATOR))
    base, first_loss = median(seconds(results["ours"])), results["ours"][0].losses[0]
    for name, timings in results.items():
        if abs(timings[0].losses[0] / first_loss - 1) > (1e-4 if precision == "float32" else 5e-2):
            raise Failure(f"{name} starts at a loss of {timings[0].losses[0]}, and ours at {first_loss}.")
        times = seconds(timings)
        say(
            f"| {workload.model} {workload.towers} x {workload.batch} | {precision} | {name} | {median(times):.2f} "
            f"| {min(times):.2f}-{max(times):.2f} | {median(times) / base:.2f} "
            f"| {median(t.launch for t in timings):.1f} |"
        )


def yardsticks(settings: Settings) -> None:
    imports = timeit.repeat(lambda: launch(["-c", "import tensorflow"], {}).wait(), number=1, repeat=settings.rounds)
    say(f"Importing TensorFlow takes {median(imports):.1f} s.")
    for precision in settings.precisions:
        product = timed(["-m", "benchmarks.peers", "matrix_product", "captcha", precision, "10"], {})
        say(f"A 2048 x 2048 product in {precision} reaches {2 * 2048**3 / median(product.steps) / 1e9:.0f} GFLOP/s.")


def memory(workload: Workload) -> None:
    one, eight = (timed(ours(replace(workload, towers=towers), 2), {}).peak_megabytes for towers in (1, 8))
    say(
        f"{workload.model} at {workload.batch} a tower peaks at {one:.0f} MB with one tower "
        f"and {eight:.0f} MB with eight: {eight / one:.2f} times."
    )


def workers(workload: Workload, settings: Settings) -> None:
    """Each worker is held to one core."""
    command, alone, together = ours(replace(workload, towers=1), settings.steps + _WARM_UP), [], []
    pins = [["taskset", "--cpu-list", str(core)] for core in sorted(os.sched_getaffinity(0))[:2]]
    for _ in range(settings.rounds):
        alone.append(timed(command, _ONE_THREAD, pins[0]))
        with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
        chief, other = (
            {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}})} for n in range(2)
        )
        with launch(command, other | _ONE_THREAD, pins[1]):
            together.append(timed(command, chief | _ONE_THREAD, pins[0]))
    one, two = median(seconds(alone)), median(seconds(together))
    say(f"A step takes {one:.2f} s on one one-core worker and {two:.2f} s on two: {one / two:.0%} of twice the speed.")


def main() -> None:
    settings = CommandLine(sys.argv[1:], Settings, usage=__doc__).settings(Settings)
    runtime.start_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in settings.workloads:
            os.chdir(scratch)
            os.mkdir(name)
            os.chdir(name)
            lay_out(WORKLOADS[name])
        if "speed" in settings.parts:
            require("torch", "bench")
            yardsticks(settings)
            say(
                "\n| Workload | Precision | Who | s a step | Range | Time over ours | s to first step |\n"
                + "|---" * 7
                + "|"
            )
        for part in settings.parts:
            for name in settings.workloads:
                os.chdir(f"{scratch}/{name}")
                if part == "speed":
                    for precision in settings.precisions:
                        speed(WORKLOADS[name], precision, settings)
                elif part == "memory" and name in ("captcha", "face"):
                    memory(WORKLOADS[name])
                elif part == "workers" and name == "captcha":
                    workers(WORKLOADS[name], settings)


with exit_on_failure():
    main()
