"""The CRNN's annotation files, as the public data sets and spreadsheets write them."""

from pathlib import Path

import numpy as np
import pytest
from samples import put, write_crnn
from small_files import LISTS, read_words, shades

from legacy_towers import Failure
from legacy_towers.recipes.crnn import ctc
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
        ("a.jpg,fine,0\nb.jpg,good,1\n", "line 1: .* No line of this file has a word that can be used"),
        ("./1/2/84_Foods_2.jpg 2\n./1/3/75_MARRY_1.jpg 1\n", "line 1: this is Synth90k's"),
        ("\n", "gt.txt is empty"),
    ],
)
def test_refused_annotations_leave_no_output(text, message):
    with pytest.raises(Failure, match=message):
        prepared(text)
    assert not any(Path().glob("data/*"))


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
