"""Data files as people really have them: read right, or refused with the cause."""

import gzip
import os
import re
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from PIL import Image
from processes import refusal
from samples import assert_same_run, idx, metrics, png, put, write_capsnet, write_crnn, write_face
from small_files import LISTS, encoded, picture, read_words, shades, three_records

from legacy_towers import Failure, Share
from legacy_towers.inputs import record_index
from legacy_towers.inputs.batches import StepInputs
from legacy_towers.inputs.examples import Arrays
from legacy_towers.inputs.image_folders import find_images
from legacy_towers.inputs.images import ImageReader
from legacy_towers.inputs.order import Order
from legacy_towers.inputs.records import Records, write_records
from legacy_towers.recipes.capsnet import data as capsnet
from legacy_towers.recipes.capsnet.settings import Settings as CapsNetSettings
from legacy_towers.recipes.captcha import data as captcha
from legacy_towers.recipes.captcha.settings import Format
from legacy_towers.recipes.crnn import ctc
from legacy_towers.recipes.crnn import data as crnn
from legacy_towers.recipes.crnn.settings import Settings as CrnnSettings
from legacy_towers.recipes.face import data as face

# Example order


@pytest.mark.parametrize(("count", "block"), [(1, 1), (7, 1), (65_537, 1), (1000, 7), (10_001, 64), (5, 100)])
def test_each_epoch_holds_each_example_once(count, block):
    epochs = Order(count, seed=3, shuffle=True, block=block)[np.arange(2 * count)].reshape(2, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert count < 7 or (epochs[0] != epochs[1]).any()


def test_the_order_never_changes_between_releases():
    assert Order(10, seed=0, shuffle=True)[np.arange(8, 14)].tolist() == [3, 1, 7, 1, 0, 9]


@pytest.mark.parametrize("block", [1, 50])
def test_records_sorted_by_class_give_mixed_batches_from_the_first_step(block):
    inputs = StepInputs(Arrays([np.arange(100_000) // 1000]), 32, block=block)
    (labels,) = next(iter(inputs(Share(0, 0, 1, 1))))
    assert len(set(labels.numpy())) > 15


def test_block_shuffling_reads_few_places_at_a_time():
    assert len(set(Order(10**6, seed=0, shuffle=True, block=100)[np.arange(6400)] // 100)) == 64


def test_workers_shares_make_up_the_whole_step():
    inputs = StepInputs(Arrays([np.arange(50)]), 3)
    whole, *parts = (next(iter(inputs(Share(7, *towers, 4))))[0].numpy() for towers in ((0, 4), (0, 2), (2, 2)))
    assert whole.tolist() == np.concatenate(parts).tolist()


def test_fewer_examples_than_a_step_takes(capsys):
    toy.train(1, towers=2, batch=3)
    assert metrics("run")[0]["tower_losses"] == pytest.approx([14 / 3, 7]) and "wraps round" in capsys.readouterr().err


# Lists

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "blank lines at the end": lambda text: (text + "\n \n\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "backslashes": lambda text: text.replace("/", "\\").encode(),
    "quoted cells": lambda text: re.sub(r"(.+)", r'"\1"', text).encode(),
    "empty columns": lambda text: (text.replace("\n", ";;\n") + ";;\n").encode(),
    "decimal labels": lambda text: re.sub(r"(?m)^(\d)$", r"\1.0", text).encode(),
    "capitals": lambda text: text.replace("book", "BooK").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_lists_as_people_save_them(form):
    write_crnn(shades(3), ["book", "007", "book"])
    put("data/image/my café/2, b.png", Path("data/image/2.png").read_bytes())
    put(LISTS[0], "0.png\n./1.png\nmy café/2, b.png\n")
    for path in LISTS:
        put(path, SAVED_AS[form](path.read_text()))
    assert read_words() == [(0, "book"), (1, "007"), (2, "book")]


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        ("a\nb\nc\n", "0\n1\n", "image_list.txt, line 3: data/label_list.txt has no value"),
        ("a\nb\n", "0\n1\n0\n", "label_list.txt, line 3"),
        ("a\n\nb\nc\n", "0\n1\n\n0\n", "label_list.txt, line 2"),
        ("a\nb\n", "0\nbook\n", "label_list.txt, line 2.*'book'"),
        ("a\nb\n", "0\n-1\n", "label_list.txt, line 2.*'-1'"),
        ("a\nb\n", "2\n0\n", "label_list.txt, line 1.*from 0 to 1, found '2'"),
        ("a\nb\n", "0\n1,000\n", "label_list.txt, line 2"),
        ("", "", "image_list.txt is empty"),
    ],
)
def test_faulty_lists(images, labels, message):
    for path, text in zip(LISTS, (images, labels, "x\ny\n")):
        put(path, text)
    with pytest.raises(Failure, match=message):
        read_words()


def test_the_split_is_in_file_order():
    write_crnn(shades(19), ["a"] * 19)
    words = crnn.Words(CrnnSettings())
    parts = [words.split(name) for name in ("train", "val", "test")]
    assert [(len(part), part[0][0].max()) for part in parts] == [(15, 0), (3, 15), (1, 18)]


def test_words_that_cannot_be_labels_are_named(capsys):
    write_crnn(shades(4), ["a" * 12, "a" * 13, "it's", "ab" * 12])
    assert read_words() == [(0, "a" * 12), (3, "ab" * 12)]
    assert re.search(r"1\.png.*needs 25 frames.*line 2.*\n.*2\.png.*outside the alphabet", capsys.readouterr().err)
    assert np.isfinite(ctc.loss(tf.zeros([24, 2, 37]), np.stack([ctc.encode("a" * 12), ctc.encode("ab" * 12)])))


def test_three_broken_images_among_eight(capsys):
    write_crnn(shades(8), list("01234567"))
    put("data/image/1.png", b"")
    put("data/image/4.png", png(shades(1)[0])[:60])
    Path("data/image/6.png").unlink()

    def loss(tower, batch):
        shade, label = tf.cast(batch[0][0, 0, 0, 0], tf.int32), batch[1][0, 0]
        return tf.cast(10 * shade + label, tf.float32) + 0 * tf.get_variable("w", [])

    for folder, steps in (("resumed", 1), ("resumed", 4), ("run", 4)):
        capsys.readouterr()
        toy.train(steps, loss, folder=folder, inputs=StepInputs(crnn.Words(CrnnSettings()), 1))
    seen = [loss for row in metrics("run") for loss in row["tower_losses"]]
    assert [seen[place] for place in (0, 2, 3, 5, 7)] == [0, 22, 33, 55, 77] == sorted(set(seen))
    assert sorted(re.findall(r"(\d)\.png", capsys.readouterr().err)) == ["1", "4", "6"]
    assert_same_run("run", "resumed")
    assert len(crnn.Words(CrnnSettings())) == 8


def test_a_wrong_image_folder_stops_at_once():
    write_crnn(shades(8), list("01234567"))
    assert "none of the 7 examples tried" in refusal("train", "crnn", "--img_path_prefix=elsewhere")


# Images


@pytest.mark.parametrize(
    ("mode", "form", "name"),
    [
        *[(mode, "PNG", "a.png") for mode in ("L", "LA", "P", "RGBA", "1")],
        *[(mode, "JPEG", "a.JPG") for mode in ("L", "RGB", "CMYK")],
        *[("RGB", "PNG", "a.jpg"), ("RGB", "BMP", "a.bmp"), ("P", "GIF", "a.gif")],
    ],
)
def test_image_kinds(mode, form, name):
    put(f"images/{name}", encoded(picture().convert(mode), form))
    put("images/._a.jpg", b"metadata from a Mac")
    (path,) = find_images(["images"])
    assert abs(ImageReader()(path).astype(int) - np.array(Image.open(path).convert("RGB"))).max() <= 1


@pytest.mark.parametrize("seed", range(12))
def test_word_images_are_within_a_grey_level_of_opencv(seed):
    random = np.random.RandomState(seed)
    height, width = [(32, 100), (64, 200)][seed] if seed < 2 else random.randint(5, 300, 2)
    noise = Image.fromarray(random.randint(256, size=(height, width, 3), dtype="u1"))
    path = put("word", encoded(noise if seed % 3 else picture(height, width), "JPEG" if seed % 2 else "PNG"))
    expected = cv2.resize(cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2GRAY), (100, 32))
    assert abs(ImageReader(lambda rgb: crnn.preprocess(rgb, 100))(path)[..., 0].astype(int) - expected).max() <= 1


@pytest.mark.parametrize("size", [(48, 128), (60, 160), (50, 200), (37, 91), (96, 256), (40, 144)])
def test_captchas_are_converted_as_pillow_converted_them(size):
    image = Image.fromarray(np.random.RandomState(0).randint(256, size=(*size, 3), dtype="u1"))
    ours = ImageReader(lambda rgb: captcha.preprocess(rgb, Format()))(put("a.png", encoded(image, "PNG")))
    assert (ours == np.array(image.convert("L").resize((128, 48), Image.Resampling.NEAREST))).all()


# IDX files


@pytest.mark.parametrize(
    ("spelling", "zipped"), [("-idx{}-ubyte", 0), ("-idx{}-ubyte.gz", 1), (".idx{}-ubyte", 0), ("-idx{}-ubyte.gz", 0)]
)
def test_idx_spellings(spelling, zipped):
    images, labels = np.random.RandomState(0).randint(256, size=(3, 28, 28)), np.array([1, 9, 0])
    for name, array in (("images", images), ("labels", labels)):
        put(f"set/train-{name}{spelling.format(array.ndim)}", gzip.compress(idx(array)) if zipped else idx(array))
    examples = capsnet.examples(CapsNetSettings(dataset="set"), "train")
    assert all((examples[n][0] == images[n]).all() and examples[n][1] == labels[n] for n in range(3))


def test_an_idx_label_past_the_classes():
    write_capsnet(np.zeros((2, 28, 28)), np.array([3, 10]))
    with pytest.raises(Failure, match="example 1: label 10"):
        capsnet.examples(CapsNetSettings(), "train")


# Records


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", " is empty"),
        (lambda data: data[:-5], ", record 2: the file is cut short"),
        (lambda data: data + b"abc", ", record 3: the file is cut short"),
        (lambda data: flipped(data, len(data) // 2), ", record 1: its checksum is wrong"),
        (lambda data: flipped(data, len(data) // 3), ", record 1: its header.*corrupt"),
        (gzip.compress, ", record 0: the file is compressed"),
        (zlib.compress, ", record 0: the file is compressed"),
        (lambda data: b"path label\n" * 9, ", record 0: this is not a TFRecord"),
    ],
)
def test_damaged_record_files(damage, message):
    with pytest.raises(Failure, match=f"a.tfrecord{message}"):
        list(Records([put("a.tfrecord", damage(three_records()))]).usable(range(3)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"image_raw": bytes(12), "label": 0}, r"expected 150528 bytes of image_raw \(224 x 224 x 3 uint8\), found 12"),
        ({"image_raw": bytes(150528), "label": b"0"}, "expected label to be a int64_list of 1, found a bytes_list"),
        ({"image": bytes(150528), "label": 0}, "expected a feature image_raw, found image, label"),
        ({"image_raw": bytes(150528), "label": 3}, "label 3, but --num_classes=3"),
    ],
)
def test_a_wrong_record_stops_training_by_name_and_loses_no_step(row, message):
    write_records(Path("a.tfrecord"), [{"image_raw": bytes(150528), "label": 0}] * 4 + [row])
    inputs = StepInputs(Records([Path("a.tfrecord")], face.decoder(3)), 1)
    with pytest.raises(Failure, match=f"^a.tfrecord, record 4: {message}"):
        toy.train(9, lambda tower, batch: tf.get_variable("w", []) * tf.cast(batch[1][0], tf.float32), inputs=inputs)
    assert Path("run/model.ckpt-1.index").exists()


def test_records_of_unequal_length():
    labels = [0, 127, 128, 5, 10_574, 1]
    write_face(np.arange(6, dtype="u1")[:, None] * np.ones(150528, "u1"), labels)
    records = Records([Path("tfrecord/casia.tfrecord")], face.decoder(10_575))
    assert [(records[n][0].max(), records[n][1]) for n in range(6)] == list(enumerate(labels))


@pytest.mark.parametrize("read_only", [False, True])
def test_the_index_is_cached_until_the_file_changes(home, monkeypatch, read_only):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    path = put("data/big.tfrecord", b"")
    write_records(path, [{"x": bytes(1 << 20)}] * 40)
    if read_only:  # in a way that stops root too
        Path("data/.big.tfrecord.offsets").mkdir()
    scans, scan = [], record_index.scan
    monkeypatch.setattr(record_index, "scan", lambda path, source: (scans.append(path), scan(path))[1])
    assert (len(Records([path])), len(Records([path])), len(scans)) == (40, 40, 1)
    assert (home / "cache").exists() == read_only
    os.truncate(path, path.stat().st_size // 40 * 35)
    assert (len(Records([path])), len(scans)) == (35, 2)


def test_the_index_is_not_cached_for_a_command_that_writes_nothing(monkeypatch):
    monkeypatch.setattr(record_index, "_CACHED_FROM_BYTES", 0)
    write_records(put("data/big.tfrecord", b""), [{"x": 1}])
    with record_index.cache_left_alone():
        assert len(Records([Path("data/big.tfrecord")])) == 1
    assert [path.name for path in Path("data").iterdir()] == ["big.tfrecord"]
