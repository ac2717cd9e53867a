"""Showing results: metrics as text, rows as CSV, and a model's mistakes as a list, by class and on a contact sheet.

It does not import TensorFlow, so that the commands can check their flags without it.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .. import files
from ..console import say
from ..errors import Failure

if TYPE_CHECKING:
    from ..inputs.examples import Examples
    from .description import Metrics
    from .evaluation import Evaluation

MOST_DRAWN = 100

_COLUMNS = 10
_LARGEST_PICTURE = (160, 128)
_MARGIN = 8
_LINE = 15

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def say_metrics(metrics: "Metrics") -> None:
    for name, value in metrics.items():
        shown = f"{value:.4f}" if isinstance(value, float) else value
        say(f"{name.replace('_', ' ')}: {shown}")


def as_csv(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(heading)
    writer.writerows([_as_cell(value) for value in row] for row in rows)
    return table.getvalue()


def printable(name: object) -> str:
    """A file name that is not UTF-8 is spelt with escapes."""
    return str(name).encode(errors="backslashreplace").decode()


def one_line(text: str) -> str:
    """With tabs, line breaks and other control characters as Python's escapes, so that it stays one cell of a row."""
    return _CONTROL_CHARACTERS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _as_cell(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


class Mistake(NamedTuple):
    """`example` is its number in the data, from 0. `file` is its own file if it has one, or else the data's name."""

    file: str
    example: int
    truth: str
    answer: str
    confidence: float | None


class ClassMetrics(NamedTuple):
    """A share of nothing is None."""

    label: str
    support: int
    predicted: int
    correct: int
    recall: float | None
    precision: float | None


def find_mistakes(evaluation: "Evaluation") -> list[Mistake]:
    """The most confident come first: they are the likeliest to be wrongly labelled."""
    examples = evaluation.examples
    path_of = getattr(examples, "path_of", lambda _index: examples.name)
    confidences = evaluation.outputs.get("confidence")

    mistakes = []
    for row, index in enumerate(evaluation.indices):
        truth = evaluation.truths[row]
        answer = evaluation.labels[row]
        if answer != truth:
            confidence = None if confidences is None else float(confidences[row])
            mistakes.append(Mistake(printable(path_of(index)), index, truth, answer, confidence))
    return sorted(mistakes, key=lambda mistake: -(mistake.confidence or 0))


def per_class(truths: Sequence[str], answers: Sequence[str], *, per_character: bool) -> list[ClassMetrics]:
    support: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    correct: Counter[str] = Counter()
    for truth, answer in zip(truths, answers):
        wanted = list(truth) if per_character else [truth]
        found = list(answer) if per_character else [answer]
        support.update(wanted)
        predicted.update(found)
        correct.update(_matched(wanted, found))

    rows = []
    for label in sorted(support | predicted, key=_numbers_in_order):
        recall = correct[label] / support[label] if support[label] else None
        precision = correct[label] / predicted[label] if predicted[label] else None
        rows.append(ClassMetrics(label, support[label], predicted[label], correct[label], recall, precision))
    return rows


def _matched(wanted: list[str], found: list[str]) -> list[str]:
    """Place by place; or, if the lengths differ, aligned, so that one lost letter does not spoil the rest."""
    if len(wanted) == len(found):
        return [item for item, other in zip(wanted, found) if item == other]
    blocks = SequenceMatcher(None, wanted, found, autojunk=False).get_matching_blocks()
    return [item for start, _, size in blocks for item in wanted[start : start + size]]


def _numbers_in_order(label: str) -> tuple[bool, int, str]:
    is_number = label.isdecimal()
    return not is_number, len(label) if is_number else 0, label


def draw_sheet(path: Path, mistakes: Sequence[Mistake], examples: "Examples", *, bgr: bool) -> None:
    """Writes a PNG of the first `MOST_DRAWN`."""
    # In the data's order, since a Dataset is read forwards.
    numbers = sorted(mistake.example for mistake in mistakes[:MOST_DRAWN])
    pictures = {number: _picture(examples[number][0], bgr) for number in numbers}
    cells = [_cell(mistake, pictures[mistake.example]) for mistake in mistakes[:MOST_DRAWN]]
    cells = cells or [_caption(["no mistakes"])]

    columns = min(len(cells), _COLUMNS)
    rows = math.ceil(len(cells) / columns)
    width = max(cell.width for cell in cells) + _MARGIN
    height = max(cell.height for cell in cells) + _MARGIN
    sheet = Image.new("RGB", (columns * width + _MARGIN, rows * height + _MARGIN), "white")
    for number, cell in enumerate(cells):
        row, column = divmod(number, columns)
        sheet.paste(cell, (column * width + _MARGIN, row * height + _MARGIN))

    with files.writing(path), files.atomic_write(path) as temporary:
        sheet.save(temporary, "PNG")


def _cell(mistake: Mistake, picture: Image.Image) -> Image.Image:
    confidence = "" if mistake.confidence is None else f", confidence {mistake.confidence:.2f}"
    caption = _caption([f"truth: {mistake.truth}", f"answer: {mistake.answer}", f"#{mistake.example}{confidence}"])
    cell = Image.new("RGB", (caption.width, picture.height + caption.height), "white")
    cell.paste(picture)
    cell.paste(caption, (0, picture.height))
    return cell


def _caption(lines: Sequence[str]) -> Image.Image:
    caption = Image.new("RGB", (_LARGEST_PICTURE[0], len(lines) * _LINE + 2), "white")
    draw = ImageDraw.Draw(caption)
    font = ImageFont.load_default(12)
    for number, line in enumerate(lines):
        draw.text((0, number * _LINE + 2), one_line(line), "black", font)
    return caption


def _picture(values: np.ndarray, bgr: bool) -> Image.Image:
    if values.ndim == 3 and values.shape[-1] == 1:
        values = values[..., 0]
    if values.ndim != 2 and values.shape[2:] != (3,):
        raise Failure(f"inputs of shape {values.shape} are not grey or colour images, so they cannot be drawn.")

    # Floats have been scaled in some way of the model's own.
    if values.dtype.kind == "f":
        values = (values - values.min()) / (np.ptp(values) or 1) * 255
    if bgr and values.ndim == 3:
        values = values[..., ::-1]
    picture = Image.fromarray(np.clip(values, 0, 255).astype(np.uint8))
    return ImageOps.contain(picture, _LARGEST_PICTURE, Image.Resampling.NEAREST)
