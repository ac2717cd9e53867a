"""Whose model evaluate, predict and export work on: one of ours, or that of a user's script."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._tf import patches
from ..errors import Failure, UsageError
from ..flags import Flags, with_role
from ..options import ScriptFlags
from ..recipes import recipe_of
from ..recipes.flag_values import F, FlagValues
from ..recipes.settings import Scoring, Weights
from ..recipes.spec import ModelSpec
from .model_flags import Parsed, parse
from .program_flags import ProgramFlags, flag_names

if TYPE_CHECKING:
    from ..inference.description import Metrics
    from ..inference.evaluation import Evaluation
    from ..inference.trained import Trained

# The training flags that still matter once a model is trained.
_ALWAYS_SHOWN = {"restore_step", "allow_unused_tensors", "tensor_float_32"}


def graph_place(weights: Weights) -> Path:
    """Where the model `graph` is. It has no run folder of its own."""
    if not weights.checkpoint:
        raise UsageError("pass --checkpoint: a run folder with a .meta file, a frozen .pb file or a SavedModel.")
    return Path(weights.checkpoint)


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
    def load(self, values: FlagValues) -> "Trained":
        """This imports TensorFlow."""

    def evaluate(self, values: FlagValues, scoring: Scoring) -> "tuple[Trained, Evaluation | Metrics]":
        """Only metrics, if the flags ask for a measure that has no right label for each example."""
        trained = self.load(values)
        return trained, trained.score(scoring.num_examples)


class RecipeSource(Source):
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self.evaluation_type = spec.evaluation_type

    def command(self, subcommand: str) -> str:
        return f"legacy-towers {subcommand} {self._spec.name}"

    def parse(self, arguments: Sequence[str], *classes: type[Flags], **layout: Any) -> Parsed:
        spec = self._spec
        shown = {*flag_names(*classes), *_ALWAYS_SHOWN, "model_code", *spec.net_flags, *spec.inference_flags}
        hidden = flag_names(spec.settings_type) - shown
        return parse(spec, arguments, *classes, spec.settings_type, hidden=hidden, **layout)

    def load(self, values: FlagValues) -> "Trained":
        from ..recipes.loading import load_model

        _, trained = load_model(recipe_of(self._spec.name), values)
        return trained

    def evaluate(self, values: FlagValues, scoring: Scoring) -> "tuple[Trained, Evaluation | Metrics]":
        from ..recipes.loading import load_model

        recipe, trained = load_model(recipe_of(self._spec.name), values)
        return trained, recipe.evaluate(trained, scoring)


class ScriptSource(Source):
    def __init__(self, program: str, flags: ProgramFlags, describe: Callable[[ScriptFlags], object]) -> None:
        self._program = program
        self._flags = flags
        self._describe = describe
        self._commands_flags: set[str] = set()

    def command(self, subcommand: str) -> str:
        return f"{self._program} {subcommand}"

    def parse(self, arguments: Sequence[str], *classes: type[Flags], **layout: Any) -> Parsed:
        self._commands_flags = flag_names(*classes)
        hidden = flag_names(ScriptFlags) - self._commands_flags - _ALWAYS_SHOWN - {"train_dir"}
        line = self._flags.parse(arguments, *classes, hidden=hidden, **layout)
        self._scripts_values(line.values).settings(self._flags.kind)  # refuses a value that makes no sense
        return Parsed(line.values, line.words)

    def own_flags(self, values: FlagValues, kind: type[F]) -> F:
        """The script's defaults are for its own flags, even if they have the same names."""
        return FlagValues(values.given).settings(kind)

    def load(self, values: FlagValues) -> "Trained":
        """The flags that were not given are those of the run that wrote the checkpoint, less its bookkeeping."""
        from ..checkpoints.read import read_newest
        from ..inference.description import Inference
        from ..inference.trained import Trained, recorded_flags

        weights = self.own_flags(values, Weights)
        values = self._scripts_values(values)
        asked = values.settings(self._flags.kind)
        try:
            stored = read_newest(Path(weights.checkpoint or asked.train_dir), asked.restore_step)
        except Failure as failure:
            if weights.checkpoint:
                raise
            raise Failure(f"{failure} No --checkpoint was given, so the script's --train_dir was tried.") from None

        recorded, recorded_absl = recorded_flags(stored.path)
        self._flags.restore(recorded_absl)
        bookkeeping = with_role(asked, "bookkeeping")
        implied = {name: value for name, value in recorded.items() if name not in bookkeeping}
        settings = self._flags.settings(replace(values, implied=implied))

        inference = self._describe(settings)
        if not isinstance(inference, Inference):
            raise UsageError(f"run_script's inference function must return an lt.Inference, not {inference!r}.")
        patches.TENSOR_FLOAT_32(settings.tensor_float_32)
        trained = Trained(inference, stored, weights.ema, settings.allow_unused_tensors)
        trained.announce()
        return trained

    def _scripts_values(self, values: FlagValues) -> FlagValues:
        """Where the script has a flag of the same name as the command's, the value is meant for the command."""
        given = {name: value for name, value in values.given.items() if name not in self._commands_flags}
        return replace(values, given=given)
