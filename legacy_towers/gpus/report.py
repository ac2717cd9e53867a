"""The checks of `legacy-towers gpus`, printed as they finish."""

import platform
from statistics import median
from typing import Any

import numpy as np

from .._tf.op_registry import has_gpu_kernels
from ..console import counted, say
from ..errors import Failure
from . import cards
from .simulation import SimulatedPlacement, simulated_gpus
from .trial import Trial

_MODES = ("shared", "replicated")
_STAND_INS = 2  # logical CPU devices, where there is no GPU
_TOLERANCE = 2e-3  # as for the first ten steps of the recorded curves
_TIMED_STEPS = 20
_WARM_UP_STEPS = 10  # cuDNN tries its algorithms, and the first checkpoint is written


class Report:
    """`faults` counts the checks that failed."""

    def __init__(self) -> None:
        self.faults = 0
        self._cards = cards.visible_cards()
        self._devices = len(self._cards) or _STAND_INS
        self._logical_devices = 0 if self._cards else _STAND_INS

    def check_cards(self) -> None:
        say(f"Cards and libraries, on {platform.platform()}")
        versions = cards.libraries()
        for name, version in versions.items():
            say(f"  {name} {version}")
        from_driver = cards.ask_driver("--query-gpu=name,memory.total,driver_version", "--format=csv")
        for line in [*from_driver, *cards.ask_driver("topo", "--matrix")]:
            say(f"  {line}")
        for number, card in enumerate(self._cards):
            say(f"  GPU:{number}: {card}")
        if not self._cards:
            say(f"  TensorFlow sees no GPU, so {_STAND_INS} logical CPU devices stand in below.")
        for fault in cards.faults(self._cards, versions, driver_sees_cards=bool(from_driver)):
            self._fail(fault)

    def check_placement(self) -> None:
        gpus = simulated_gpus(max(self._devices, 2))
        say(f"\nPlacement of a small ResNet on {len(gpus)} GPUs, computed from the graph")
        if not has_gpu_kernels():
            say("  Left out: this build of TensorFlow has no GPU kernels.")
            return
        for mode in _MODES:
            trial = Trial(len(gpus), mode)
            step = SimulatedPlacement(trial.step, trial.inputs, gpus)
            say(f"  {mode}: the busiest device sends {max(step.traffic.sent.values()) / 1e6:.1f} MB per step")
            for fault in step.faults():
                self._fail(fault)

    def check_curves(self) -> None:
        say(f"\nLosses of a small ResNet on {self._named(self._devices)}, against the same towers on the CPU")
        reference = self._run("the CPU", Trial(self._devices, logical_devices=1))
        for mode in _MODES if reference else ():
            steps = self._run(mode, Trial(self._devices, mode, self._logical_devices))
            if not steps:
                continue
            error = np.abs(_losses(steps) / _losses(reference) - 1).max()
            say(f"  {mode}: at most {error:.1e} apart over {len(steps)} steps")
            if not error <= _TOLERANCE:
                self._fail(f"more than {_TOLERANCE} is not rounding.")

    def time_modes(self) -> None:
        large = bool(self._cards)
        say(f"\nImages per second, in float32, of {'ResNet-50' if large else 'a small ResNet; no guide to GPUs'}")
        powers_of_two = {2**power for power in range(self._devices.bit_length())}
        for count in sorted({*powers_of_two, self._devices}):
            for mode in _MODES:
                label = f"{mode} on {self._named(count)}"
                trial = Trial(count, mode, self._logical_devices, large, _WARM_UP_STEPS + _TIMED_STEPS)
                steps = self._run(label, trial)
                if steps:
                    seconds = median(step["seconds"] for step in steps[_WARM_UP_STEPS:])
                    say(f"  {label}: {count * trial.batch_size / seconds:,.0f}")

    def conclude(self) -> None:
        if self.faults:
            say(f"\n{counted(self.faults, 'check')} failed.")
        else:
            say("\nAll checks passed." if self._cards else "\nNo GPU was checked. All other checks passed.")

    def _run(self, label: str, trial: Trial) -> list[dict[str, Any]]:
        try:
            return trial.run()
        except Failure as failure:
            self._fail(f"{label}: {failure}")
            return []

    def _named(self, count: int) -> str:
        return counted(count, "GPU" if self._cards else "logical device")

    def _fail(self, fault: str) -> None:
        self.faults += 1
        say(f"  FAILED: {fault}")


def _losses(steps: list[dict[str, Any]]) -> np.ndarray:
    return np.array([step["tower_losses"] for step in steps])
