"""Checkpoints written on TensorFlow 1.1 and 1.15 open here, and ours open there."""

import json
import os
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pinned
import pytest
import tensorflow.compat.v1 as tf
from processes import SCRIPTS, refusal, run
from samples import metrics, put, saved, tensors

from legacy_towers import Hook
from legacy_towers.checkpoints import layout
from legacy_towers.checkpoints.read import read_newest
from legacy_towers.checkpoints.write import write_bundle
from legacy_towers.commands import train
from legacy_towers.recipes import recipe_of
from legacy_towers.recipes.base import Recipe
from legacy_towers.towers.variables import by_name

SMALL = {
    "captcha": ["--batch_size=2"],
    "capsnet": ["--num_gpu=1", "--batch_size_per_gpu=2"],
    "crnn": ["--batch_size=2", "--val_ratio=0", "--test_ratio=0.25"],
    "face": ["--num_gpus=1", "--batch_size=2", "--num_classes=10", "--summary_every=0"],
}
SAMPLES = [
    ("captcha-tf1.15", 20_001, []),
    ("captcha-tf1.1-format-v1", 20_001, []),
    pytest.param("capsnet-tf1.15", 469, [], marks=pytest.mark.slow),
    pytest.param("crnn-tf1.15", 2000, [], marks=pytest.mark.slow),
    pytest.param("crnn-stn-tf1.1", 2000, ["--with_spatial_transform", "True"], marks=pytest.mark.slow),
    pytest.param("face-resnet_v1_50-tf1.1", 133_001, [], marks=pytest.mark.slow),
]
RESTORE_ON_TENSORFLOW_1 = """
import json, sys, zlib, numpy, tensorflow as tf
assert tf.__version__.startswith("1.15")
variables = {}
for name, (kind, shape) in json.load(open("wanted.json")).items():
    variables[name] = tf.Variable(tf.placeholder(kind, shape))
with tf.Session() as session:
    tf.train.Saver(variables).restore(session, tf.train.latest_checkpoint(sys.argv[1]))
    sums = dict((k, zlib.crc32(numpy.asarray(v).tobytes()) & 0xFFFFFFFF) for k, v in session.run(variables).items())
json.dump(sums, open("read.json", "w"))
"""


def unpack(sample):
    model = sample.split("-")[0]
    folder = pinned.run_folder(model, "resnet_v1_50")
    shutil.unpack_archive(pinned.RECORDED / f"checkpoints/{sample}.tar.xz", filter="data")
    folder.parent.mkdir(exist_ok=True)
    shutil.move(sample, folder)
    pinned.write_examples(model, 4)
    return model, folder


@pytest.mark.parametrize(("sample", "step", "flags"), SAMPLES)
def test_a_sample_is_described_evaluated_and_resumed_intact(sample, step, flags, monkeypatch):
    model, folder = unpack(sample)
    described = run("inspect", folder).out
    assert f"it fits {model}" in described and f"at step {step}," in described and "does not use" not in described
    figures = json.loads(run("evaluate", model, *SMALL[model], "--json").out)
    assert (figures["step"], figures["examples"]) == (step, 1 if model == "crnn" else 4)

    class Snapshot(Hook):
        def begin(self, run):
            loaded.update(run.session.run(by_name(run.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES))))

    def trainer(recipe, *parts, hooks, make=Recipe.trainer, **more):
        return make(recipe, *parts, hooks=[*hooks, Snapshot()], **more)

    loaded, kind, legacy = {}, recipe_of(model), tensors(folder)
    before = set(os.listdir(folder))
    monkeypatch.setattr(Recipe, "trainer", trainer)
    train.run([model, *SMALL[model], *flags, f"--max_steps={step + 1}"])
    assert [row["step"] for row in metrics(folder)] == [step] and before < set(os.listdir(folder))
    loaded = layout.pack(loaded, loaded["global_step"], kind.checkpoint_policy, {})
    for name, value in legacy.items():
        ours = loaded[name.replace("cell/weights", "cell/kernel").replace("cell/biases", "cell/bias")]
        assert np.array_equal(ours, step if name == "global_step" else pinned.sample_tensor(name, value.shape)), name


