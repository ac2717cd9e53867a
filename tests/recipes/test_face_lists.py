"""Face lists, pairs and landmarks as people save them, and who each label stands for."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image
from samples import metrics, put
from small_files import encoded

from legacy_towers import Failure
from legacy_towers.commands import evaluate, predict, prepare, train
from legacy_towers.inputs.records import Records
from legacy_towers.recipes.face import helper_scripts, lists, net, verification

POINTS = "100.5 100 160 100.25 130 140 110 184 150 184"


def quoted(text, separator):
    return "\n".join(separator.join(f'"{cell}"' for cell in line.split()) for line in text.splitlines())


SAVED_AS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas and empty columns": lambda text: text.replace(" ", ",").replace("\n", ",,\n") + ",,\n",
    "decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(" ", ";")),
    "every cell quoted": lambda text: quoted(text, ","),
    "every line quoted": lambda text: re.sub(r"(.+)", r'"\1"', text),
    "a title": lambda text: f"Exported faces\n\n{text}",
    "a heading": lambda text: f"path label x y w h a b c d e f g h i j\n{text}",
    "backslashes": lambda text: text.replace("/", "\\"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_lists_as_people_save_them(form):
    path = put("list.txt", SAVED_AS[form](f"a/1.jpg 7 0 0 9 9 {POINTS}\nb/1.jpg Bo\n"))
    points = np.array(POINTS.split(), float).reshape(5, 2).tolist()
    ann, bo = lists.read_entries(path, Path("faces"))
    assert (ann.path, ann.person, ann.landmarks.tolist()) == (Path("faces/a/1.jpg"), "7", points)
    assert bo == (Path("faces/b/1.jpg"), "Bo", None)

    landmarks = lists.Landmarks(path)
    assert landmarks.of(Path("lfw/a/1.png")).tolist() == points
    assert landmarks.of(Path("lfw/b/1.jpg")) is None
    assert landmarks.of(Path("lfw/c/1.jpg")) is None

    pairs = put("pairs.txt", SAVED_AS[form]("10 300\nAnn 1 2\nAnn 1 Bo 3\na.png b.png 1\na.png c.png 0\n"))
    assert lists.read_pairs(pairs) == [
        ("Ann/Ann_0001.jpg", "Ann/Ann_0002.jpg", True),
        ("Ann/Ann_0001.jpg", "Bo/Bo_0003.jpg", False),
        ("a.png", "b.png", True),
        ("a.png", "c.png", False),
    ]


@pytest.mark.parametrize("line", ["Total 2", "b.jpg", "b.jpg Ann Lee", "b.jpg Ann Lee 1 2 3", f"b.jpg {POINTS}"])
def test_a_wrong_line_in_a_list(line):
    with pytest.raises(Failure, match="list.txt, line 2: expected an image's path and a label"):
        list(lists.read_entries(put("list.txt", f"a.jpg Ann\n{line}\n"), Path()))


@pytest.mark.parametrize("line", ["Total 1 2", "Ann 1", "a.jpg b.jpg 2", "a.jpg b.jpg"])
def test_a_wrong_line_among_pairs(line):
    with pytest.raises(Failure, match="pairs.txt, line 2: expected `name i j`"):
        lists.read_pairs(put("pairs.txt", f"Ann 1 2\n{line}\n"))


def test_a_wrong_first_pair_is_no_heading():
    with pytest.raises(Failure, match="pairs.txt, line 1: expected"):
        lists.read_pairs(put("pairs.txt", "Ann #REF! 2\nAnn 1 2\n"))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_lost_landmark_does_not_shift_the_others(separator):
    with pytest.raises(Failure, match="marks.csv, line 1: expected"):
        lists.Landmarks(put("marks.csv", "a.jpg,0,0,9,9,1,2,3,,5,6,7,8,9,10\n".replace(",", separator)))


def test_one_name_however_it_is_spelt():
    text = f'a.jpg,Zoë Lee\nb.jpg "Zoë Lee"\nc.jpg\tZoe\u0308 Lee\t{POINTS}\n'
    assert [entry.person for entry in lists.read_entries(put("list.txt", text), Path())] == ["Zoë Lee"] * 3


def test_the_lines_that_test_lfw_printed():
    scores = verification.score(np.array([0.9, 0.8, 0.1, 0.2, 0.3]), np.array([True, True, True, False, False]))
    assert helper_scripts.legacy_lines(scores) == [
        "Choose threshold: 0.5500",
        "Size = 5, Correct =    4, rate = 80.00%",
        "True,  guess True  =    2, rate = 40.00%",
        "False, guess False =    2, rate = 40.00%",
    ]


# Who each label stands for

COLOURS = {"Ann": "blue", "Bo": "lime", "Cy": "red", "Di": "white"}


def make_records(name, people):
    for person in people:
        put(f"faces/{person}.png", encoded(Image.new("RGB", (4, 4), COLOURS[person]), "PNG"))
    put("list.txt", "".join(f"{person}.png {person}\n" for person in people))
    Path(name).unlink(missing_ok=True)
    prepare.run(["face", "--data_dir=faces", "--list_file=list.txt", f"--tfrecord_filename={name}"])


def test_two_lists_of_the_same_people_give_the_same_labels():
    for name, people in {"faces.train": ["Ann", "Bo", "Cy"], "faces.valid": ["Cy", "Ann", "Bo", "Cy"]}.items():
        make_records(name, people)
        records = Records([Path(name)])
        rows = [records.features(index) for index in range(len(records))]
        assert all(row.raw("image_raw")[row.integer("label")] == 255 for row in rows)
        assert Path(f"{name}.names.txt").read_text() == "Ann\nBo\nCy\n"


@pytest.fixture
def trained(monkeypatch):
    """A run on Ann, Bo and Cy, of a small net whose class is the brightest channel."""

    def build(images, settings, **options):
        biases = tf.get_variable("vgg_16/fc8/biases", initializer=tf.zeros([3]))
        logits = tf.reduce_mean(tf.cast(images, tf.float32), [1, 2]) / 20 + biases
        return {"logits": logits, "fc7": logits}

    monkeypatch.setattr(net, "build", build)
    make_records("train.tfrecord", ["Ann", "Bo", "Cy"])
    train_on("train.tfrecord", 1)


def train_on(records, steps):
    flags = ["--net=vgg_16", "--num_classes=3", "--num_gpus=1", "--batch_size=2", "--train_dir=run"]
    train.run(["face", *flags, f"--tfrecord_filename={records}", f"--max_steps={steps}"])


def forget_the_names():
    """Makes the run one of the first release, which saved none."""
    description = json.loads(Path("run/run.json").read_text())
    del description["flags"]["class_names"]
    put("run/run.json", json.dumps(description))


def printed(capsys, command, *arguments):
    capsys.readouterr()
    command.run(["face", "--checkpoint=run", *arguments])
    return capsys.readouterr().out


@pytest.mark.parametrize("names_were_saved", [True, False])
def test_evaluation_maps_the_nets_people_and_refuses_others(trained, capsys, names_were_saved):
    if not names_were_saved:
        forget_the_names()
    make_records("some.tfrecord", ["Bo", "Cy"])
    assert "correct: 2\naccuracy: 1.0000" in printed(capsys, evaluate, "--tfrecord_filename=some.tfrecord")
    make_records("others.tfrecord", ["Ann", "Di"])
    with pytest.raises(Failure, match="others.names.txt names people who are none of this net's classes: Di"):
        printed(capsys, evaluate, "--tfrecord_filename=others.tfrecord")


def test_a_run_keeps_its_names_when_its_records_are_made_anew(trained, capsys):
    make_records("train.tfrecord", ["Bo", "Cy"])
    train_on("train.tfrecord", 2)
    assert metrics("run")[1]["loss"] < 0.01
    assert "faces/Cy.png\tCy\t" in printed(capsys, predict, "faces/Cy.png")


def test_a_run_without_names_never_takes_those_of_other_records(trained, capsys):
    forget_the_names()
    assert "faces/Cy.png\tCy\t" in printed(capsys, predict, "faces/Cy.png")
    make_records("train.tfrecord", ["Bo", "Cy", "Di"])
    for command in ([predict, "faces/Cy.png"], [evaluate]):
        with pytest.raises(Failure, match="was trained on other records than train.tfrecord"):
            printed(capsys, *command)
    assert "faces/Cy.png\tCy\t" in printed(capsys, predict, "faces/Cy.png", "--class_names=Ann,Bo,Cy")


def test_lfw_as_png_and_pairs_of_paths(trained, capsys):
    for name in ("Ann/Ann_0001.png", "Ann/Ann_0002.PNG", "Bo/Bo_0001.png"):
        put(f"lfw/{name}", Path(f"faces/{Path(name).parent}.png").read_bytes())
    put("pairs.txt", "Ann 1 2\nAnn 2 Bo 1\nAnn/Ann_0001.png Bo/Bo_0001.png 0\n")
    scores = json.loads(printed(capsys, evaluate, "--pairs_file=pairs.txt", "--lfw_data_dir=lfw", "--json"))
    assert (scores["correct_same"], scores["correct_different"], scores["left_out"]) == (1, 2, 0)
