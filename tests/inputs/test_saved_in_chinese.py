"""Every kind of list gives the clean file's result, however Windows, a spreadsheet or an editor saved it."""

import re
from pathlib import Path

import pytest
from samples import put

from legacy_towers.inputs.lists import Column
from legacy_towers.recipes.crnn.alphabet import read_alphabet
from legacy_towers.recipes.crnn.annotations import read_annotations
from legacy_towers.recipes.face.lists import read_entries, read_pairs
from legacy_towers.text import use_encoding

WORDS = [("照片/a.jpg", "中文"), ("b.jpg", "007")]


def words(path, first_index=None):
    return [(line.path, line.word) for line in read_annotations(path, None, "中文07", first_index)]


FILES = {
    "annotations": (words, "照片/a.jpg,中文\nb.jpg,007\n", WORDS),
    "word first": (words, "中文,照片/a.jpg\n007,b.jpg\n", WORDS),
    "further columns": (words, "序号,图片,标签,宽\n1,照片/a.jpg,中文,90\n2,b.jpg,007,80\n", WORDS),
    "indices": (lambda path: words(path, 1), "照片/a.jpg,1 2\nb.jpg,3 3 4\n", WORDS),
    "lexicon": (lambda path: list(Column(path)), "中文\n007\n", ["中文", "007"]),
    "alphabet": (read_alphabet, "中\n文\n0\n", "中文0"),
    "faces": (
        lambda path: [entry[:2] for entry in read_entries(path, Path())],
        "图片,姓名\n照片/a.jpg,王伟\n",
        [(Path("照片/a.jpg"), "王伟")],
    ),
    "pairs": (read_pairs, "王伟,1,2\n", [("王伟/王伟_0001.jpg", "王伟/王伟_0002.jpg", True)]),
}
SAVED_AS = {
    "Notepad's ANSI": lambda text: text.replace("\n", "\r\n").encode("gbk"),
    "Notepad's UTF-8": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "semicolons": lambda text: text.replace(",", ";").encode("gbk"),
    "every cell quoted": lambda text: re.sub(r"([^,\n]+)", r'"\1"', text).encode(),
    "spaces round the cells": lambda text: text.replace(",", " , ").replace("\n", " \n").encode(),
    "backslashes": lambda text: text.replace("/", "\\").rstrip().encode("gbk"),
}


@pytest.fixture(autouse=True)
def told_of_gbk():
    use_encoding("gbk")
    yield
    use_encoding(None)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("kind", FILES)
def test_the_clean_files_result(kind, form, capsys):
    read, text, expected = FILES[kind]
    assert read(put("list.csv", SAVED_AS[form](text))) == expected
    assert "warning" not in capsys.readouterr().err
