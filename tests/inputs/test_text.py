"""Text in any encoding, with any line ending."""

import os
import random
import string

import pytest
from processes import program, run
from samples import put

from legacy_towers import Failure, limits
from legacy_towers.text import numbered_lines, use_encoding


@pytest.fixture(autouse=True)
def forget_the_encoding():
    yield
    use_encoding(None)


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


@pytest.mark.parametrize(("word", "how"), [("中文", "Windows-1252, which gives 'ÖÐÎÄ'"), ("丂", "UTF-8 with")])
def test_one_line_says_how_a_file_that_is_not_utf8_was_read(word, how, capsys):
    path = put("a.txt", f"a\n{word}\n".encode("gbk"))
    assert list(numbered_lines(path)) == list(numbered_lines(path))
    (line,) = capsys.readouterr().err.splitlines()
    assert f"a.txt is not UTF-8, and was read as {how}" in line and "--encoding" in line


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "big5", "shift_jis", "utf-16-le"])
def test_a_named_encoding_leaves_unicode_files_alone(encoding):
    use_encoding(encoding)
    for saved_as in (encoding, "utf-8", "utf-8-sig", "utf-16"):
        assert list(numbered_lines(put("a.txt", "a\r\n中文\r\n".encode(saved_as)))) == [(1, "a"), (2, "中文")]


def test_gbk_that_is_also_valid_utf8_is_shown(capsys):
    use_encoding("gbk")
    list(numbered_lines(put("a.txt", "图/a.jpg".encode("gbk"))))
    assert "despite --encoding, which gives '\u037c/a.jpg'" in capsys.readouterr().err


def test_a_file_that_is_not_in_the_named_encoding():
    use_encoding("gbk")
    with pytest.raises(Failure, match="a.txt, line 2: this is neither UTF-8 nor what --encoding=gbk says"):
        list(numbered_lines(put("a.txt", "a\ncafé\n".encode("cp1252"))))


def test_a_programs_own_encoding_flag_stays_its_own():
    script = program("""
        tf.app.flags.DEFINE_string("encoding", "", "")
        lt.run_script(lambda flags: print(tf.app.flags.FLAGS.encoding))
    """)
    assert run(script, "--encoding=one_hot").out == "one_hot\n"
