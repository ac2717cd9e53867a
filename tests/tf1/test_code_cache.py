"""Old code is compiled once, and what is kept is never used for anything else."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import run

from legacy_towers.tf1 import code_cache, source


@pytest.fixture(autouse=True)
def folder(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    return home / "cache/legacy_towers/code"


@pytest.fixture
def compiled(monkeypatch):
    """The sources that had to be compiled."""
    sources = []
    compile_file = source._compile_file
    monkeypatch.setattr(source, "_compile_file", lambda *given: sources.append(given[0]) or compile_file(*given))
    return sources


def value_of(text=b"x = 7 / 2", path="old.py", python2=False):
    namespace = dict(source.HELPERS)
    code = source.compile_old(text, path, python2)
    assert code.co_filename == path
    exec(code, namespace)
    return namespace["x"]


def test_only_a_change_compiles_again(compiled, folder, monkeypatch):
    assert [value_of(), value_of(), value_of(python2=True), value_of(python2=True), value_of()] == [3.5, 3.5, 3, 3, 3.5]
    assert len(compiled) == 2

    assert [value_of(b"x = 9 / 2"), value_of(), value_of(path="copy.py")] == [4.5, 3.5, 3.5]
    monkeypatch.setattr(code_cache, "_COMPILER", b"a later release")
    assert value_of() == 3.5
    assert len(compiled) == 6 and len(list(folder.iterdir())) == 3


def test_two_installations_keep_their_own_entries(compiled, monkeypatch):
    for installation in ("one", "other") * 2:
        monkeypatch.setattr(code_cache, "__file__", installation)
        monkeypatch.setattr(code_cache, "_COMPILER", installation.encode())
        assert value_of() == 3.5
    assert len(compiled) == 2


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-3], lambda data: data.replace(b"x", b"y")])
def test_a_damaged_entry_is_replaced(damage, compiled, folder):
    value_of()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [value_of(), value_of(), len(compiled)] == [3.5, 3.5, 2]


def test_a_cache_that_cannot_be_written_is_done_without(home, capsys):
    (home / "cache").touch()
    assert [value_of(), value_of()] == [3.5, 3.5]
    assert capsys.readouterr() == ("", "")


def test_writers_of_one_entry_each_get_their_own_code(folder):
    numbers = [1, 2, 3, 4] * 10
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda number: value_of(b"x = %d" % number), numbers)) == numbers
    assert len(list(folder.iterdir())) == 1


def test_entries_unused_for_a_month_are_removed(folder):
    folder.mkdir(parents=True)
    for name in ("old", "recent"):
        (folder / name).touch()
    os.utime(folder / "old", (0, 0))
    value_of()
    assert not (folder / "old").exists() and (folder / "recent").exists()


@pytest.mark.parametrize(
    ("flags", "text", "out", "err"),
    [
        (["--python2"], "from __future__ import division\nprint eval('7 / 2')", "3.5\n", ""),
        ([], "print(1)\nunused = lambda: xrange(1)", "1\n", "this looks like Python 2"),
    ],
)
def test_a_second_launch_is_like_the_first(flags, text, out, err, home, folder):
    Path("project").mkdir()
    Path("project/old.py").write_text(text)
    for _ in range(2):
        done = run("run", *flags, "project/old.py", env={"XDG_CACHE_HOME": str(home / "cache")})
        assert done.out == out and err in done.err
    assert os.listdir("project") == ["old.py"] and len(os.listdir(folder)) == 1
