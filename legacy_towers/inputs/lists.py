"""List files with one value per line, held compactly enough for ten million lines."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import Failure
from ..text import line_chunks
from .tables import NOT_TEXT, padding_but, unquoted, whole_number


def listed_path(folder: Path, entry: str) -> Path:
    """A list's entry as a path under a folder, whichever slashes it was written with."""
    relative = entry.replace("\\", "/")
    under = folder / relative.lstrip("/")
    return Path(relative) if relative.startswith("/") and not under.exists() else under


def listed_name(folder: Path, entry: str) -> str:
    """Names the same file as `listed_path`, without the microseconds that a Path costs."""
    relative = entry.replace("\\", "/")
    return str(listed_path(folder, entry)) if relative.startswith("/") else f"{folder}/{relative}"


class Column:
    """The values of a list file, as one run of bytes and the offsets into it.

    Blank lines after the last value are dropped. Earlier ones stay, as empty values, because
    lists refer to each other by line number.
    """

    def __init__(self, path: Path, *, keep: str = "") -> None:
        self.path = path
        padding = padding_but(keep)
        text = bytearray()
        for lines in line_chunks(path):
            values = [line.strip(padding) for line in lines]
            text += "\n".join([*values, ""]).encode("utf-8", "replace")

        zero = text.find(0)
        if zero >= 0:
            line = text.count(b"\n", 0, zero) + 1
            raise Failure(f"{path}, line {line}: {NOT_TEXT}")

        self._text = text
        self._ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        filled = np.diff(self._ends, prepend=-1) > 1
        blank_at_end = int(filled[::-1].argmax()) if filled.any() else len(filled)
        self.filled = filled[: len(filled) - blank_at_end]

    def __len__(self) -> int:
        return len(self.filled)

    def __getitem__(self, row: int) -> str:
        start = self._ends.item(row - 1) + 1 if row else 0
        return unquoted(self._text[start : self._ends.item(row)].decode())

    def __iter__(self) -> Iterator[str]:
        return (self[row] for row in range(len(self)))

    def indices(self, below: int, into: object) -> np.ndarray:
        """The filled lines as whole numbers, each the number from 0 of a line in another file."""
        rows = np.flatnonzero(self.filled)
        # Plain digits are parsed all at once; anything else, line by line.
        only_digits = not self._text.translate(None, b"0123456789\n")
        if rows.size and only_digits:
            numbers = np.fromstring(bytes(self._text), np.float64, sep="\n")
            if numbers.max() < below:
                return numbers.astype(np.int64)
        return np.fromiter((self._index(int(row), below, into) for row in rows), np.int64, len(rows))

    def _index(self, row: int, below: int, into: object) -> int:
        index = whole_number(self[row])
        if index is None or index >= below:
            raise Failure(
                f"{self.path}, line {row + 1}: expected a line number in {into}, from 0 to {below - 1}, "
                f"found {self[row][:40]!r}."
            )
        return index


def paired_rows(first: Column, second: Column) -> np.ndarray:
    """The filled rows of `first`, after checking that `second` has a value for each."""
    rows = np.flatnonzero(first.filled)
    others = np.flatnonzero(second.filled)
    # Blank lines in one list alone are spacing. In both, at different places, they are lost values.
    spaced = len(rows) == len(others) and (first.filled.all() or second.filled.all())
    if not spaced and not np.array_equal(rows, others):
        row = int(np.setxor1d(rows, others)[0])
        has = first if row < len(first) and first.filled[row] else second
        lacks = second if has is first else first
        raise Failure(
            f"{has.path}, line {row + 1}: {lacks.path} has no value on that line "
            f"({len(rows)} values in {first.path.name}, {len(others)} in {second.path.name})."
        )
    return rows
