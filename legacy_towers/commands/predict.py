"""legacy-towers predict: a model's answers for image files."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..console import say
from ..errors import Failure
from ..flags import flag
from ..inputs.images import find_images
from ..recipes.loading import load_model
from ..recipes.settings import Weights
from .model_flags import parse
from .usage import take_model


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    format: str = flag("text", "How to print the answers.", choices=("text", "csv", "json"))


class Answer(NamedTuple):
    file: str
    label: str
    confidence: float


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("predict", arguments)
    usage = f"legacy-towers predict {kind.name} FILE_OR_FOLDER... [FLAGS]"
    line = parse(kind, arguments, Output, kind.settings_type, usage=usage, words=(1, math.inf))
    write = _WRITERS[line.values.settings(Output).format]
    paths = find_images(line.words)
    model = load_model(kind, line.values)

    answers = []
    for indices, _, outputs in model.run(model.recipe.image_files(paths)):
        for index, label, confidence in zip(indices, outputs["label"], outputs["confidence"]):
            # A name that is not UTF-8 is spelt with escapes.
            name = str(paths[index]).encode(errors="backslashreplace").decode()
            answers.append(Answer(name, label.decode(), float(confidence)))

    write(answers)
    if len(answers) < len(paths):
        raise Failure(f"{len(paths) - len(answers)} of {len(paths)} images could not be read; they are named above.")


def _write_text(answers: Iterable[Answer]) -> None:
    for answer in answers:
        say(f"{answer.file}\t{answer.label}\t{answer.confidence:.4f}")


def _write_csv(answers: Iterable[Answer]) -> None:
    def as_text(cell: str) -> str:
        """A spreadsheet would run a cell that starts like a formula."""
        return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(Answer._fields)
    writer.writerows((as_text(answer.file), as_text(answer.label), answer.confidence) for answer in answers)
    say(table.getvalue().removesuffix("\n"))


def _write_json(answers: Iterable[Answer]) -> None:
    say(json.dumps([answer._asdict() for answer in answers], indent=1))


_WRITERS = {"text": _write_text, "csv": _write_csv, "json": _write_json}
