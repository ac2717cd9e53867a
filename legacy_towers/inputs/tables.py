"""Lists with several cells per line, as people type them and as spreadsheets save them.

The csv module cannot read these: one line may mix separators, and a path may hold spaces and commas unquoted.
"""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeVar

from ..console import note
from ..errors import Failure
from ..text import line_chunks
from .image_folders import ENDINGS
from .lists import NOT_TEXT, PADDING, padding_but, unquoted

Row = TypeVar("Row")

_QUOTED = r'"(?:[^"]|"")*"'
_CELL = re.compile(rf'{_QUOTED}|[^\s,;"]+')
_ENDING = "|".join(map(re.escape, ENDINGS))
_LONGEST_PATH = re.compile(rf'(?:{_QUOTED}|[^"\t]*(?:{_ENDING}))(?=[\s,;]|$)', re.IGNORECASE)
_SHORTEST_PATH = re.compile(rf'(?:{_QUOTED}|[^"\t]*?(?:{_ENDING}))(?=[\s,;]|$)', re.IGNORECASE)
_FULL_WIDTH = re.compile("[\uff0c\uff1b]")
_MOST_TITLE_LINES = 10


def cells(text: str) -> list[str]:
    """What stands between spaces, tabs, commas and semicolons, or inside quotes. Empty cells are dropped."""
    found = (unquoted(cell) for cell in _CELL.findall(text))
    return [cell for cell in found if cell]


def split_row(line: str, delimiter: str) -> list[str]:
    """The cells of a line that has one delimiter, empty ones included. Raises ValueError if it is no such line."""
    text = line.replace("\0", "\ufffd")  # a crash leaves NULs, which Python 3.10's reader refuses
    try:
        found = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        raise ValueError(line) from None
    return [cell.strip() for cell in found]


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

    titles: list[tuple[int, str]] = []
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


def _filled_lines(path: Path, keep: str, by_column: bool) -> Iterator[tuple[int, str]]:
    padding = padding_but(keep)
    for number, whole in enumerate(chain.from_iterable(line_chunks(path)), 1):
        whole = whole.rstrip().rstrip(padding)
        line = whole.lstrip().lstrip(PADDING)
        if line.startswith('"') and re.fullmatch(rf'{_QUOTED}(?:[\s,;]+"")*', line):
            # A spreadsheet that held the whole line in one cell has quoted it.
            whole = line = "".join(cells(line))
        if line and not line.startswith("# "):
            yield number, whole if by_column else line
