"""The settings that every run has, whatever its model."""

from dataclasses import dataclass

from . import limits
from .flags import Flags, flag


@dataclass(frozen=True, kw_only=True)
class Options(Flags):
    """How a TowerTrainer runs. Each field is also a flag of every training script."""

    seed: int = flag(0, "Fixes the starting weights, the example order and dropout.", at_least=0, below=2**32)
    shuffle: bool = flag(True, "Shuffle each epoch. Off: file order, wrapping at the end.")
    clip_norm: float | None = flag(None, "Clip the averaged gradients to this global norm.", above=0)
    trainable_scopes: tuple[str, ...] = flag((), "Train only variables that start with one of these.")

    restore: bool = flag(True, "Resume from the run folder. Off: set its run aside and start afresh.")
    restore_step: int | None = flag(None, "The number in the checkpoint's name, if not the newest.", at_least=0)
    init_checkpoint: str | None = flag(None, "Start at step 0 from these weights, unless there is a run to resume.")
    checkpoint_exclude_scopes: tuple[str, ...] = flag((), "Scopes not to load from --init_checkpoint.")
    checkpoint_every: int | None = flag(None, "Steps between saves, if not the script's own.", at_least=1)
    max_checkpoints: int | None = flag(None, "How many of this run's checkpoints stay; 0 keeps all.", at_least=0)
    summary_every: int = flag(100, "Steps between summaries; 0 writes none.", at_least=0)

    precision: str = flag(
        "float32", "The arithmetic's type; weights stay float32.", choices=("float32", "bfloat16", "float16")
    )
    tensor_float_32: bool = flag(False, "Let recent GPUs round float32 products to TensorFloat-32.")
    deterministic: bool = flag(False, "Ask for repeatable GPU kernels, at some cost in speed.")
    require_gpus: bool = flag(False, "Fail, rather than fall back, where there are fewer GPUs than towers.")
    variable_device: str = flag("cpu", "Where variables live; gpu is the first tower's.", choices=("cpu", "gpu"))
    logical_devices: int = flag(
        0, "Run on this many logical CPU devices in place of GPUs.", at_least=0, at_most=limits.TOWERS
    )
    log_device_placement: bool = flag(False, "Print the device of every op.")
    profile: bool = flag(False, "Write a trace of a few steps, and say how long they waited for input.")

    slurm: bool = flag(False, "Be one worker of the Slurm job step that started this process.")
    peer_timeout: float = flag(300.0, "Seconds to wait for another worker before giving up.", above=0)
