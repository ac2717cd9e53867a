"""legacy-towers prepare: makes a model's data files."""

from collections.abc import Sequence

from .. import runtime
from ..recipes import recipe_of
from ..recipes.model_code import announce
from .model_flags import parse
from .usage import take_model


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("prepare", arguments)
    line = parse(kind, arguments, kind.preparation_type, usage=f"legacy-towers prepare {kind.name} [FLAGS]")
    announce(line.values)
    runtime.start_tensorflow()
    recipe_of(kind.name).prepare(line.values.settings(kind.preparation_type))
