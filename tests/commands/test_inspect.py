"""What `inspect` says of a model is true: what it is, at which step, and the commands that it suggests."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from processes import SCRIPTS, refusal, run
from samples import TINY_CAPTCHA, put, tensors, write_tiny_captcha

import legacy_towers as lt
from legacy_towers.checkpoints.write import write_bundle
from legacy_towers.commands import inspect
from legacy_towers.inference.converters import FORMATS
from legacy_towers.inference.net import Net
from legacy_towers.recipes import recipe_of


@pytest.fixture
def described(capsys):
    def described(path, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            inspect.run([str(path)])
        out = capsys.readouterr().out
        assert exit.value.code == status, out
        return out

    return described


def graph_with(make_weights):
    with tf.Graph().as_default() as graph:
        tf.multiply(tf.placeholder(tf.float32, [2], "inputs"), make_weights([1.0, 2.0]))
    return graph.as_graph_def()


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("frozen.pb", lambda: graph_with(tf.constant).SerializeToString(), "a frozen TensorFlow graph of 3 ops"),
        ("frozen_model", lambda: graph_with(tf.constant).SerializeToString(), "a frozen TensorFlow graph"),
        ("graph.pb", lambda: graph_with(tf.Variable).SerializeToString(), "without the values of its variables"),
        ("graph.pbtxt", lambda: str(graph_with(tf.constant)), "a TensorFlow graph written as text"),
        ("weights.h5", lambda: b"\x89HDF\r\n\x1a\n" + bytes(99), "an HDF5 file"),
    ],
)
def test_a_graph_is_called_a_graph_wherever_a_checkpoint_was_expected(described, name, content, kind):
    put(name, content())
    assert kind in described(name)
    for model in (None, "captcha"):
        with pytest.raises(lt.Failure, match=f"{name} is .*{kind}.*, and not a checkpoint"):
            lt.load(name, model=model)


def test_a_graph_that_is_cut_short_is_a_problem(described):
    put("frozen.pb", graph_with(tf.constant).SerializeToString()[:-20])
    assert "PROBLEM: frozen.pb is a protocol buffer that is cut short" in described("frozen.pb", 1)


def test_other_programs_exports_are_named(described):
    put("net.onnx", b"\x08\x08\x12\x07pytorch")
    assert "net.onnx: an ONNX model\n" in described("net.onnx")

    with tf.Graph().as_default(), tf.Session() as session:
        weights = tf.Variable([1.0])
        session.run(weights.initializer)
        tf.saved_model.simple_save(session, "theirs", {"x": tf.placeholder(tf.float32)}, {"y": weights + 1})
    assert "theirs: a SavedModel\n" in described("theirs")
    with pytest.raises(lt.Failure, match="theirs is a SavedModel that was not exported by legacy_towers"):
        lt.load("theirs")


def test_our_exports_are_named(described):
    write_tiny_captcha()
    run(SCRIPTS["captcha"], *TINY_CAPTCHA, "--max_steps=1")
    run("export", "captcha", "out", "--model_version=3")
    for path in ("out", "out/3", "out/3/saved_model.pb"):
        assert "out/3: a SavedModel that legacy_towers exported\n  Open it with lt.load" in described(path)
    assert "out/3 is a SavedModel that legacy_towers exported" in refusal("evaluate", "captcha", "--checkpoint=out/3")

    os.truncate("out/3/variables/variables.data-00000-of-00001", 99)
    assert "PROBLEM: out/3/variables/variables is damaged" in described("out", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("format_name", "kind"), [("onnx", "an ONNX model"), ("tflite", "a TFLite model")])
def test_our_converted_exports_are_named_whatever_they_are_called(described, format_name, kind):
    for module in FORMATS[format_name].modules:
        pytest.importorskip(module)
    write_tiny_captcha()
    run(SCRIPTS["captcha"], *TINY_CAPTCHA, "--max_steps=1")
    run("export", "captcha", "out", f"--format={format_name}")
    assert f"{kind} that legacy_towers exported" in described("out")
    os.rename(f"out/model.{format_name}", "model.pb")
    assert f"{kind} that legacy_towers exported" in described("model.pb")


def test_every_command_that_is_suggested_for_an_unfit_checkpoint_takes_its_flags(described):
    write_tiny_captcha()
    run(SCRIPTS["captcha"], *TINY_CAPTCHA, "--max_steps=1", "--train_dir=run")
    write_bundle(Path("run/captcha-0"), tensors("run") | {"conv5/weights": np.ones(3, "f4")})
    Path("run/own-checkpoints.json").unlink()

    with_flags = [line for line in described("run", 1).splitlines() if " --" in line]
    with_code, without_tensors = (shlex.split(line.partition(": legacy-towers ")[2]) for line in with_flags)
    assert "there is no folder FOLDER" in refusal(*with_code)
    run(*without_tensors)


@pytest.mark.slow
def test_slims_own_resnet_is_no_broken_face_model(described):
    kind = recipe_of("face")
    net = Net(kind(kind.spec.settings_type(num_classes=1000)).inference())
    weights = {name: np.ones(variable.shape, "f4") for name, variable in net.variables.items()}
    write_bundle(Path("resnet_v1_50.ckpt"), weights | {"resnet_v1_50/mean_rgb": np.ones(3, "f4")})
    out = described("resnet_v1_50.ckpt")
    assert "one of slim's stock nets" in out and "nothing is wrong" in out and "--model_code" not in out


@pytest.mark.parametrize(("name", "counter"), [("net-500", "iteration"), ("net-7", "train_step"), ("net-499", "w0")])
def test_the_step_is_the_one_at_which_training_resumes(described, capsys, name, counter):
    toy.legacy_checkpoint(f"old/{name}", **{counter: np.array(500)})
    assert "at step 500," in described("old")
    toy.train(501, folder="old")
    assert f"resuming from old/{name} at step 500" in capsys.readouterr().err
