"""legacy-towers train: trains a model, or resumes its run."""

from collections.abc import Sequence

from .. import runtime
from ..recipes import recipe_of
from .model_flags import parse
from .usage import take_model


def run(arguments: Sequence[str]) -> None:
    spec, arguments = take_model("train", arguments)
    line = parse(spec, arguments, spec.settings_type, usage=f"legacy-towers train {spec.name} [FLAGS]")
    runtime.start_tensorflow()
    recipe_of(spec.name).launch(line.values)
