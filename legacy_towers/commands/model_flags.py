"""The command line of a model's command, with what the user's files add to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import runtime
from ..flags import Flags
from ..recipes.flag_values import FlagValues
from ..recipes.settings import RecipeSettings
from ..recipes.spec import ModelSpec
from ..recipes.user_code.model_code import with_model_code
from ..training.flag_rules import check_training_flags
from .command_line import CommandLine


class Parsed(NamedTuple):
    values: FlagValues
    words: list[str]


def parse(
    spec: ModelSpec,
    arguments: Sequence[str],
    *classes: type[Flags],
    drop_in: Path | None = None,
    **options: Any,
) -> Parsed:
    """`options` are CommandLine's. `drop_in` is where the script that is being replaced would lie."""
    line = CommandLine(arguments, *classes, **options)
    values = with_model_code(spec.original, line.values, classes, drop_in, runtime.start_tensorflow)

    # Freezing them refuses a value that makes no sense.
    frozen = [values.settings(each) for each in classes]
    if isinstance(frozen[0], RecipeSettings) and frozen[0].trains:
        check_training_flags(frozen[0])
    return Parsed(values, line.words)
