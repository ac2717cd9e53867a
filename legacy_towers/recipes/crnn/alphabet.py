"""The characters that a CRNN reads."""

import string
from collections import Counter
from itertools import chain
from pathlib import Path

from ...errors import UsageError
from ...text import line_chunks

ALPHABET = string.digits + string.ascii_lowercase


def read_alphabet(path: Path) -> str:
    """The file's characters in order, one or many per line. A line that is only a space stands for the space."""
    if not path.is_file():
        raise UsageError(f"--alphabet_file: there is no file {path}.")
    lines = chain.from_iterable(line_chunks(path))
    return "".join(line if line == " " else line.strip(" \t") for line in lines)


def check_alphabet(alphabet: str, source: str) -> None:
    if not alphabet:
        raise UsageError(f"{source} needs one or more characters.")
    character, count = Counter(alphabet).most_common(1)[0]
    if count > 1:
        raise UsageError(f"{source} needs each character once, and has {character!r} {count} times.")
