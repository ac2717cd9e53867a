"""predict, load, the SavedModel, ONNX Runtime and the TFLite interpreter give the same answers, for every model."""

import csv
import json
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pinned
import pytest
import samples
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageDraw
from processes import ROOT, refusal, run
from samples import TINY_CAPTCHA, put

import legacy_towers as lt

EXAMPLE = ROOT / "examples/image_folder.py"
VALIDATE = ["--validate_every=2", "--keep_best", "--monitor=loss", "--max_steps=2"]


def check_agreement(command, files, loaded=None):
    """`command(subcommand, ...)` runs one on the best checkpoint. Returns the SavedModel's default outputs."""
    printed = json.loads(command("predict", *files, "--format=json", "--outputs=scores").out)
    labels = [row["label"] for row in printed]
    scores = np.array([row["scores"] for row in printed])
    command("export", "saved")
    command("export", "model.onnx", "--format=onnx")
    command("export", "lite", "--format=tflite", "--model_version=3")

    # Through `load`, which also decodes the converted files' labels.
    models = [lt.load(path) for path in ("saved", "model.onnx", "lite")]
    for model in [*models, loaded] if loaded else models:
        answers = model.predict(files)
        assert answers["label"].tolist() == labels
        np.testing.assert_allclose(answers["scores"], scores, atol=1e-4, rtol=0)

    # And in each runtime alone.
    batch = np.stack([models[0].preprocess(file) for file in files])
    saved = tf.saved_model.load("saved")
    found = [
        saved.signatures["serving_tensors"](images=tf.constant(batch))["scores"],
        onnxruntime.InferenceSession("model.onnx").run(["scores"], {"images": batch})[0],
        Interpreter("lite/3/model.tflite").get_signature_runner()(images=batch)["scores"],
    ]
    np.testing.assert_allclose(found, [scores] * 3, atol=1e-4, rtol=0)
    print("largest difference in scores:", np.abs(np.array(found) - scores).max((1, *range(2, scores.ndim + 1))))

    from_bytes = saved.signatures["serving_default"](images=tf.stack([tf.io.read_file(file) for file in files]))
    assert [label.decode() for label in from_bytes["label"].numpy()] == labels
    return sorted(from_bytes)


def check_ours(model, folder, images):
    def command(subcommand, *words):
        return run(subcommand, model, *words, f"--checkpoint={folder}/best")

    # Validation scored the same examples.
    split = ["--split=val"] if model == "crnn" else ["--valid_file=tfrecord/casia.tfrecord"] * (model == "face")
    evaluated = command("evaluate", *split, "--json", "--per_class", "--mistakes=m.csv", "--mistakes_sheet=m.png")
    metrics = json.loads(evaluated.out)
    validated = json.loads(Path(folder, "validation.jsonl").read_text())
    assert metrics["loss"] == pytest.approx(validated["loss"], rel=1e-5)  # the batches differ in size
    exact = validated.keys() - {"step", "improved", "loss"}
    assert {name: metrics[name] for name in exact}.items() <= validated.items()
    assert validated["loss"] > 0 and validated["improved"]
    accuracy = metrics.get("accuracy", metrics.get("word_accuracy"))
    assert len(mistakes("m.csv")) == round(metrics["examples"] * (1 - accuracy))
    assert "warning" not in evaluated.err and Image.open("m.png").format == "PNG"

    files = [str(put(f"images/{number}.png", samples.png(image))) for number, image in enumerate(images)]
    return check_agreement(command, files, lt.load(f"{folder}/best"))


def mistakes(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def pictures_in(folder):
    return {value.tag.partition("/")[0] for _, value in samples.summaries(folder) if value.HasField("image")}


@pytest.mark.slow
def test_captcha():
    samples.write_tiny_captcha()
    run("train", "captcha", *TINY_CAPTCHA, *VALIDATE)
    images = np.random.RandomState(0).randint(256, size=(3, 20, 30, 3), dtype=np.uint8)
    assert check_ours("captcha", "captcha_train", images) == ["classes", "confidence", "label"]
    assert pictures_in("captcha_train") == {"inputs"}

    short = run("evaluate", "captcha", "--help").out
    assert "--valid_file" in short and "--mistakes" in short and "--learning_rate" not in short
    assert "--format=onnx" in refusal("export", "captcha", "other.onnx", status=2)
    assert "not a list of mistakes" in refusal("evaluate", "captcha", f"--mistakes={put('labels.csv', 'file,label')}")


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["legacy", "paper"])
def test_capsnet(variant):
    images, labels = pinned.examples("capsnet", 4, 0)
    samples.write_capsnet(images, labels)
    run("train", "capsnet", f"--variant={variant}", "--num_gpu=1", "--batch_size_per_gpu=4", *VALIDATE)
    assert check_ours("capsnet", "logdir", images[:3]) == ["class", "confidence", "label", "reconstruction"]
    assert pictures_in("logdir") == {"inputs", "reconstructions"}


