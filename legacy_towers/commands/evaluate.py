"""evaluate: a checkpoint's metrics on held-out data, and what it gets wrong."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import files, runtime
from ..console import counted, note, say
from ..errors import Failure, UsageError
from ..flags import flag
from ..inference.report import (
    MOST_DRAWN,
    ClassMetrics,
    Mistake,
    as_csv,
    draw_sheet,
    find_mistakes,
    one_line,
    per_class,
    say_metrics,
)
from ..recipes.settings import Weights
from .sources import RecipeSource, Source
from .usage import example_for, take_model

if TYPE_CHECKING:
    from ..inference.evaluation import Evaluation

_USAGE = """{command} [FLAGS]
Scores a checkpoint on the held-out data.
It takes the training flags too, to find the run and the data; --helpfull lists them."""


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    json: bool = flag(False, "Print the metrics as JSON.")
    per_class: bool = flag(False, "Also give the recall and precision of each class, or of each character.")
    mistakes: str | None = flag(None, "List the wrong answers in this CSV file.", path=True)
    mistakes_sheet: str | None = flag(None, f"Draw the first {MOST_DRAWN} mistakes in this PNG file.", path=True)


def run(arguments: Sequence[str]) -> None:
    spec, arguments = take_model("evaluate", arguments)
    run_for(RecipeSource(spec), arguments)


def run_for(source: Source, arguments: Sequence[str]) -> None:
    command = source.command("evaluate")
    usage = _USAGE.format(command=command)
    line = source.parse(
        arguments, Output, source.evaluation_type, usage=usage, example=example_for(command, "evaluate")
    )
    output = source.own_flags(line.values, Output)
    scoring = source.own_flags(line.values, source.evaluation_type)
    _check_files(output)

    runtime.start_tensorflow()
    from ..inference.evaluation import Evaluation

    trained, result = source.evaluate(line.values, scoring)
    evaluation = result if isinstance(result, Evaluation) else None
    metrics = result.metrics if isinstance(result, Evaluation) else result

    classes = []
    if evaluation and output.per_class:
        classes = per_class(evaluation.truths, evaluation.labels, per_character=trained.inference.per_character)

    if output.json:
        origin = {"checkpoint": str(trained.checkpoint.path), "step": trained.step}
        rows = {"per_class": [row._asdict() for row in classes]} if classes else {}
        values = {name: value if math.isfinite(value) else None for name, value in metrics.items()}  # JSON has no NaN
        say(json.dumps(origin | values | rows))
    else:
        say_metrics(metrics)
        _say_table(classes)

    if evaluation:
        _write_mistakes(evaluation, output)
    elif output.per_class or output.mistakes or output.mistakes_sheet:
        raise UsageError(
            "--per_class, --mistakes and --mistakes_sheet need labelled examples, and pairs have no class labels."
        )


def _check_files(output: Output) -> None:
    """Before the long part. An earlier list of mistakes is replaced, but no other table: it could be the labels."""
    if output.mistakes and Path(output.mistakes).exists():
        heading = as_csv(Mistake._fields, []).strip().encode()
        with open(output.mistakes, "rb") as file:
            is_ours = file.read(len(heading)) == heading
        if not is_ours:
            raise Failure(f"{output.mistakes} already exists, and is not a list of mistakes. Name another file.")
    if output.mistakes_sheet and Path(output.mistakes_sheet).suffix.lower() != ".png":
        raise UsageError(f"--mistakes_sheet must name a .png file, not {output.mistakes_sheet}.")


def _write_mistakes(evaluation: "Evaluation", output: Output) -> None:
    if not output.mistakes and not output.mistakes_sheet:
        return
    mistakes = find_mistakes(evaluation)
    if output.mistakes:
        files.write_text(Path(output.mistakes), as_csv(Mistake._fields, mistakes))
        note(f"listed {counted(len(mistakes), 'mistake')} in {output.mistakes}")
    if output.mistakes_sheet:
        draw_sheet(Path(output.mistakes_sheet), mistakes, evaluation.examples, bgr=evaluation.inference.bgr)
        note(f"drew {min(len(mistakes), MOST_DRAWN)} of {counted(len(mistakes), 'mistake')} in {output.mistakes_sheet}")


def _say_table(classes: Sequence[ClassMetrics]) -> None:
    if not classes:
        return
    rows: list[Sequence[str]] = [ClassMetrics._fields]
    for metrics in classes:
        rows.append([one_line(metrics.label), *map(_cell, metrics[1:])])

    width = max(len(row[0]) for row in rows)
    say()
    for label, *numbers in rows:
        say(label.ljust(width) + "".join(number.rjust(11) for number in numbers))


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else str(value)
