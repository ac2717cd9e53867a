"""Reading lines of text as editors and spreadsheets save them."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from . import limits
from .errors import Failure

_CHUNK = 1 << 20


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("legacy_towers.windows", _as_windows_text)


def line_chunks(path: Path, *, longest: int = limits.LINE_CHARACTERS) -> Iterator[list[str]]:
    """Yields the file's lines without their endings, many at a time for speed."""
    with path.open("rb") as raw:
        wide = raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        text = io.TextIOWrapper(raw, "utf-16" if wide else "utf-8-sig", errors="legacy_towers.windows")
        done, rest = 0, ""
        while chunk := text.read(_CHUNK):
            lines = (rest + chunk).split("\n")
            if max(map(len, lines)) > longest:
                number = done + 1 + next(i for i, line in enumerate(lines) if len(line) > longest)
                raise Failure(f"{path}, line {number}: longer than the limit of {longest} characters.")
            rest = lines.pop()
            done += len(lines)
            yield lines
        if rest:
            yield [rest]


def numbered_lines(path: Path, *, longest: int = limits.LINE_CHARACTERS) -> Iterator[tuple[int, str]]:
    """Yields the lines that are not blank, stripped, with their numbers from 1."""
    for number, line in enumerate(chain.from_iterable(line_chunks(path, longest=longest)), 1):
        if stripped := line.strip():
            yield number, stripped
