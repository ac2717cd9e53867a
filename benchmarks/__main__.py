"""python -m benchmarks [FLAGS]: measures speed, memory and scaling."""

import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from legacy_towers import runtime
from legacy_towers.commands.command_line import CommandLine
from legacy_towers.console import say
from legacy_towers.errors import UsageError, exit_on_failure, require
from legacy_towers.flags import Flags, flag

from . import growth, speed
from .workloads import WORKLOADS, Workload, lay_out

_PARTS = ("speed", "memory", "workers", "growth")
# Without instructions for it, bfloat16 is emulated, slowly.
_PRECISIONS = ("float32", "bfloat16") if "bf16" in Path("/proc/cpuinfo").read_text() else ("float32",)


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    parts: tuple[str, ...] = flag(_PARTS, "What to measure.")
    workloads: tuple[str, ...] = flag(tuple(WORKLOADS), "Which workloads.")
    precisions: tuple[str, ...] = flag(_PRECISIONS, "By default, bfloat16 only on a CPU that has it.")
    rounds: int = flag(3, "How many times each contestant is launched.", at_least=1)
    steps: int = flag(6, "The fewest timed steps per launch.", at_least=2)
    face_nets: tuple[str, ...] = flag(("resnet_v1_50", "vgg_16"), "Growth: the face nets to run on one image.")
    checkpoints: int = flag(250, "Growth: the smaller number of checkpoints to set aside.", at_least=1)
    huge_batch: int = flag(2**18, "Growth: the smaller batch to draw from 64 examples.", at_least=1)
    state_megabytes: int = flag(256, "Growth: the size of the variables to save and resume.", at_least=1)


def each_workload(settings: Settings, scratch: Path, *only: str) -> Iterator[Workload]:
    """Changes to each workload's folder, laying it out on the first visit."""
    for name in settings.workloads:
        if only and name not in only:
            continue
        folder = scratch / name
        is_new = not folder.exists()
        folder.mkdir(exist_ok=True)
        os.chdir(folder)
        if is_new:
            lay_out(WORKLOADS[name])
        yield WORKLOADS[name]


def measure_growth(settings: Settings, scratch: Path) -> None:
    for workload in each_workload(settings, scratch):
        if workload.model == "face":
            for net in settings.face_nets:
                growth.batch_of_one(workload, settings.steps, net=net)
        else:
            growth.batch_of_one(workload, settings.steps)

    os.chdir(scratch)
    say("")
    growth.fresh_start(settings.checkpoints)
    growth.huge_batch(settings.huge_batch)
    growth.large_state(settings.state_megabytes)


def measure(settings: Settings, scratch: Path) -> None:
    say("Each figure is a median, with its quartiles.")
    if "speed" in settings.parts:
        require("torch", "bench")
        for workload in each_workload(settings, scratch):
            for precision in settings.precisions:
                speed.against_peers(workload, precision, settings.rounds, settings.steps)
                speed.ceiling(workload, precision)
    if "memory" in settings.parts:
        for workload in each_workload(settings, scratch, "captcha", "face"):
            speed.memory(workload)
    if "workers" in settings.parts:
        for workload in each_workload(settings, scratch, "captcha"):
            speed.workers(workload, settings.rounds, settings.steps)
    if "growth" in settings.parts:
        measure_growth(settings, scratch)


def main() -> None:
    settings = CommandLine(sys.argv[1:], Settings, usage=__doc__).settings(Settings)
    if not set(settings.parts) <= set(_PARTS):
        raise UsageError(f"--parts takes {', '.join(_PARTS)}.")
    if not set(settings.workloads) <= set(WORKLOADS):
        raise UsageError(f"--workloads takes {', '.join(WORKLOADS)}.")

    runtime.start_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        measure(settings, Path(scratch))


with exit_on_failure():
    main()
