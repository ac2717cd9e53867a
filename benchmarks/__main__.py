"""python -m benchmarks [FLAGS]: measures speed, start-up, memory and scaling."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from legacy_towers.commands.command_line import CommandLine
from legacy_towers.console import note, say
from legacy_towers.errors import Failure, UsageError, exit_on_failure, install_hint
from legacy_towers.flags import Flags, flag

from . import growth, inputs, kernels, old_code, scaling, speed, start_up, sweep
from .processes import result_of
from .workloads import MODES, WORKLOADS, Workload

_USUAL_PARTS = ("old_code", "kernels", "speed", "start_up", "inputs", "memory", "sweep")
_LONG_PARTS = ("overhead", "workers", "growth")
_CPU = Path("/proc/cpuinfo").read_text()
# Without AVX-512 the second mode is the first again. Without instructions for it, bfloat16 is emulated, slowly.
_NEEDS = {"float32": "", "avx2": "avx512f", "bfloat16": "bf16"}
_MODES = tuple(mode for mode, instructions in _NEEDS.items() if instructions in _CPU)
_SIZES = ("1", "2", "3", "4", "6", "8", "16", "32", "64", "128")


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    parts: tuple[str, ...] = flag(_USUAL_PARTS, f"What to measure, in this order. Also {', '.join(_LONG_PARTS)}.")
    workloads: tuple[str, ...] = flag(tuple(WORKLOADS), "Which workloads.")
    batch: int | None = flag(None, "Examples per tower, if not each workload's own.", at_least=2)
    modes: tuple[str, ...] = flag(_MODES, f"Speed: any of {', '.join(MODES)}.")
    rounds: int = flag(1, "How many times each contestant is launched.", at_least=1)
    steps: int = flag(7, "The fewest timed steps per launch.", at_least=2)
    launches: int = flag(3, "Start-up: how many times each is timed.", at_least=1)
    old_lines: int = flag(90_000, "Old code: the size of the project that is launched.", at_least=1)
    other_checkout: str = flag("", "Old code: the folder of another version of this project, to time as well.")
    input_examples: int = flag(4000, "Inputs: how many examples to write.", at_least=256)
    sweep_sizes: tuple[str, ...] = flag(_SIZES, "Sweep: the batch sizes. Face takes 17 GB at 128.")
    sweep_modes: tuple[str, ...] = flag(("float32",), "Sweep: the modes.")
    face_nets: tuple[str, ...] = flag(("resnet_v1_50", "vgg_16"), "Growth: the face nets to run on one image.")
    checkpoints: int = flag(250, "Growth: the smaller number of checkpoints to set aside.", at_least=1)
    huge_batch: int = flag(2**18, "Growth: the smaller batch to draw from 64 examples.", at_least=1)
    state_megabytes: int = flag(256, "Growth: the size of the variables to save and resume.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_among("parts", _USUAL_PARTS + _LONG_PARTS)
        self._check_among("workloads", WORKLOADS)
        self._check_among("modes", MODES)
        self._check_among("sweep_modes", MODES)
        if self.other_checkout and not Path(self.other_checkout, "legacy_towers").is_dir():
            raise UsageError(f"--other_checkout: {self.other_checkout} has no folder named legacy_towers.")
        if not all(size.isdecimal() and int(size) for size in self.sweep_sizes):
            raise UsageError("--sweep_sizes takes whole numbers from 1.")

    def _check_among(self, name: str, choices: Collection[str]) -> None:
        if not set(getattr(self, name)) <= set(choices):
            raise UsageError(f"--{name} takes {', '.join(choices)}.")


class Benchmark:
    """Each public method is a part."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._settings = settings
        self._scratch = scratch
        chosen = [workload for name, workload in WORKLOADS.items() if name in settings.workloads]
        self._workloads = [replace(workload, batch=settings.batch or workload.batch) for workload in chosen]

        self._other_checkout = Path(settings.other_checkout).resolve() if settings.other_checkout else None
        self._tf1_python = _tf1_python() if "old_code" in settings.parts else None

        os.chdir(scratch)
        if set(settings.parts) - {"inputs", "old_code", "kernels"}:
            has_peers = bool({"speed", "overhead"} & set(settings.parts))
            result_of("data.lay_out", scratch, self._workloads, has_peers)

    def old_code(self) -> None:
        if self._tf1_python:
            old_code.against_original(self._tf1_python, self._other_checkout, self._settings.steps)
        else:
            note("To compare with TensorFlow 1.15, set TF1_PYTHON to an interpreter that has it.")
        old_code.launches(self._settings.old_lines, self._settings.launches)

    def kernels(self) -> None:
        kernels.memory(self._settings.batch or 40)
        kernels.convolution_forms(self._settings.batch or 16, self._settings.steps)
        if "bfloat16" in self._settings.modes:
            kernels.bfloat16(self._settings.steps)

    def speed(self) -> None:
        for name in self._settings.modes:
            speed.ceiling(MODES[name])
            for workload in self._each_workload():
                speed.against_pytorch(workload, MODES[name], self._settings.rounds, self._settings.steps)

    def start_up(self) -> None:
        start_up.report(self._scratch, self._workloads, self._settings.launches)

    def inputs(self) -> None:
        models = [workload.model for workload in self._workloads]
        inputs.report(models, self._scratch / "inputs", self._settings.steps, self._settings.input_examples)

    def memory(self) -> None:
        say()
        for workload in self._each_workload("captcha", "face"):
            scaling.memory(workload)

    def sweep(self) -> None:
        sizes = [int(size) for size in self._settings.sweep_sizes]
        for name in self._settings.sweep_modes:
            for workload in self._each_workload():
                sweep.report(workload, MODES[name], sizes)

    def overhead(self) -> None:
        for workload in self._each_workload():
            speed.against_tensorflow(workload, self._settings.rounds, self._settings.steps)

    def workers(self) -> None:
        say()
        for workload in self._each_workload("captcha"):
            scaling.workers(workload, self._settings.rounds, self._settings.steps)

    def growth(self) -> None:
        settings = self._settings
        for workload in self._each_workload("captcha", "capsnet", "crnn"):
            growth.batch_of_one(workload, settings.steps)
        for workload in self._each_workload("face"):
            for net in settings.face_nets:
                growth.batch_of_one(workload, settings.steps, net=net)

        say()
        growth.fresh_start(settings.checkpoints)
        growth.huge_batch(settings.huge_batch)
        growth.large_state(settings.state_megabytes)

    def _each_workload(self, *only: str) -> Iterator[Workload]:
        """Changes to each one's folder."""
        for workload in self._workloads:
            if not only or workload.model in only:
                os.chdir(self._scratch / workload.model)
                yield workload
        os.chdir(self._scratch)


def _tf1_python() -> str | None:
    name = os.environ.get("TF1_PYTHON")
    if not name:
        return None
    if path := shutil.which(name):
        return os.path.abspath(path)
    raise UsageError(f"TF1_PYTHON is {name}, which is not a program.")


def main() -> None:
    settings = CommandLine(sys.argv[1:], Settings, usage=__doc__).settings(Settings)
    if "speed" in settings.parts and not find_spec("torch"):
        raise Failure(f"--parts=speed needs torch. {install_hint('bench')}")

    say("Each figure is a median, with its quartiles.")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(settings, Path(scratch))
        for part in dict.fromkeys(settings.parts):
            began = time.perf_counter()
            getattr(benchmark, part)()
            note(f"({part} took {time.perf_counter() - began:.0f} s)")


with exit_on_failure():
    main()
