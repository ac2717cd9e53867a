from collections.abc import Sequence

from ..flags import CommandLine
from . import take_model


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("prepare", arguments)
    line = CommandLine(arguments, kind.preparation_type, usage=f"legacy-towers prepare {kind.name} [FLAGS]")
    kind.prepare(line.settings(kind.preparation_type))
