"""legacy-towers train: trains a model, or resumes its run."""

from collections.abc import Sequence

from .command_line import CommandLine
from .usage import take_model


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("train", arguments)
    line = CommandLine(arguments, kind.settings_type, usage=f"legacy-towers train {kind.name} [FLAGS]")
    kind.launch(line.values)
