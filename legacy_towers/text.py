"""Reading lines of text as editors and spreadsheets save them."""

import io
import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import charset_normalizer

from . import limits
from .console import note
from .errors import Failure, UsageError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CHUNK = 1 << 20
_MOST_BYTES_PER_CHARACTER = 4
_BEYOND_ASCII = re.compile(rb"[\x80-\xff][^\r\n]{0,19}")

_named_encoding: str | None = None


def use_encoding(name: str | None) -> None:
    """Obeys `--encoding` in the whole process. Files in UTF-8, such as those that we write, are still read as that."""
    global _named_encoding
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise UsageError(f"--encoding: Python knows no text encoding {name!r}. Try gbk, big5 or cp1251.") from None
    _named_encoding = name


def named_encoding() -> str | None:
    return _named_encoding


def line_chunks(path: Path, *, longest: int = limits.LINE_CHARACTERS) -> Iterator[list[str]]:
    """Yields the file's lines without their endings, many at a time for speed."""
    text = _as_text(_read_within_limits(path, longest), path)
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


def numbered_lines(
    path: Path, *, longest: int = limits.LINE_CHARACTERS, strip: bool = True
) -> Iterator[tuple[int, str]]:
    """Yields the lines that are not blank, with their numbers from 1. Do not strip a table's: a tab ends a cell."""
    lines = chain.from_iterable(line_chunks(path, longest=longest))
    for number, line in enumerate(lines, 1):
        if stripped := line.strip():
            yield number, stripped if strip else line


def _as_text(data: bytes, path: Path) -> io.TextIOWrapper:
    # Lists and logs are not prose, so no sample is scored: the first encoding that fits wins.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, threshold=math.inf, preemptive_behaviour=False
    ).best()
    encoding = match.encoding if match else "utf_8"
    is_unicode = match is not None and encoding != "cp1252"
    # UTF-16 that has no byte-order mark passes for UTF-8 with zeros in it.
    may_be_wide = encoding == "utf_8" and b"\0" in data

    if _named_encoding and (may_be_wide or not is_unicode):
        encoding = _named_encoding
        _check_encoding(data, encoding, path)
    elif not is_unicode:
        how = "Windows-1252" if match else "UTF-8 with its other bytes replaced"
        _note_once(
            path.absolute(),
            f"warning: {path} is not UTF-8, and was read as {how}, which gives {_excerpt(data, encoding)!r}. "
            "If that is garbled, name its encoding, as in --encoding=gbk.",
        )
    elif _named_encoding and encoding == "utf_8" and not data.isascii():
        # A few Chinese characters in GBK can happen to be valid UTF-8.
        _note_once(
            path.absolute(),
            f"{path} is valid UTF-8, and was read as that despite --encoding, which gives "
            f"{_excerpt(data, encoding)!r}. If that is garbled, save the file as UTF-8.",
        )
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")


def _check_encoding(data: bytes, encoding: str, path: Path) -> None:
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Failure(f"{path}, line {line}: this is neither UTF-8 nor what --encoding={encoding} says.") from None


def _excerpt(data: bytes, encoding: str) -> str:
    """The first characters that depend on the encoding."""
    found = _BEYOND_ASCII.search(data)
    return found[0].decode(encoding, "replace") if found else ""


@cache
def _note_once(_file: Path, line: str) -> None:
    note(line)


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
