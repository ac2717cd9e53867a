"""legacy-towers train: trains a model, or resumes its run."""

from collections.abc import Sequence

from .. import runtime
from ..recipes import recipe_of
from .model_flags import parse
from .usage import take_model


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("train", arguments)
    line = parse(kind, arguments, kind.settings_type, usage=f"legacy-towers train {kind.name} [FLAGS]")
    runtime.start_tensorflow()
    recipe_of(kind.name).launch(line.values)
