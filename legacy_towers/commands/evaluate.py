"""legacy-towers evaluate: a checkpoint's metrics on held-out data."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from ..console import say
from ..flags import flag
from ..recipes.loading import load_model
from ..recipes.metrics import say_metrics
from ..recipes.settings import Weights
from .model_flags import parse
from .usage import take_model

_USAGE = """legacy-towers evaluate {model} [FLAGS]
It takes the training flags too, to find the run and the data."""


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    json: bool = flag(False, "Print the metrics as JSON.")


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("evaluate", arguments)
    usage = _USAGE.format(model=kind.name)
    line = parse(kind, arguments, Output, kind.evaluation_type, kind.settings_type, usage=usage)
    evaluation = line.values.settings(kind.evaluation_type)

    model = load_model(kind, line.values)
    metrics = model.recipe.evaluate(model, evaluation)

    if line.values.settings(Output).json:
        source = {"checkpoint": str(model.checkpoint.path), "step": model.checkpoint.step}
        say(json.dumps(source | metrics))
    else:
        say_metrics(metrics)
