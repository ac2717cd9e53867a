"""From image files to an exported model, for each model, as real commands."""

import csv
import functools
import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pinned
import pytest
from PIL import Image, ImageDraw, ImageFont
from processes import ROOT, SCRIPTS, refusal, run
from samples import TINY_CAPTCHA, contents, idx, png, put, saved

from legacy_towers.inputs.records import Records
from legacy_towers.recipes.face.data import decoder

PLAIN_TENSORFLOW = """
import json, sys
sys.modules["legacy_towers"] = None
import tensorflow as tf
model = tf.saved_model.load("exported")
answers = model.signatures["serving_default"](images=tf.stack([tf.io.read_file(path) for path in sys.argv[1:]]))
print(json.dumps([[text.decode() for text in answers["label"].numpy()], answers["confidence"].numpy().tolist()]))
"""


def check_export_against_predict(model, images, *flags):
    answers = json.loads(run("predict", model, images, "--format=json", *flags).out)
    run("export", model, "exported", *flags)
    files = [answer["file"] for answer in answers]
    printed = subprocess.check_output([sys.executable, "-c", PLAIN_TENSORFLOW, *files], stderr=subprocess.DEVNULL)
    labels, confidences = json.loads(printed)
    assert labels == [answer["label"] for answer in answers]
    assert confidences == pytest.approx([answer["confidence"] for answer in answers], rel=1e-3)
    return answers


@pytest.mark.slow
def test_captcha():
    run("prepare", "captcha", "--generate", "--train_count=8", "--valid_count=3", "--test_count=2")
    run("train", "captcha", "--batch_size=2", "--max_steps=2")
    assert json.loads(run("evaluate", "captcha", "--json").out)["examples"] == 3
    assert len(check_export_against_predict("captcha", "data/test_data")) == 2
    assert "already exists" in refusal("export", "captcha", "exported")


def test_the_captcha_readmes_five_commands_under_their_old_names():
    folder, size = ROOT / "models/captcha", TINY_CAPTCHA[:2]
    run(ROOT / "data/captcha_gen_default.py", "--train_count=5", "--valid_count=1", "--test_count=1")
    names = sorted(os.listdir("data/train_data"))
    assert len(names) == 5 and all(re.fullmatch(r"[A-NP-Z]{5}_num\d\.png", n) and len(set(n[:5])) == 5 for n in names)
    run(ROOT / "data/captcha_records.py", *size, "--valid_dir=data/train_data")
    trained = run(
        folder / "captcha_train.py",
        *size,
        "--batch_size=5",
        "--max_steps=102",
        "--learning_rate=2e-3",
        "--dropout_keep_prob=1",
    )
    assert re.match(r">> Step 0 run_train: loss = \d+\.\d\d \(\d+\.\d{3} sec\)\n", trained.out)
    assert saved("captcha_train") == [0, 100, 101]

    put("captcha_eval/mine.txt", "stays")
    lines = run(folder / "captcha_eval.py", "--batch_size=2").out.splitlines()
    assert lines[0] == ">> loop: 3, total_sample_count: 5" and " Step 2: " in lines[3]
    assert re.fullmatch(r">> [-\d :.]+ true/total: 5/5 precision @ 1 = 1\.000", lines[4]) and os.listdir("captcha_eval")

    Path("data/train_data", names[0]).rename(f"data/train_data/zzzzz_{names[0]}")
    lines = run(folder / "captcha_recognize.py", "--captcha_dir=data/train_data").out.splitlines()
    assert lines[:2] == ["captcha_train/captcha-101", f"image {names[1]} recognize ----> '{names[1][:5]}'"]
    assert lines[-1].endswith(" true/total: 4/5 recognize @ 1 = 0.800")

    Path("data/train_data", names[1]).rename('=cmd,"x".png')
    put("empty.png", b"")
    done = run("predict", "captcha", '=cmd,"x".png', "empty.png", "--format=csv", status=1)
    assert [row[:2] for row in csv.reader(io.StringIO(done.out))] == [
        ["file", "label"],
        ['\'=cmd,"x".png', names[1][:5]],
    ]
    assert "empty.png is empty" in done.err


@pytest.mark.parametrize(("name", "fault"), [("ABCD_1.png", "has 4 characters"), ("ABCD0_1.png", "has '0'")])
def test_a_wrong_captcha_name_leaves_no_output(name, fault):
    for path in ("data/train_data/ABCDE_0.png", f"data/valid_data/{name}"):
        put(path, png(np.zeros((48, 128, 1), "u1")))
    message = refusal("prepare", "captcha")
    assert name in message and fault in message and sorted(os.listdir("data")) == ["train_data", "valid_data"]


@pytest.fixture
def site():
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory="site"))
    threading.Thread(target=server.serve_forever).start()
    yield f"--url=http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.mark.slow
def test_capsnet(site):
    images, labels = pinned.examples("capsnet", 4, 0)
    kinds = {"images-idx3": idx(images[..., 0]), "labels-idx1": idx(labels)}
    files = {f"{part}-{kind}-ubyte": data for part in ("train", "t10k") for kind, data in kinds.items()}
    assert "404" in refusal("prepare", "capsnet", site)
    for name, data in files.items():
        put(f"site/{name}.gz", gzip.compress(data))
    assert "MD5 checksum" in refusal("prepare", "capsnet", site) and not os.listdir("data/mnist")
    put("sums", "".join(f"{hashlib.md5(data).hexdigest()}  {name}\n" for name, data in files.items()))
    assert run("prepare", "capsnet", site, "--checksums=sums").out.count("downloaded") == 4
    assert "downloaded" not in run("prepare", "capsnet", site, "--checksums=sums").out

    run("train", "capsnet", "--variant=paper", "--batch_size_per_gpu=2", "--max_steps=4")
    figures = json.loads(run("evaluate", "capsnet", "--json").out)
    for number, image in enumerate(images):
        put(f"images/{number}.png", png(image))
    answers = check_export_against_predict("capsnet", "images")
    assert figures["correct"] == sum(answer["label"] == str(label) for answer, label in zip(answers, labels))


