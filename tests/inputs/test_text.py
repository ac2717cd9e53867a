"""Text in each of the three encodings, with any line ending."""

import os
import random
import string

import pytest
from samples import put

from legacy_towers import Failure, limits
from legacy_towers.text import numbered_lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_that_is_not_prose_comes_back_as_it_was_written(encoding):
    draw = random.Random(0)
    letters = string.ascii_letters + string.digits + string.punctuation + "éüñøå" * 3
    if encoding != "cp1252":
        letters += "王█😀\x1b"
    for _ in range(200):
        lines = ["".join(draw.choices(letters, k=draw.randint(1, 12))) for _ in range(draw.randint(1, 4))]
        path = put("a.txt", draw.choice(["\n", "\r\n", "\r"]).join(lines).encode(encoding))
        assert list(numbered_lines(path)) == list(enumerate(lines, 1))


def test_one_accent_at_the_end_of_a_long_windows_file():
    *_, last = numbered_lines(put("a.txt", b"0123456789.jpg\r\n" * 200_000 + b"caf\xe9"))
    assert last == (200_001, "café")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_line_limit_counts_characters(encoding):
    longest = "😀" * limits.LINE_CHARACTERS
    assert list(numbered_lines(put("a.txt", f"a\n{longest}\nb".encode(encoding))))[2] == (3, "b")
    with pytest.raises(Failure, match="line 2: longer than the limit"):
        list(numbered_lines(put("a.txt", f"a\n{longest * 3}\nb".encode(encoding))))


def test_a_file_past_the_size_limit():
    path = put("a.txt", "a\n")
    os.truncate(path, limits.TEXT_BYTES + 1)
    with pytest.raises(Failure, match="a.txt is larger than the limit"):
        list(numbered_lines(path))
