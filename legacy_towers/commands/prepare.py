"""legacy-towers prepare: makes a model's data files."""

from collections.abc import Sequence

from .. import runtime
from ..errors import UsageError
from ..recipes import recipe_of
from ..recipes.user_code.model_code import announce
from .model_flags import parse
from .usage import example_of, take_model


def run(arguments: Sequence[str]) -> None:
    spec, arguments = take_model("prepare", arguments)
    if not spec.preparation_type:
        raise UsageError(f"{spec.name} reads its data as it is, so there is nothing to prepare.")
    usage = f"legacy-towers prepare {spec.name} [FLAGS]\nMakes the data files that the model trains on."
    line = parse(spec, arguments, spec.preparation_type, usage=usage, example=example_of("prepare", spec))
    announce(line.values)
    runtime.start_tensorflow()
    recipe_of(spec.name).prepare(line.values.settings(spec.preparation_type))
