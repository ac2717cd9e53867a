"""The CRNN's annotation files, as the public data sets and spreadsheets write them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from processes import refusal, run
from samples import put, write_crnn
from small_files import LISTS, read_words, shades

from legacy_towers import Failure
from legacy_towers.recipes.crnn import ctc
from legacy_towers.recipes.crnn.alphabet import read_alphabet
from legacy_towers.recipes.crnn.prepare import prepare
from legacy_towers.recipes.crnn.settings import Preparation


def prepared(text, **flags):
    prepare(Preparation(annotations=(str(put("gt.txt", text)),), **flags))
    images, labels, lexicon = (path.read_text().splitlines() for path in LISTS)
    return [(image, lexicon[int(label)]) for image, label in zip(images, labels)]


@pytest.mark.parametrize(
    "text",
    [
        'a.png, "Market"\nb.png, "Joe\'s"\nc.png, "Car, park"\nd.png, "\\"Hi\\""\nmy e.png, "EXIT"\n',
        'a.png," ""Market"""\nb.png," ""Joe\'s"""\nc.png," ""A B"""\nd.png," ""!"""\nmy e.png," ""EXIT"""\n',
        "a.png Market\nb.png Joe's\nc.png Car park\nd.png 1,000\nmy e.png EXIT\n",
        '"a.png";"Market"\n"b.png";"Joe\'s"\n"c.png";"Car park"\n"d.png";""""\n"my e.png";"EXIT"\n',
        "ImgName,GroundTruth,smallLexi\na.png,Market,\"['A', 'B']\"\nb.png,Joe's,x\nc.png,Car park,x\nd.png,,x\n"
        "my e.png,EXIT,x\n",
    ],
    ids=["ICDAR", "ICDAR from a spreadsheet", "spaces", "quoted", "IIIT5K"],
)
def test_words_with_punctuation_are_left_out_and_the_rest_used(text, capsys):
    assert prepared(text) == [("a.png", "market"), ("my e.png", "exit")]
    warnings = capsys.readouterr().err
    assert 'the word "joe\'s"' in warnings
    assert "left out 3 of 5 lines" in warnings


def test_only_the_first_few_lines_left_out_are_named(capsys):
    assert len(prepared("a.png fine\n" + "b.png it's\n" * 50)) == 1
    warnings = capsys.readouterr().err
    assert "gt.txt, line 6:" in warnings
    assert "line 7:" not in warnings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,fine\nExported words\n", "line 2: expected an image's path and its word"),
        ("a.jpg,fine\nfine,b.jpg\n", "line 2: expected an image's path and its word"),
        ("a.jpg,fine,ann\nb.jpg,good,bob\n", "line 1: 'fine,ann' may be several columns.* add a heading"),
        ("a.jpg,417,ann\nb.jpg,902,bob\n", "may be several columns"),
        ("a.jpg,cam,417\nb.jpg,cam,902\n", "may be several columns"),
        ("a.jpg,1,2\nb.jpg,1,3\n", "looks like one index per character"),
        ("by,file,plate\nann,a.jpg,fine\n", "no column of 'by,file,plate' .* Call it `word`"),
        ("id,file,word\n0,a.jpg,1,000\n", "line 2: expected"),
        ("fine,a.jpg\nb.jpg,good\n", "line 2: expected"),
        ("a.jpg it's\n", "line 1: .* No line of this file has a word that can be used"),
        ("a.jpg 7\nb.jpg 1 2 3\nc.jpg 4 5\n", "line 2: '1 2 3' looks like one index per character.* --first_index=0"),
        ("a.jpg\uff0cfine\n", "line 1: .* Full-width commas"),
        ("a.jpg fine\n".encode("utf-16-le"), "line 1: .* --encoding=utf-16-le"),
        ("./1/2/84_Foods_2.jpg 2\n./1/3/75_MARRY_1.jpg 1\n", "line 1: this is Synth90k's"),
        ("\n", "gt.txt is empty"),
    ],
)
def test_refused_annotations_leave_no_output(text, message):
    with pytest.raises(Failure, match=message):
        prepared(text)
    assert not any(Path().glob("data/*"))


@pytest.mark.parametrize(
    "text",
    [
        "market,a.png\n007,my e.png\n",
        "market\ta.png\n007\tmy e.png\n",
        'plate;file\n"market";"a.png"\n"007";"my e.png"\n',
        "label,file,width\nmarket,a.png,100\n007,my e.png,90\n",
        ",filename,words\n0,a.png,market\n1,my e.png,007\n",
        "\tfilename\twords\n0\ta.png\tmarket\n1\tmy e.png\t007\n",
        "My export\n\nfile,width,Ground Truth,,\na.png,100,market,,\nmy e.png,,007,,\n",
        "序号,图片,标签,备注\n1,a.png,market,\n2,my e.png,007,好\n",
        ";path;word\n;a.png;market\n;my e.png;007\n",
    ],
)
def test_columns_are_found_by_the_heading_or_the_paths(text):
    assert prepared(text) == [("a.png", "market"), ("my e.png", "007")]


@pytest.mark.parametrize(
    "text",
    [
        "a.png,market,100\nmy e.png,007,90\n",
        "a.png;market;train;\nmy e.png;007;test;\n",
        "market,a.png,0.93\n007,my e.png,0.5\n",
        "0\ta.png\tmarket\n1\tmy e.png\t007\n",
        "1,market,a.png\n2,007,my e.png\n",
        "file,score,plate\na.png,0.93,market\nmy e.png,0.5,007\n",
    ],
)
def test_a_further_column_that_cannot_hold_the_words_needs_no_heading(text, capsys):
    assert prepared(text) == [("a.png", "market"), ("my e.png", "007")]
    assert "which starts with 'market'" in capsys.readouterr().err


