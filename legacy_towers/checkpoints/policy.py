"""How a script names, stores and keeps its checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .layout import Layout
from .read import Checkpoint


@dataclass(frozen=True, kw_only=True)
class CheckpointPolicy:
    """A legacy script's habits, which a user has no reason to choose.

    Attributes:
        model: Its name in run.json.
        prefix: The checkpoints' path before their number; `model.ckpt` in the run folder if None.
        layout: How its tensors were stored.
        checkpoint_every, max_checkpoints: The defaults for those options.
        counts_from: 1 where it saved after steps 999, 1999, and 0 where after 0, 1000.
        hourly: Whether it also kept a checkpoint for each hour.
        tower_scope: Its towers' name scope.
        migrate: Repairs a checkpoint that it wrote, before it is loaded.
    """

    model: str | None = None
    prefix: str | None = None
    layout: Layout = field(default_factory=Layout)
    checkpoint_every: int = 1000
    max_checkpoints: int = 5
    counts_from: int = 0
    hourly: bool = False
    tower_scope: str = "tower_{}"
    migrate: Callable[[Checkpoint], Checkpoint] | None = None
