"""Whose model evaluate, predict and export work on: one of ours, or that of a user's script."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..checkpoints.read import read_newest
from ..console import note
from ..errors import UsageError
from ..flags import Flags, with_role
from ..inference.description import Inference, Metrics
from ..inference.evaluation import Evaluation, evaluate_first, held_out
from ..inference.trained import Trained, recorded_flags
from ..inference.weights import DescribedModel, open_checkpoint
from ..inputs.examples import Examples
from ..options import Options, ScriptFlags
from ..recipes.base import Recipe
from ..recipes.flag_values import F, FlagValues
from ..recipes.loading import load_model
from ..recipes.settings import Scoring, Weights
from .model_flags import Parsed, parse
from .program_flags import ProgramFlags

# The training flags that still matter once a model is trained.
_ALWAYS_SHOWN = {"restore_step", "allow_unused_tensors", "tensor_float_32"}


class Source(ABC):
    evaluation_type: type[Scoring] = Scoring

    @abstractmethod
    def command(self, subcommand: str) -> str:
        """What a user types for it."""

    @abstractmethod
    def parse(self, arguments: Sequence[str], *classes: type[Flags], **layout: Any) -> Parsed:
        """Takes the training flags as well as those of `classes`, but leaves most out of --help."""

    def own_flags(self, values: FlagValues, kind: type[F]) -> F:
        """One of the `classes` that were parsed."""
        return values.settings(kind)

    @abstractmethod
    def load(self, values: FlagValues) -> Trained: ...

    @abstractmethod
    def evaluate(self, trained: Any, flags: Any) -> Evaluation | Metrics:
        """Only metrics, if the flags ask for a measure that has no right label for each example."""


class RecipeSource(Source):
    def __init__(self, kind: type[Recipe[Any]]) -> None:
        self._kind = kind
        self.evaluation_type = kind.evaluation_type

    def command(self, subcommand: str) -> str:
        return f"legacy-towers {subcommand} {self._kind.name}"

    def parse(self, arguments: Sequence[str], *classes: type[Flags], **layout: Any) -> Parsed:
        kind = self._kind
        shown = {*_names(*classes), *_ALWAYS_SHOWN, "model_code", *kind.net_flags, *kind.inference_flags}
        hidden = _names(kind.settings_type) - shown
        return parse(kind, arguments, *classes, kind.settings_type, hidden=hidden, **layout)

    def load(self, values: FlagValues) -> Trained:
        return load_model(self._kind, values)

    def evaluate(self, trained: Any, flags: Any) -> Evaluation | Metrics:
        return trained.recipe.evaluate(trained.checkpoint, flags)


class ScriptSource(Source):
    def __init__(self, program: str, flags: ProgramFlags, describe: Callable[[Any], Inference]) -> None:
        self._program = program
        self._flags = flags
        self._describe = describe
        self._commands_flags: set[str] = set()

    def command(self, subcommand: str) -> str:
        return f"{self._program} {subcommand}"

    def parse(self, arguments: Sequence[str], *classes: type[Flags], **layout: Any) -> Parsed:
        self._commands_flags = _names(*classes)
        hidden = _names(ScriptFlags) - self._commands_flags - _ALWAYS_SHOWN - {"train_dir"}
        line = self._flags.parse(arguments, *classes, hidden=hidden, **layout)
        return Parsed(line.values, line.words)

    def own_flags(self, values: FlagValues, kind: type[F]) -> F:
        """The script's defaults are for its own flags, even if they have the same names."""
        return FlagValues(values.given).settings(kind)

    def load(self, values: FlagValues) -> Trained:
        # Where the script has a flag of the same name as the command's, the value is meant for the command.
        given = {name: value for name, value in values.given.items() if name not in self._commands_flags}
        own_values = replace(values, given=given)
        weights = self.own_flags(values, Weights)

        asked = own_values.settings(self._flags.kind)
        stored = read_newest(Path(weights.checkpoint or asked.train_dir), asked.restore_step)
        settings = self._flags.settings(replace(own_values, implied=_shaping_flags(stored.path, asked)))
        inference = self._describe(settings)
        if not isinstance(inference, Inference):
            raise UsageError(f"run_script's inference function must return an lt.Inference, not {inference!r}.")

        use_ema = weights.ema or inference.ema
        allow_unused = settings.allow_unused_tensors
        tf.config.experimental.enable_tensor_float_32_execution(settings.tensor_float_32)
        note(f"using {stored.path} at step {stored.step}{', EMA weights' if use_ema else ''}")
        return _ScriptModel(inference, stored, use_ema, allow_unused)

    def evaluate(self, trained: Any, flags: Any) -> Evaluation | Metrics:
        examples = held_out(trained.inference)
        with trained.open(examples) as model:
            return evaluate_first(model, examples, flags.num_examples)


@dataclass(frozen=True)
class _ScriptModel(Trained):
    use_ema: bool
    allow_unused: bool

    def open(self, images: Examples | None = None) -> DescribedModel:
        return open_checkpoint(self.inference, self.checkpoint, use_ema=self.use_ema, allow_unused=self.allow_unused)


def _shaping_flags(checkpoint: Path, settings: Options) -> dict[str, Any]:
    """Those of the run that wrote a checkpoint, less its bookkeeping."""
    bookkeeping = with_role(settings, "bookkeeping")
    return {name: value for name, value in recorded_flags(checkpoint).items() if name not in bookkeeping}


def _names(*classes: type[Flags]) -> set[str]:
    return {setting.name for kind in classes for setting in fields(kind)}
