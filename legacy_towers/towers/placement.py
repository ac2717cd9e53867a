"""Which device runs each tower, and which holds the variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tensorflow.compat.v1 as tf

from .._tf import patches
from .._tf.gpus import gpu_config
from ..console import counted, warn
from ..errors import Failure, install_hint
from ..options import Options

_NVIDIA_DEVICE = Path("/dev/nvidiactl")


@dataclass(frozen=True)
class Placement:
    host: str  # this process's CPU, where inputs are read
    variables: str
    towers: list[str]
    replicated: bool  # each of the towers' devices has a copy of the variables

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(self.towers))

    def __str__(self) -> str:
        where = ", ".join(map(_short_name, self.devices))
        if len(self.devices) < len(self.towers):
            where += ", taking turns (gradient accumulation)"
        variables = "replicated on each" if self.replicated else f"on {_short_name(self.variables)}"
        return f"{counted(len(self.towers), 'tower')} on {where}; variables {variables}"


def _short_name(device: str) -> str:
    return device.split("device:")[-1]


def count_gpus() -> int:
    return len(tf.config.get_visible_devices("GPU"))


def place(num_towers: int, options: Options, task: str, own_gpus: range | None = None) -> Placement:
    """One tower per GPU; round robin where there are fewer, and all on the CPU where there are none.

    `own_gpus` are the numbers of those that it may use, if not all.
    """
    numbers = range(0) if options.logical_devices else own_gpus or range(count_gpus())
    gpus = len(numbers)
    if options.require_gpus and gpus < num_towers:
        raise Failure(
            f"--require_gpus: {counted(num_towers, 'tower')}, but TensorFlow sees {counted(gpus, 'GPU')}. "
            "Use fewer towers, or leave the flag out and they will share a device by gradient accumulation."
        )
    if not gpus and not options.logical_devices and _NVIDIA_DEVICE.exists():
        warn(f"this machine has NVIDIA hardware, but TensorFlow sees no GPU. {install_hint('gpu')}")

    host = f"{task}/device:CPU:0"
    gpu_devices = [f"{task}/device:GPU:{i}" for i in numbers]
    logical_devices = [f"{task}/device:CPU:{i + 1}" for i in range(options.logical_devices)]
    return place_on(gpu_devices or logical_devices or [host], host, num_towers, options)


def place_on(devices: Sequence[str], host: str, num_towers: int, options: Options) -> Placement:
    towers = [devices[tower % len(devices)] for tower in range(num_towers)]
    replicated = options.variable_update == "replicated"
    variables = towers[0] if replicated or options.variable_device == "gpu" else host
    return Placement(host, variables, towers, replicated)


def session_config(options: Options) -> tf.ConfigProto:
    """The Session's settings. It also sets TensorFloat-32, which TensorFlow keeps per process."""
    patches.TENSOR_FLOAT_32(options.tensor_float_32)
    config = gpu_config()
    config.log_device_placement = options.log_device_placement
    config.device_count["CPU"] = 1 + options.logical_devices
    if options.xla:
        compiler = config.graph_options.optimizer_options
        compiler.global_jit_level = compiler.ON_1
        compiler.cpu_global_jit = options.logical_devices > 0 or not count_gpus()
    rewrites = config.graph_options.rewrite_options
    # Reordered sums differ from run to run.
    rewrites.arithmetic_optimization = rewrites.OFF
    if options.logical_devices or not count_gpus():
        # On a CPU, Grappler costs seconds at every launch and saves nothing in a training step.
        rewrites.disable_meta_optimizer = True
    return config
