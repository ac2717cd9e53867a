"""The trained model of a user's script."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._tf import patches
from ..checkpoints.read import read_newest
from ..errors import UsageError
from ..flags import with_role
from ..inference.description import Inference
from ..inference.trained import Trained, recorded_flags
from ..options import Options
from ..recipes.flag_values import FlagValues
from ..recipes.settings import Weights
from .program_flags import ProgramFlags


def load_script_model(
    flags: ProgramFlags, describe: Callable[[Any], Inference], values: FlagValues, weights: Weights
) -> Trained:
    asked = values.settings(flags.kind)
    stored = read_newest(Path(weights.checkpoint or asked.train_dir), asked.restore_step)
    recorded, recorded_absl = recorded_flags(stored.path)
    flags.restore(recorded_absl)
    settings = flags.settings(replace(values, implied=_shaping_flags(recorded, asked)))
    inference = describe(settings)
    if not isinstance(inference, Inference):
        raise UsageError(f"run_script's inference function must return an lt.Inference, not {inference!r}.")

    patches.TENSOR_FLOAT_32(settings.tensor_float_32)
    trained = Trained(inference, stored, weights.ema, settings.allow_unused_tensors)
    trained.announce()
    return trained


def _shaping_flags(recorded: dict[str, Any], settings: Options) -> dict[str, Any]:
    """Those of the run that wrote a checkpoint, less its bookkeeping."""
    bookkeeping = with_role(settings, "bookkeeping")
    return {name: value for name, value in recorded.items() if name not in bookkeeping}
