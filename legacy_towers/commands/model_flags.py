"""The command line of a model's command, with what the owner's files add to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..flags import Flags
from ..recipes.base import Recipe
from ..recipes.flag_values import FlagValues
from ..recipes.model_code import with_model_code
from .command_line import CommandLine


class Parsed(NamedTuple):
    values: FlagValues
    words: list[str]


def parse(
    kind: type[Recipe[Any]],
    arguments: Sequence[str],
    *classes: type[Flags],
    drop_in: Path | None = None,
    **options: Any,
) -> Parsed:
    """`options` are CommandLine's. `drop_in` is where the script that is being replaced would lie."""
    line = CommandLine(arguments, *classes, **options)
    return Parsed(with_model_code(kind.original, line.values, classes, drop_in), line.words)
