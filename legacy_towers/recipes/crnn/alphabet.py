"""The characters that a CRNN reads."""

import re
import string
from collections import Counter
from functools import cache
from itertools import chain
from pathlib import Path

from ...console import warn
from ...errors import UsageError
from ...text import line_chunks

ALPHABET = string.digits + string.ascii_lowercase

# A spreadsheet quotes a comma, and doubles a quote.
_QUOTED_CHARACTER = re.compile(r'^"(?:([^"])|(")")"$')


def read_alphabet(path: Path) -> str:
    """The file's characters in order, one or many per line. A line that is only a space stands for the space."""
    if not path.is_file():
        raise UsageError(f"--alphabet_file: there is no file {path}.")
    lines = [line if line == " " else line.strip(" \t") for line in chain.from_iterable(line_chunks(path))]
    lines = [_QUOTED_CHARACTER.sub(r"\1\2", line) for line in lines]
    while lines and not lines[-1]:
        lines.pop()

    # A heading, or a line that names the CTC blank, would shift every class after it.
    odd = [(number, line) for number, line in enumerate(lines, 1) if len(line) != 1]
    if 0 < len(odd) < len(lines) / 2:
        _warn_of_odd_line(path.absolute(), *odd[0])
    return "".join(lines)


@cache
def _warn_of_odd_line(path: Path, number: int, line: str) -> None:
    """Once, though the settings are made several times."""
    warn(
        f"{path}, line {number}: {line[:40]!r} is read as {len(line)} characters, where most lines have one. "
        "If it is a heading, or names the blank, remove it."
    )


def check_alphabet(alphabet: str, source: str) -> None:
    if not alphabet:
        raise UsageError(f"{source} needs one or more characters.")
    character, count = Counter(alphabet).most_common(1)[0]
    if count > 1:
        raise UsageError(f"{source} needs each character once, and has {character!r} {count} times.")
