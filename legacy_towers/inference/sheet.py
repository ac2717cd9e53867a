"""A contact sheet of mistakes, each drawn as the net saw it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .. import files
from ..errors import Failure
from .mistakes import Mistake
from .tables import one_line

if TYPE_CHECKING:
    from ..inputs.examples import Examples

MOST = 100

_COLUMNS = 10
_LARGEST_PICTURE = (160, 128)
_MARGIN = 8
_LINE = 15


def draw_sheet(path: Path, mistakes: Sequence[Mistake], examples: "Examples", *, bgr: bool) -> None:
    """Writes a PNG of the first `MOST`."""
    # In the data's order, since a Dataset is read forwards.
    numbers = sorted(mistake.example for mistake in mistakes[:MOST])
    pictures = {number: _picture(examples[number][0], bgr) for number in numbers}
    cells = [_cell(mistake, pictures[mistake.example]) for mistake in mistakes[:MOST]]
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
