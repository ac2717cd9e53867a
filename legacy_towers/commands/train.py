"""legacy-towers train: trains a model, or resumes its run."""

from collections.abc import Sequence

from .. import runtime
from ..recipes import recipe_of
from .model_flags import parse
from .next_command import after_model
from .usage import example_of, take_model


def run(arguments: Sequence[str]) -> None:
    spec, arguments = take_model("train", arguments)
    usage = (
        f"legacy-towers train {spec.name} [FLAGS]\nTrains the model. The same command resumes a run that was stopped."
    )
    line = parse(spec, arguments, spec.settings_type, usage=usage, example=example_of("train", spec))
    runtime.start_tensorflow()
    with after_model(spec, line.values):
        recipe_of(spec.name).launch(line.values)
