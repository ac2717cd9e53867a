"""The settings that every run has, whatever its model."""

from dataclasses import dataclass, fields

from . import limits
from .console import note
from .errors import UsageError
from .flags import Flags, flag
from .user_flags import is_programs_own

_VERIFY_FLAGS = ("verify", "verify_train_op", "verify_feed", "json")


@dataclass(frozen=True, kw_only=True)
class Options(Flags):
    """How a TowerTrainer runs. Each field is also a flag of every training script."""

    seed: int = flag(0, "Fixes the starting weights, the example order and random ops.", at_least=0, below=2**32)
    shuffle: bool = flag(True, "Shuffle each epoch. With --noshuffle, read in file order and start again at the end.")
    clip_norm: float | None = flag(None, "Clip the averaged gradients to this global norm.", above=0)
    trainable_scopes: tuple[str, ...] = flag(
        (), "Train only the variables whose names start with one of these prefixes."
    )
    update_ops: str = flag(
        "first",
        "Which towers' UPDATE_OPS run. With all, they run one tower after another.",
        choices=("first", "last", "all", "none"),
    )

    restore: bool = flag(
        True,
        "Resume from the run folder. With --norestore, set the run there aside and start afresh.",
        bookkeeping=True,
    )
    restore_step: int | None = flag(
        None, "Use the checkpoint with this number in its name, and not the newest.", at_least=0, bookkeeping=True
    )
    init_checkpoint: str | None = flag(
        None, "Start at step 0 from these weights, unless there is a run to resume.", path=True
    )
    checkpoint_exclude_scopes: tuple[str, ...] = flag((), "Scopes not to load from --init_checkpoint.")
    allow_unused_tensors: bool = flag(
        False, "Open a checkpoint even if it holds weights that the net does not use.", bookkeeping=True
    )
    checkpoint_every: int | None = flag(
        None, "Steps between checkpoints; by default the script's own setting.", at_least=1, bookkeeping=True
    )
    max_checkpoints: int | None = flag(
        None, "How many of this run's checkpoints to keep; 0 keeps all.", at_least=0, bookkeeping=True
    )
    summary_every: int = flag(100, "Steps between summaries; 0 writes none.", at_least=0, bookkeeping=True)

    validate_every: int | None = flag(
        None, "Steps between validations on the held-out data.", at_least=1, bookkeeping=True
    )
    validation_examples: int | None = flag(
        None, "Validate on only this many examples, spread over the held-out data.", at_least=1, bookkeeping=True
    )
    keep_best: bool = flag(False, "Keep the checkpoint that validates best, in RUN_FOLDER/best.", bookkeeping=True)
    patience: int | None = flag(
        None, "End the run after this many validations without improvement.", at_least=1, bookkeeping=True
    )
    monitor: str | None = flag(
        None, "The metric that --keep_best and --patience follow: NAME, NAME:min or NAME:max.", bookkeeping=True
    )

    precision: str = flag(
        "float32", "The type to compute in; weights stay float32.", choices=("float32", "bfloat16", "float16")
    )
    tensor_float_32: bool = flag(False, "Let recent GPUs round float32 products to TensorFloat-32.")
    cpu_kernels: bool = flag(True, "On a CPU, use faster kernels for some layers, which round differently.")
    cpu_forms: bool = flag(
        True, "Another name for --cpu_kernels. Turning either flag off turns those kernels off.", bookkeeping=True
    )
    xla: bool = flag(False, "Compile the step with XLA, which often pays on a GPU, and seldom on a CPU.")
    deterministic: bool = flag(False, "Ask for repeatable GPU kernels, at some cost in speed.")
    require_gpus: bool = flag(
        False, "Fail, rather than fall back, where there are fewer GPUs than towers.", bookkeeping=True
    )
    variable_update: str = flag(
        "shared",
        "Keep one shared copy of the variables, or a copy on each device with an all-reduce of the gradients.",
        choices=("shared", "replicated"),
    )
    variable_device: str = flag(
        "cpu", "Where shared variables live; gpu means the first tower's GPU.", choices=("cpu", "gpu")
    )
    logical_devices: int = flag(
        0, "Run on this many logical CPU devices in place of GPUs.", at_least=0, at_most=limits.TOWERS
    )
    log_device_placement: bool = flag(False, "Print the device of every op.", bookkeeping=True)
    profile: bool = flag(
        False, "Write a trace of a few steps, and say how long they waited for input.", bookkeeping=True
    )

    verify: str | None = flag(
        None, "Do not train: check the step against the graph in this old run folder.", path=True, bookkeeping=True
    )
    verify_train_op: tuple[str, ...] = flag(
        (), "For --verify: the names of the train ops that the old loop ran.", bookkeeping=True
    )
    verify_feed: tuple[str, ...] = flag(
        (), "For --verify: what the old loop fed, as PLACEHOLDER=VALUE.", bookkeeping=True
    )
    json: bool = flag(False, "Print the verdict of --verify as JSON.", bookkeeping=True)

    slurm: bool = flag(False, "Be one worker of the Slurm job step that started this process.", bookkeeping=True)
    peer_timeout: float = flag(300.0, "Seconds to wait for another worker before giving up.", above=0, bookkeeping=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        names = ("cpu_kernels", "cpu_forms")
        if not any(is_programs_own(self, name) for name in names):
            is_on = self.cpu_kernels and self.cpu_forms
            vars(self).update(dict.fromkeys(names, is_on))


@dataclass(frozen=True, kw_only=True)
class ScriptFlags(Options):
    """`Options`, and the flags that every tower script has. Subclass it to add your own."""

    num_gpus: int = flag(1, "Towers on this machine.", at_least=1, at_most=limits.TOWERS)
    batch_size: int = flag(128, "Examples per tower.", at_least=1, at_most=limits.BATCH)
    max_steps: int = flag(1_000_000, "Stop when this many steps are done in all.", at_least=1, bookkeeping=True)
    train_dir: str = flag("train_dir", "The run folder.", path=True, bookkeeping=True)


def trainers_options(settings: Options) -> Options:
    """The part of a program's settings that the trainer obeys."""
    theirs = [setting.name for setting in fields(Options) if is_programs_own(settings, setting.name)]
    for name in theirs:
        note(f"--{name} is this program's own flag, so the trainer does not read it")
    names = [setting.name for setting in fields(Options) if setting.name not in theirs]
    return Options(**{name: getattr(settings, name) for name in names})


def verify_flags(settings: Options) -> Options:
    """The flags of the check, less any whose name the program has taken for one of its own."""
    ours = [name for name in _VERIFY_FLAGS if not is_programs_own(settings, name)]
    options = Options(**{name: getattr(settings, name) for name in ours})
    check_verify_flags(options)
    return options


def check_verify_flags(settings: Flags) -> None:
    """For any settings that have those flags."""
    old_run, *others = (getattr(settings, name) for name in _VERIFY_FLAGS)
    if old_run == "":
        raise UsageError("--verify needs the old run's folder, as in --verify=old_run.")
    for name, value in zip(_VERIFY_FLAGS[1:], others):
        if old_run is None and value:
            raise UsageError(f"--{name} has an effect only with --verify=OLD_RUN.")
