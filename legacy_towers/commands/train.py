from collections.abc import Sequence

from . import take_model


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("train", arguments)
    kind.train_command(arguments, f"legacy-towers train {kind.name} [FLAGS]")
