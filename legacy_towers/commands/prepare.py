"""legacy-towers prepare: makes a model's data files."""

from collections.abc import Sequence

from .command_line import CommandLine
from .usage import take_model


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("prepare", arguments)
    line = CommandLine(arguments, kind.preparation_type, usage=f"legacy-towers prepare {kind.name} [FLAGS]")
    kind.prepare(line.settings(kind.preparation_type))
