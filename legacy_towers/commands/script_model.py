"""The trained model of a user's script."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..checkpoints.read import read_newest
from ..console import note
from ..errors import UsageError
from ..flags import with_role
from ..inference.description import Inference
from ..inference.evaluation import Evaluation, evaluate_first
from ..inference.held_out import held_out
from ..inference.trained import Trained, recorded_flags
from ..inference.weights import DescribedModel, open_checkpoint
from ..inputs.examples import Examples
from ..options import Options
from ..recipes.flag_values import FlagValues
from ..recipes.settings import Weights
from .program_flags import ProgramFlags


@dataclass(frozen=True)
class ScriptModel(Trained):
    use_ema: bool
    allow_unused: bool

    def open(self, images: Examples | None = None) -> DescribedModel:
        return open_checkpoint(self.inference, self.checkpoint, use_ema=self.use_ema, allow_unused=self.allow_unused)

    def evaluate(self, num_examples: int | None) -> Evaluation:
        examples = held_out(self.inference)
        with self.open(examples) as model:
            return evaluate_first(model, examples, num_examples)


def load_script_model(
    flags: ProgramFlags, describe: Callable[[Any], Inference], values: FlagValues, weights: Weights
) -> ScriptModel:
    asked = values.settings(flags.kind)
    stored = read_newest(Path(weights.checkpoint or asked.train_dir), asked.restore_step)
    recorded, recorded_absl = recorded_flags(stored.path)
    flags.restore(recorded_absl)
    settings = flags.settings(replace(values, implied=_shaping_flags(recorded, asked)))
    inference = describe(settings)
    if not isinstance(inference, Inference):
        raise UsageError(f"run_script's inference function must return an lt.Inference, not {inference!r}.")

    use_ema = weights.ema or inference.ema
    allow_unused = settings.allow_unused_tensors
    tf.config.experimental.enable_tensor_float_32_execution(settings.tensor_float_32)
    note(f"using {stored.path} at step {stored.step}{', EMA weights' if use_ema else ''}")
    return ScriptModel(inference, stored, use_ema, allow_unused)


def _shaping_flags(recorded: dict[str, Any], settings: Options) -> dict[str, Any]:
    """Those of the run that wrote a checkpoint, less its bookkeeping."""
    bookkeeping = with_role(settings, "bookkeeping")
    return {name: value for name, value in recorded.items() if name not in bookkeeping}
