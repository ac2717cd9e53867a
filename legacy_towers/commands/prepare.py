"""legacy-towers prepare: makes a model's data files."""

from collections.abc import Sequence

from .. import runtime
from ..errors import UsageError
from ..recipes import recipe_of
from ..recipes.user_code.model_code import announce
from .model_flags import parse
from .usage import take_model


def run(arguments: Sequence[str]) -> None:
    spec, arguments = take_model("prepare", arguments)
    if not spec.preparation_type:
        raise UsageError(f"{spec.name} reads its data as it is, so there is nothing to prepare.")
    line = parse(spec, arguments, spec.preparation_type, usage=f"legacy-towers prepare {spec.name} [FLAGS]")
    announce(line.values)
    runtime.start_tensorflow()
    recipe_of(spec.name).prepare(line.values.settings(spec.preparation_type))
