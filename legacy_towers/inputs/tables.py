"""Tables as people type them and as spreadsheets save them: their cells, headings and rows.

A table with one delimiter is read by its `Heading`, with the csv module. A list of images is read by `rows`, since
one line may mix separators, and a path may hold spaces and commas unquoted.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..console import note
from ..errors import Failure
from ..text import numbered_lines
from .image_folders import ENDINGS

Row = TypeVar("Row")
# Its number from 1, and its text.
Line = tuple[int, str]

# Spreadsheets pad a row with the separators of its empty cells.
PADDING = " \t,;\xa0\x1a\ufeff"
NOT_TEXT = "this is not text. Save it as UTF-8 or, if it is UTF-16, pass --encoding=utf-16-le."
_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,15})(?:[.,]0{1,2})?")
_QUOTED = r'"(?:[^"]|"")*"'
_CELL = re.compile(rf'{_QUOTED}|[^\s,;"]+')
_ENDING = "|".join(map(re.escape, ENDINGS))
_LONGEST_PATH = re.compile(rf'(?:{_QUOTED}|[^"\t]*(?:{_ENDING}))(?=[\s,;]|$)', re.IGNORECASE)
_SHORTEST_PATH = re.compile(rf'(?:{_QUOTED}|[^"\t]*?(?:{_ENDING}))(?=[\s,;]|$)', re.IGNORECASE)
_FULL_WIDTH = re.compile("[\uff0c\uff1b]")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|count|average|mean):*", re.IGNORECASE)
_MOST_TITLE_LINES = 10


# Cells


def padding_but(keep: str) -> str:
    """The padding, less the commas and semicolons that a value may itself hold."""
    return "".join(character for character in PADDING if character.isspace() or character not in keep)


def whole_number(cell: str) -> int | None:
    """The cell's value, which a spreadsheet may have saved as `3.0`."""
    found = _WHOLE_NUMBER.fullmatch(cell)
    return int(found[1]) if found else None


def unquoted(cell: str) -> str:
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"').strip() if quoted else cell


def is_summary(cell: str) -> bool:
    """Whether it starts a row of totals, which a spreadsheet's user put under the data."""
    return bool(_SUMMARY.fullmatch(cell))


# Tables with one delimiter


def find_delimiter(line: str) -> str | None:
    """None for white space."""
    try:
        return csv.Sniffer().sniff(line, delimiters=",;\t|").delimiter
    except csv.Error:
        return None


def split_row(line: str, delimiter: str | None) -> list[str]:
    """The line's cells, empty ones included. Raises ValueError for one that is too long for the csv module."""
    text = line if delimiter else " ".join(line.split())
    text = text.replace("\0", "\ufffd")  # a crash leaves NULs, which Python 3.10's reader refuses
    try:
        found = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True), [])
    except csv.Error:
        raise ValueError(line) from None
    return [cell.strip() for cell in found]


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def column_name(title: str) -> str:
    """`Wall time` and `wall_time` name one column."""
    return re.sub(r"[\W_]+", "_", title.lower()).strip("_")


@dataclass(frozen=True)
class Heading:
    """The titles of a table's columns."""

    titles: list[str]
    delimiter: str | None
    line_number: int = 0  # 0 where the titles are implied

    @property
    def names(self) -> list[str]:
        return [column_name(title) for title in self.titles]

    def column(self, *names: str) -> int | None:
        """The first of these columns that the table has."""
        own_names = self.names
        return next((own_names.index(name) for name in names if name in own_names), None)

    def columns_like(self, pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(self.names) if pattern.search(name)]

    def row(self, line: str) -> list[str]:
        """The line's cells, with at least one for each title."""
        found = split_row(line, self.delimiter)
        return found + [""] * (len(self.titles) - len(found))

    def rows(self, lines: Iterable[Line], refusal: Callable[[int, str], Failure]) -> Iterator[tuple[Line, list[str]]]:
        """The rows under it, less comments, empty rows and repeats of it. Totals and surplus cells are refused."""
        for number, line in lines:
            if number <= self.line_number or is_comment(line):
                continue
            try:
                row = self.row(line)
            except ValueError:
                raise refusal(number, line) from None
            if any(row[len(self.titles) :]) or is_summary(row[0]):
                raise refusal(number, line)
            if any(row) and row != self.titles:
                yield (number, line), row


# Lists that start with an image's path or a name


def cells(text: str) -> list[str]:
    """What stands between spaces, tabs, commas and semicolons, or inside quotes. Empty cells are dropped."""
    found = (unquoted(cell) for cell in _CELL.findall(text))
    return [cell for cell in found if cell]


def split_path(line: str, *, shortest: bool = False) -> tuple[str, str]:
    """The path that starts a line, and the rest. Without an image's ending, the path is the first cell.

    `a.jpg copy.jpg` is one path, unless the `shortest` is asked for.
    """
    pattern = _SHORTEST_PATH if shortest else _LONGEST_PATH
    found = pattern.match(line) or _CELL.search(line)
    if not found:
        return "", ""
    return unquoted(found[0]), line[found.end() :].lstrip(PADDING)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(ENDINGS)


def rows(
    path: Path, parse: Callable[[str], Row | None], expected: str, *, keep: str = "", by_column: bool = False
) -> Iterator[tuple[int, Row]]:
    """Yields each line's number and what `parse` makes of it.

    `parse` returns None for a line that is no row at all. Above the first row, that is a title or heading,
    and below it, an error. It raises ValueError for a row that is wrong, wherever it stands.
    Characters in `keep` stay at the end of a line, where a spreadsheet's padding is otherwise dropped.
    With `by_column`, so do the empty cells at its start.
    """

    def refusal(number: int, line: str) -> Failure:
        if "\0" in line:
            return Failure(f"{path}, line {number}: {NOT_TEXT}")
        advice = " Full-width commas and semicolons do not separate cells." if _FULL_WIDTH.search(line) else ""
        return Failure(f"{path}, line {number}: expected {expected}, found {line[:80]!r}.{advice}")

    titles: list[Line] = []
    started = False
    for number, line in _filled_lines(path, keep, by_column):
        try:
            row = parse(line)
        except ValueError:
            raise refusal(number, line) from None

        if row is None:
            if started:
                raise refusal(number, line)
            titles.append((number, line))
            if len(titles) > _MOST_TITLE_LINES:
                break
            continue

        if not started:
            for title_number, title in titles:
                note(f"{path}, line {title_number}: skipped the heading {title[:80]!r}")
        started = True
        yield number, row

    if not started:
        raise refusal(*titles[0]) if titles else Failure(f"{path} is empty.")


def _filled_lines(path: Path, keep: str, by_column: bool) -> Iterator[Line]:
    padding = padding_but(keep)
    for number, whole in numbered_lines(path, strip=False):
        whole = whole.rstrip().rstrip(padding)
        line = whole.lstrip().lstrip(PADDING)
        if line.startswith('"') and re.fullmatch(rf'{_QUOTED}(?:[\s,;]+"")*', line):
            # A spreadsheet that held the whole line in one cell has quoted it.
            whole = line = "".join(cells(line))
        if line and not line.startswith("# "):
            yield number, whole if by_column else line
