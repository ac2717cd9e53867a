import json
from collections.abc import Sequence
from dataclasses import dataclass

from ..console import say
from ..flags import flag
from ..recipes.base import Weights, say_metrics
from ..recipes.inference import Model
from . import take_model
from .command_line import CommandLine


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    json: bool = flag(False, "Print the figures as JSON.")


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("evaluate", arguments)
    usage = (
        f"legacy-towers evaluate {kind.name} [FLAGS]\nIt takes the training flags too, to find the run and the data."
    )
    line = CommandLine(arguments, Output, kind.evaluation_type, kind.settings_type, usage=usage)
    evaluation = line.settings(kind.evaluation_type)
    model = Model.load(kind, line)
    figures = model.recipe.evaluate(model, evaluation)
    if line.settings(Output).json:
        say(json.dumps({"checkpoint": str(model.checkpoint.path), "step": model.checkpoint.step} | figures))
    else:
        say_metrics(figures)
