"""How a script names, stores and keeps its checkpoints."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError
from ..files import local_path
from .read import Checkpoint

DEFAULT_PREFIX = "model.ckpt"


@dataclass(frozen=True, kw_only=True)
class CheckpointPolicy:
    """An old script's habits, so that its checkpoints resume here and ours restore there.

    Attributes:
        prefix: The checkpoints' name before their number, in the run folder; or a path, if it has a slash.
            By default that of the checkpoints in the folder, or else "model.ckpt".
        step_variable: The name under which the step is stored. By default as in the checkpoint that
            is resumed, or else "global_step".
        step_dtype: Its NumPy type. By default as in that checkpoint, or else int64.
        tower_scope: The towers' name scope, with {} for the index.
        renames: From the start of a variable's name in the graph to its start in a checkpoint.
        stacks: Variable scopes that are stored as one tensor per row. The value is the stored scope,
            which the row's number follows.
        checkpoint_every, max_checkpoints: The defaults of those options.
        counts_from: 0 to save after steps 0, 1000 and so on; 1 to save after steps 999, 1999.
        numbered_from: 0 if a checkpoint's number is its last step, counted from 0; 1 if it is the steps done.
            By default 0, or as in a resumed run that has a prefix or a step variable of its own.
        hourly: Also keep one checkpoint for each hour of training.
        strict: Refuse to resume a checkpoint with weights that the net does not use, rather than warn.
        migrate: Changes a `Checkpoint` after it is read, and before its tensors are matched with variables.
        model: The model's name, for the run folder's description.
    """

    prefix: str | os.PathLike[str] | None = None
    step_variable: str | None = None
    step_dtype: type | None = None
    tower_scope: str = "tower_{}"
    renames: Mapping[str, str] = field(default_factory=dict)
    stacks: Mapping[str, str] = field(default_factory=dict)
    checkpoint_every: int = 1000
    max_checkpoints: int = 5
    counts_from: int = 0
    numbered_from: int | None = None
    hourly: bool = False
    strict: bool = False
    migrate: Callable[[Checkpoint], Checkpoint] | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        if self.prefix is not None:
            local_path(self.prefix, "the checkpoints' prefix")
        if "{" not in self.tower_scope:
            raise UsageError(f"tower_scope needs {{}} for the tower's index, as in 'tower_{{}}': {self.tower_scope!r}.")
        if self.checkpoint_every < 1 or self.max_checkpoints < 0:
            raise UsageError("checkpoint_every must be at least 1, and max_checkpoints at least 0.")

    def prefix_in(self, run_folder: Path) -> Path:
        prefix = os.fspath(self.prefix or DEFAULT_PREFIX)
        return Path(prefix) if os.path.dirname(prefix) else run_folder / prefix
