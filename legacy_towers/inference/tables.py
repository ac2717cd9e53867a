"""Results as text and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..console import say

if TYPE_CHECKING:
    from .description import Metrics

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
