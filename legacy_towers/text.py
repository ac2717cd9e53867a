"""Reading lines of text as editors and spreadsheets save them."""

import io
import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import charset_normalizer

from . import limits
from .errors import Failure

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CHUNK = 1 << 20
_MOST_BYTES_PER_CHARACTER = 4


def line_chunks(path: Path, *, longest: int = limits.LINE_CHARACTERS) -> Iterator[list[str]]:
    """Yields the file's lines without their endings, many at a time for speed."""
    text = _as_text(_read_within_limits(path, longest))
    lines_done = 0
    unfinished = ""
    chunk = text.read(_CHUNK).removeprefix("\ufeff")
    while chunk:
        lines = (unfinished + chunk).split("\n")
        if max(map(len, lines)) > longest:
            row = next(row for row, line in enumerate(lines) if len(line) > longest)
            raise Failure(f"{path}, line {lines_done + row + 1}: longer than the limit of {longest} characters.")
        unfinished = lines.pop()
        lines_done += len(lines)
        yield lines
        chunk = text.read(_CHUNK)
    if unfinished:
        yield [unfinished]


def numbered_lines(path: Path, *, longest: int = limits.LINE_CHARACTERS) -> Iterator[tuple[int, str]]:
    """Yields the lines that are not blank, stripped, with their numbers from 1."""
    lines = chain.from_iterable(line_chunks(path, longest=longest))
    for number, line in enumerate(lines, 1):
        if stripped := line.strip():
            yield number, stripped


def _as_text(data: bytes) -> io.TextIOWrapper:
    # Lists and logs are not prose, so no sample is scored: the first encoding that fits wins.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, threshold=math.inf, preemptive_behaviour=False
    ).best()
    return io.TextIOWrapper(io.BytesIO(data), match.encoding if match else "utf_8", errors="replace")


def _read_within_limits(path: Path, longest: int) -> bytes:
    """The file's bytes, up to the first line that is surely too long."""
    if path.stat().st_size > limits.TEXT_BYTES:
        raise Failure(f"{path} is larger than the limit of {limits.TEXT_BYTES} bytes for a text file.")
    data = io.BytesIO()
    with path.open("rb") as file:
        while block := file.read(_MOST_BYTES_PER_CHARACTER * (longest + 2)):
            data.write(block)
            if b"\n" not in block and b"\r" not in block:
                break
    return data.getvalue()