def test_digits_beside_the_name_of_a_split_are_the_words():
    assert prepared("417,a.png,train\n902,b.png,test\n") == [("a.png", "417"), ("b.png", "902")]


def test_a_single_row_with_a_further_column():
    assert prepared("a.png,market,train\n") == [("a.png", "market")]


def test_an_accent_as_macos_spells_it():
    assert prepared("a.png Cafe\u0301\n", alphabet="acf\xe9") == [("a.png", "caf\xe9")]


def test_a_comma_in_a_path_is_no_column(capsys):
    assert prepared("path,word\n2, b.png,fine\nc.png,good\n") == [("2, b.png", "fine"), ("c.png", "good")]
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "first_index"),
    [
        ("a.jpg 0 1 2\nb.jpg 2\n", 0),
        ("a.jpg 1 2 3\nb.jpg 3\n", 1),
        ("a.jpg,1,2,3\nb.jpg,3,,\n", 1),
        ('label,path\n"[1, 2, 3]",a.jpg\n[3],b.jpg\n', 1),
    ],
)
def test_one_index_per_character(text, first_index):
    assert prepared(text, alphabet="中文字", first_index=first_index) == [("a.jpg", "中文字"), ("b.jpg", "字")]


@pytest.mark.parametrize("index", ["0", "4", "-1", "x"])
def test_an_index_outside_the_alphabet(index):
    with pytest.raises(Failure, match=f"line 2: expected indices from 1 to 3, found '{index}'"):
        prepared(f"a.jpg 1\nb.jpg 2 {index}\n", alphabet="abc", first_index=1)


@pytest.mark.parametrize(("word", "warning"), [("1 2 3", "--first_index"), ("a,1", "several columns")])
def test_a_word_that_may_be_something_else_is_announced(word, warning, capsys):
    assert prepared(f"a.jpg,{word}\n", alphabet="a123, ") == [("a.jpg", word)]
    assert warning in capsys.readouterr().err


def test_an_alphabet_from_a_spreadsheet_or_with_a_heading(capsys):
    assert read_alphabet(put("a.csv", '中\n","\n""""\n" "\n\n')) == '中," '
    assert not capsys.readouterr().err
    assert read_alphabet(put("b.txt", "blank\n中\n文\n")) == "blank中文"
    assert "line 1: 'blank' is read as 5 characters" in capsys.readouterr().err


def test_chinese_saved_as_gbk():
    put("gt.txt", "a.jpg 中文\r\nb.jpg 汉字\r\n".encode("gbk"))
    put("alphabet.txt", "中文汉字".encode("gbk"))
    put("my.flags", "--alphabet=中文汉字".encode("gbk"))
    command = ["prepare", "crnn", "--annotations=gt.txt"]

    for alphabet in ("--alphabet_file=alphabet.txt", "--flagfile=my.flags"):
        assert "warning" not in run(*command, alphabet, "--encoding", "gbk").err
        assert LISTS[2].read_text() == "中文\n汉字\n"
        shutil.rmtree("data")

    said = run(*command, "--alphabet=中文汉字", status=1).err
    assert said.count("gt.txt is not UTF-8, and was read as Windows-1252") == said.count("--encoding=gbk") == 1
    assert "no text encoding 'rot13'" in refusal(*command, "--encoding=rot13", status=2)


def test_synth90k_with_its_lexicon():
    lexicon = put("source.txt", "zero\nMARRY\nfoods\n")
    found = prepared("./1/2/84_Foods_2.jpg 2\n./1/3/75_MARRY_1.jpg 1\n", annotation_lexicon=str(lexicon))
    assert found == [("./1/2/84_Foods_2.jpg", "foods"), ("./1/3/75_MARRY_1.jpg", "marry")]


@pytest.mark.parametrize(
    ("names", "unsure"),
    [
        (["2019/5/2019_meter_4711.jpg", "2019/5/2019_meter_4712.jpg"], False),
        (["2019_meter_4711.jpg", "2019_meter_0815.jpg"], False),
        (["2019_gas_4711.jpg", "2019_water_4712.jpg"], True),
    ],
)
def test_words_that_are_numbers(names, unsure, capsys):
    lines = [(name, name[-8:-4]) for name in names]
    assert prepared("".join(f"{name} {word}\n" for name, word in lines)) == lines
    assert ("Synth90k" in capsys.readouterr().err) == unsure


@pytest.mark.parametrize(
    ("above", "message"), [("\n", "is blank"), ("word\n", "like a heading"), ("My words\n", "like a heading")]
)
def test_a_line_above_the_lexicon_does_not_shift_the_words(above, message):
    write_crnn(shades(3), ["a", "b", "c"])
    put(LISTS[2], f"{above}a\nb\nc\n")
    with pytest.raises(Failure, match=f"lexicon.txt, line 1: .*{message}"):
        read_words()


def test_edit_distance_over_the_labels_length():
    found = np.stack([ctc.encode(word) for word in ("kitten", "", "b00k", "0")])
    labels = np.stack([ctc.encode(word) for word in ("sitting", "cat", "b00k", "00")])
    assert ctc.error(found, labels).tolist() == [3 / 7, 1, 0, 1 / 2]
