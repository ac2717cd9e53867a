"""Columns of printed numbers: their values in any locale, and how much printing rounded them."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

_SPACERS = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_OTHER_MARK = {",": ".", ".": ","}


def decimal_mark(cells: Sequence[str]) -> str:
    """A column's decimal mark. `1,234` could be either, so the other cells decide."""
    for cell in cells:
        last_mark = max(".,", key=cell.rfind)
        if last_mark in cell and not _GROUPED[last_mark].fullmatch(cell):
            return last_mark

    # Every mark could be grouping thousands. It is, if whole hundreds stand beside it.
    mark = "," if any("," in cell for cell in cells) else "."
    has_hundreds = any(cell.isdigit() and len(cell) == 3 for cell in cells)
    return "." if has_hundreds else mark


def step_decimal_mark(cells: Sequence[str], loss_mark: str) -> str:
    """`1.000` is step 1 if every step has decimals like the losses', and else step 1000."""
    if all(cell.count(loss_mark) == 1 for cell in cells):
        return loss_mark
    if any(_GROUPED[loss_mark].fullmatch(cell) for cell in cells):
        return _OTHER_MARK[loss_mark]

    other_mark = _OTHER_MARK[loss_mark]
    has_other_decimals = any(other_mark in cell and not _GROUPED[other_mark].fullmatch(cell) for cell in cells)
    return other_mark if has_other_decimals else loss_mark


def plain(cell: str, mark: str = ".") -> str | None:
    """The number as Python writes it, digit for digit, or None if the cell holds none."""
    text = _SPACERS.sub("", cell).replace("\N{MINUS SIGN}", "-")
    grouping = _OTHER_MARK[mark]
    if _GROUPED[grouping].fullmatch(text):
        text = text.replace(grouping, "")
    text = text.replace(",", ".")
    return text if _NUMBER.fullmatch(text) else None


def rounding(numbers: Sequence[str]) -> np.ndarray:
    """How far printing may have moved each number: half a unit in its last place.

    `%g` and `repr` drop trailing zeros, so `2.5` alone says little. The column shows its format:
    no number had more decimals, or more significant digits, than the most that any has.
    """
    last_places = np.full(len(numbers), np.nan)
    digits = np.full(len(numbers), np.nan)
    is_zero = np.zeros(len(numbers), bool)
    for row, text in enumerate(numbers):
        number = Decimal(text)
        _, own_digits, exponent = number.as_tuple()
        if isinstance(exponent, int):
            last_places[row] = exponent
            digits[row] = len(own_digits)
            is_zero[row] = not number

    if np.isnan(digits).all():
        return np.zeros(len(numbers))
    by_decimals = min(np.nanmin(last_places), 0)
    by_digits = np.where(is_zero, -np.inf, last_places + digits - np.nanmax(digits))
    places = np.maximum(by_decimals, by_digits)

    # A spreadsheet shortens only its very small and very large numbers, as in 1.23E-05.
    is_shortened = np.array(["E" in text for text in numbers]) & (digits >= 3) & ~is_zero
    places = np.where(is_shortened, last_places, places)
    return np.nan_to_num(0.5 * 10.0 ** np.minimum(places, 300))