def write_word(path, word):
    image = Image.new("L", (100, 32), 255)
    ImageDraw.Draw(image).text((8, 0), word, 0, ImageFont.load_default(26))
    image.save(put(path, b""))


@pytest.mark.slow
def test_crnn():
    for word in ("book", "cat"):
        write_word(f"data/image/my {word}.png", word)
    put("words.csv", "path,word\nmy book.png,Book\nmy cat.png,cat\n" + "my cat.png,cat\nmissing.png,cat\n" * 2)
    run("prepare", "crnn", "--annotations=words.csv")
    assert Path("data/lexicon.txt").read_text() == "book\ncat\n"
    flags = [
        "--batch_size=2",
        "--max_steps=1",
        "--val_ratio=0.4",
        "--test_ratio=0",
        "--validate_every=1",
        "--with_spatial_transform",
    ]
    assert "val sample 0 label: cat" in run(ROOT / "models/crnn/train.py", *flags).err
    figures = json.loads(run("evaluate", "crnn", "--split=all", "--json").out)
    assert (figures["examples"], figures["left_out"], figures["word_accuracy"]) == (4, 2, 0)
    check_export_against_predict("crnn", "data/image")


@pytest.mark.slow
def test_a_crnn_that_is_shown_book_reads_book():
    write_word("data/image/0.png", "book")
    run("prepare", "crnn", f"--annotations={put('words.txt', '0.png book')}")
    run(SCRIPTS["crnn"], "--variant=paper", "--batch_size=1", "--max_steps=150", "--learning_rate=3e-4")
    assert run("predict", "crnn", "data/image/0.png").out.split("\t")[1] == "book"


def test_a_clone_of_the_original_loses_nothing():
    for name in ("captcha_gen_default.py", "captcha_train.py", "data/test_data/1ab2s_num286.jpg"):
        put(name, "the original's")
    before = contents(".")
    assert "captcha_gen_default_towers.py\n" in run("scripts", "captcha", ".").out
    run("captcha_gen_default_towers.py", "--train_count=2", "--valid_count=1", "--test_count=2")
    assert len(os.listdir("data/test_data")) == 3
    assert before.items() <= contents(".").items()

    # Once more: the same names are drawn, and one of the files has been edited since.
    put(next(Path("data/train_data").iterdir()), "edited")
    before = contents(".")
    run("scripts", "captcha", ".")
    run("captcha_gen_default_towers.py", "--train_count=2", "--valid_count=1", "--test_count=2")
    assert contents(".") == before

    put("captcha_train_towers.py", "edited")
    assert "overwrite captcha_train_towers.py" in refusal("scripts", "captcha", ".")


def test_the_legacy_face_list():
    red = np.zeros((250, 300, 3), "u1") + np.uint8([200, 0, 0])
    for name in ("a/1.png", "b/my 2.png"):
        put(f"dataset/casia/{name}", png(red))
    marks = "0 0 9 9 100 100 160 100 130 140 110 184 150 184"
    put("txt/casia.txt", f"a/1.png 77 {marks}\nb\\my 2.png 5\ngone.jpg 9 {marks}\n")
    assert "File not found: dataset/casia/gone.jpg" in run(ROOT / "data/make_tfrecords.py").out
    records = Records([Path("casia.tfrecord")], decoder(3))
    assert [(image[100, 100].tolist(), label) for _, (image, label) in records.usable(range(len(records)))] == [
        ([0, 0, 200], 1),
        ([0, 0, 200], 0),
    ]


@pytest.mark.slow
def test_face():
    for person, image in zip(("Ann", "Bo"), pinned.examples("face", 2, 0)[0]):
        for number in (1, 2):
            Image.fromarray(image).save(put(f"people/{person}/{person}_000{number}.jpg", b""), quality=90 + number)
    assert "--num_classes=2" in run("prepare", "face", "--data_dir=people").out
    run(
        "train",
        "face",
        "--num_classes=2",
        "--num_gpus=1",
        "--batch_size=4",
        "--max_steps=3",
        "--batch_norm_decay=0",
        "--summary_every=0",
        "--initial_learning_rate=1e-4",
    )
    assert json.loads(run("evaluate", "face", "--json").out)["examples"] == 4
    averaged = check_export_against_predict("face", "people", "--ema")
    live = json.loads(run("predict", "face", "people", "--format=json").out)
    assert {answer["label"] for answer in live} <= {"Ann", "Bo"} and live != averaged

    put("txt/pairs.txt", "10\t1\n" + "Ann\t1\t2\nAnn\t1\tBo\t2\n" * 5 + "Ann\t1\t9\n")
    lines = run(ROOT / "models/face/test_lfw.py", "--net=resnet_v1_50", "--lfw_data_dir=people").out.splitlines()
    assert (
        re.fullmatch(r"Choose threshold: 0\.\d{4}", lines[0])
        and lines[1] == "Size = 10, Correct =   10, rate = 100.00%"
    )
    assert lines[4].startswith("Ten-fold rate = 100.00%") and np.load("lfw_features.npz")["features"].shape == (
        10,
        2,
        7 * 7 * 2048,
    )
    old_way = run(
        "evaluate",
        "face",
        "--pairs_file=txt/pairs.txt",
        "--lfw_data_dir=people",
        "--batch_norm_on_pairs",
        "--num_examples=2",
        "--json",
    )
    assert f"{json.loads(old_way.out)['threshold']:.4f}" not in lines[0]
