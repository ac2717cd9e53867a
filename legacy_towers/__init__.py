"""TensorFlow 1 tower training on today's TensorFlow. The names below are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Loaded on first use, so that a command can quieten TensorFlow before importing it.
_HOMES = {
    "TowerTrainer": "training.trainer",
    "Tower": "towers.tower",
    "average_gradients": "towers.gradients",
    "Options": "options",
    "Hook": "training.hooks",
    "PrintProgress": "training.hooks",
    "Share": "inputs.order",
    "array_inputs": "inputs.batches",
    "record_inputs": "inputs.records",
    "ScriptFlags": "commands.script",
    "run_script": "commands.script",
    "flag": "flags",
    "compare_curves": "compare.curves",
    "Failure": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


if TYPE_CHECKING:
    from .commands.script import ScriptFlags as ScriptFlags
    from .commands.script import run_script as run_script
    from .compare.curves import compare_curves as compare_curves
    from .errors import Failure as Failure
    from .flags import flag as flag
    from .inputs.batches import array_inputs as array_inputs
    from .inputs.order import Share as Share
    from .inputs.records import record_inputs as record_inputs
    from .options import Options as Options
    from .towers.gradients import average_gradients as average_gradients
    from .towers.tower import Tower as Tower
    from .training.hooks import Hook as Hook
    from .training.hooks import PrintProgress as PrintProgress
    from .training.trainer import TowerTrainer as TowerTrainer