def test_a_mismatch_is_reported_in_both_directions():
    _, folder = unpack("crnn-stn-tf1.1")
    pinned.write_examples("captcha", 4)
    message = refusal(SCRIPTS["captcha"], f"--init_checkpoint={folder}")
    assert "the file lacks conv1/biases" in message and "the net does not use 0/bw/basic_lstm_cell/bias" in message


@pytest.mark.slow
def test_untrained_statistics_are_estimated_to_infer_resume_and_warm_start():
    case = pinned.load("face-resnet_v1_50-3x2")
    pinned.write_examples("face", 4)
    weights = pinned.weights(case)
    for name in [name for name in weights if name.endswith("/gamma")]:
        weights[name.replace("gamma", "moving_mean")] = np.zeros_like(weights[name])
        weights[name.replace("gamma", "moving_variance")] = np.ones_like(weights[name])
    write_bundle(Path("old/resnet_v1_50.ckpt-0"), weights)
    assert "never trained" in run("inspect", "old").out
    assert "--tfrecord_filename" in refusal("export", "face", "out", "--checkpoint=old", "--tfrecord_filename=none")

    kind = recipe_of("face")
    settings = kind.spec.settings_type(num_classes=10, batch_size=4)
    mended = kind(settings).ready_to_infer(read_newest(Path("old")), None).tensors
    images = np.pad(pinned.examples("face", 4, 1)[0].astype("f4"), [(0, 0), (3, 3), (3, 3), (0, 0)])
    first = tf.nn.conv2d(images, weights["resnet_v1_50/conv1/weights"], 2, "VALID").numpy().astype(float)
    mean, variance = (f"resnet_v1_50/conv1/BatchNorm/moving_{name}" for name in ("mean", "variance"))
    np.testing.assert_allclose(mended[mean], first.mean((0, 1, 2)), atol=0.05)
    np.testing.assert_allclose(mended[variance], first.var((0, 1, 2)), rtol=1e-3)

    write_bundle(Path("stale/resnet_v1_50.ckpt-0"), mended | {variance: 2 * mended[variance]})
    for asked, factor in ((False, 2), (True, 1)):
        recipe = kind(kind.spec.settings_type(num_classes=10, batch_size=4, estimate_statistics=asked))
        opened = recipe.ready_to_infer(read_newest(Path("stale")), None).tensors
        np.testing.assert_allclose(opened[variance], factor * mended[variance], rtol=1e-5)

    tuning = [
        "--init_checkpoint=old",
        "--train_dir=new",
        "--num_classes=12",
        "--checkpoint_exclude_scopes=resnet_v1_50/logits",
    ]
    for folder, flags in (("new", [*tuning, "--trainable_scopes=resnet_v1_50/logits"]), ("old", ["--train_dir=old"])):
        assert "untrained batch-norm statistics" in run(SCRIPTS["face"], *SMALL["face"], *flags, "--max_steps=2").err
        np.testing.assert_allclose(tensors(folder)[variance], mended[variance], rtol=0.05)
    assert (tensors("new")["resnet_v1_50/conv1/weights"] == weights["resnet_v1_50/conv1/weights"]).all()
    assert saved("old") == [0, 1]


@pytest.mark.skipif("TF1_PYTHON" not in os.environ, reason="TF1_PYTHON names no interpreter with TensorFlow 1.15")
@pytest.mark.parametrize("name", ["captcha-2x8", "capsnet-2x4", "crnn-stn-2x4", "face-resnet_v1_50-3x2"])
def test_tensorflow_1_restores_what_we_write(name):
    case = pinned.load(name)
    model, folder = case["model"], pinned.run_folder(case["model"], case.get("net"))
    pinned.write_examples(model, 4)
    run(SCRIPTS[model], *SMALL[model], *["--with_spatial_transform"] * (model == "crnn"), "--max_steps=1")
    forms = {
        n: form.partition("[") for folded, form in case["checkpoint_tensors"].items() for n in pinned.names(folded)
    }
    put("wanted.json", json.dumps({n: (kind, json.loads("[" + shape)) for n, (kind, _, shape) in forms.items()}))
    # Our own TensorFlow has left TF2_BEHAVIOR in the environment.
    subprocess.run([os.environ["TF1_PYTHON"], put("restore.py", RESTORE_ON_TENSORFLOW_1), folder], env={}, check=True)
    ours = tensors(folder)
    assert json.loads(Path("read.json").read_text()) == {n: zlib.crc32(ours[n].tobytes()) for n in forms}