@pytest.mark.slow
def test_crnn():
    images = np.random.RandomState(0).randint(256, size=(6, 32, 100, 1), dtype=np.uint8)
    samples.write_crnn(images, ["cat", "book", "a1"] * 2)
    trained = run("train", "crnn", "--batch_size=2", "--val_ratio=0.4", "--with_spatial_transform", *VALIDATE)
    assert "] val err " in trained.err and "program's own flag" not in trained.err
    assert check_ours("crnn", "checkpoint", images[:3]) == ["classes", "confidence", "label"]
    assert {(row["file"], row["truth"]) for row in mistakes("m.csv")} == {
        ("data/image/4.png", "book"),
        ("data/image/5.png", "a1"),
    }


@pytest.mark.slow
def test_face():
    images, _ = pinned.examples("face", 4, 0)
    samples.write_face(images, [0, 1, 2, 0])
    flags = ["--num_classes=3", "--num_gpus=1", "--batch_size=4", "--batch_norm_decay=0", "--summary_every=0"]
    flags += ["--initial_learning_rate=1e-6", *VALIDATE]
    assert "needs --valid_file" in refusal("train", "face", *flags, status=2)
    run("train", "face", *flags, "--valid_file=tfrecord/casia.tfrecord")
    folder = "train_data/casia_resnet_v1_50"
    assert check_ours("face", folder, images[:2, ..., ::-1]) == ["class", "confidence", "features", "label"]

    run("predict", "face", "images", "--embeddings=e.npz")
    embeddings = np.load("e.npz")["embeddings"]
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(lt.load("model.onnx").predict("images")["embedding"], embeddings, atol=1e-4)


def test_the_example_goes_from_a_folder_to_every_format():
    random = np.random.RandomState(0)
    for name, colour in {"red": "red", "green": "green", "=blue": "blue"}.items():
        for number in range(10):
            image = Image.new("RGB", (30, 24), "white")
            left, top = random.randint(8, size=2)
            ImageDraw.Draw(image).ellipse((left, top, left + 16, top + 16), colour)
            image.save(put(f"my photos/{name}/{number}.png", b""))
    # One of the held-out images is in the wrong folder.
    _, held_out = lt.ImageFolder("my photos", tf.identity).split(0.2)
    misfiled = held_out.path_of(0)
    misfiled.write_bytes(Path("my photos/red/0.png").read_bytes())

    flags = ["--data_dir=my photos", "--size=8", "--batch_size=8", "--validate_every=20", "--keep_best", "--patience=2"]
    assert "stopped early" in run(EXAMPLE, *flags, "--train_dir=run").err

    def command(subcommand, *words):
        return run(EXAMPLE, subcommand, *words, "--checkpoint=run/best")

    lines = command("evaluate", "--per_class", "--mistakes=m.csv", "--mistakes_sheet=m.png").out.splitlines()
    assert lines[:3] == ["examples: 6", "correct: 5", "accuracy: 0.8333"] and lines[3].startswith("loss: ")
    assert lines[-1].split() == ["red", "2", "3", "2", "1.0000", "0.6667"]
    assert [(row["file"], row["truth"], row["answer"]) for row in mistakes("m.csv")] == [
        (str(misfiled), "'=blue", "red")
    ]

    example = runpy.run_path(EXAMPLE)
    loaded = lt.load("run/best", example["describe"])
    check_agreement(command, ["my photos/red/1.png", "my photos/green/1.png"], loaded)
    with pytest.raises(lt.Failure, match="pass its description"):
        lt.load("run/best")
