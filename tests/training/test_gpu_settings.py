"""Settings that matter only on a GPU, as far as a CPU can show them."""

import ctypes
import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import setuptools
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from packaging.requirements import Requirement
from processes import ROOT, SCRIPTS, program, run
from samples import metrics, put, tensors, write_face
from tensorflow.python.framework import config

import legacy_towers as lt
from legacy_towers import runtime
from legacy_towers.recipes.crnn import transformer

GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
DATA = (np.float32([[1, 2], [3, 4], [5, 6], [7, 8]]) / 8, np.int64([0, 1, 0, 1]))


def classify(x):
    return tf.matmul(tf.nn.dropout(x, rate=0.1), tf.get_variable("w", [2, 2]))


def test_determinism_is_on_while_the_step_and_the_validation_are_built():
    graphs = []

    def loss(tower, batch):
        graphs.append(tf.get_default_graph())
        logits = classify(batch[0])
        box = tf.image.sample_distorted_bounding_box([4, 4, 1], [[[0.0, 0, 1, 1]]])[2]
        dense = tf.nn.softmax_cross_entropy_with_logits_v2(tf.one_hot(batch[1], 2), logits)
        sparse = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=batch[1], logits=logits)
        return tf.reduce_mean(dense + sparse) + tf.reduce_sum(box)

    inference = lt.Inference(net=classify, input_spec=tf.TensorSpec([2]), validation=DATA)
    toy.train(1, loss, data=DATA, deterministic=True, validate_every=1, more={"inference": inference})
    # Their GPU kernels refuse to run under determinism.
    assert not [op for op in graphs[0].get_operations() if op.type.endswith("CrossEntropyWithLogits")]
    assert not config.is_op_determinism_enabled()


def test_determinism_is_put_back_after_a_failure_and_left_on_if_it_was():
    with pytest.raises(ZeroDivisionError):
        toy.train(1, lambda tower, batch: 1 / 0, deterministic=True)
    assert not config.is_op_determinism_enabled()

    config.enable_op_determinism()
    try:
        toy.train(1, toy.noisy_line)
        with tf.Graph().as_default(), pytest.raises(RuntimeError, match="require a seed"):
            tf.random_uniform([])
    finally:
        config.disable_op_determinism()


def test_xla_compiles_the_step_and_keeps_its_draws():
    def noisy(tower, batch):
        return tf.reduce_sum(tf.tanh(classify(batch[0]) + tf.random_normal([2])))

    for name in ("plain", "xla"):
        toy.train(8, noisy, data=DATA, folder=name, xla=name == "xla", profile=True)
        assert ("XlaRun" in Path(name, "profile.json").read_text()) == (name == "xla")
    plain, compiled = ([row["loss"] for row in metrics(name)] for name in ("plain", "xla"))
    assert compiled == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize(("before", "after"), [(None, "true"), ("false", "false")])
def test_gpu_memory_grows_unless_the_user_has_decided(monkeypatch, before, after):
    toy.train(1, lambda tower, batch: tf.reduce_sum(classify(batch[0])), data=DATA)
    inference = lt.Inference(net=classify, input_spec=tf.TensorSpec([2]))
    script = put("old.py", f"import os\nprint(os.environ['{GROWTH}'])")
    for use in (toy.trainer, lambda: lt.load("run", inference)):
        monkeypatch.delenv(GROWTH, raising=False)
        if before:
            monkeypatch.setenv(GROWTH, before)
        use()
        assert os.environ[GROWTH] == after

    launcher = program(f"""
        os.environ.pop("{GROWTH}")
        os.environ.update({ {GROWTH: before} if before else {} })
        sys.argv = ["legacy-towers", "run", "{script}"]
        from legacy_towers.commands import main
        main()
    """)
    assert run(launcher).out == f"{after}\n"


@pytest.mark.parametrize(("driver", "visible", "single"), [(".", "0", False), (".", "", True), ("absent", "0", True)])
def test_the_single_malloc_arena_is_for_machines_without_gpus(monkeypatch, driver, visible, single):
    settings = {}
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible})
    monkeypatch.setattr(runtime, "_GPU_DRIVERS", [driver])
    monkeypatch.setattr(runtime.platform, "libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr(ctypes, "CDLL", lambda _name: SimpleNamespace(mallopt=settings.__setitem__))
    runtime._keep_freed_memory()
    assert runtime._M_TRIM_THRESHOLD in settings and (runtime._M_ARENA_MAX in settings) == single


def test_the_transformer_keeps_no_int32_per_pixel():
    with tf.Graph().as_default() as graph:
        matrices = tf.placeholder(tf.float32, [2, 2, 3])
        tf.gradients(transformer.warp(tf.placeholder(tf.float32, [2, 8, 8, 1]), matrices), matrices)
    outputs = [tensor for op in graph.get_operations() for tensor in op.outputs]
    assert not [tensor.name for tensor in outputs if tensor.dtype == tf.int32 and (tensor.shape.rank or 0) > 1]


def with_slim(x):
    return slim.fully_connected(x, 2, None, weights_regularizer=slim.l2_regularizer(0.5), scope="layer")


def with_layers(x):
    pytest.importorskip("tf_keras")
    return tf.layers.dense(x, 2, kernel_regularizer=slim.l2_regularizer(0.5), name="layer")


@pytest.mark.parametrize(("layer", "precision"), [(with_slim, "float16"), (with_layers, "bfloat16")])
def test_a_weight_has_one_float32_penalty_in_every_precision(layer, precision):
    def loss(tower, batch):
        twice = layer(layer(tf.cast(batch[0], tower.dtype)))
        return 0 * tf.reduce_sum(tf.cast(twice, tf.float32)) + tf.losses.get_regularization_loss()

    for name in ("float32", precision):
        toy.train(1, loss, data=DATA, folder=name, precision=name)
    assert metrics(precision)[0]["tower_losses"] == metrics("float32")[0]["tower_losses"] != [0, 0]
    for name, value in tensors("float32").items():
        assert tensors(precision)[name] == pytest.approx(value), name


@pytest.mark.parametrize(
    ("compute", "warned"),
    [
        (lambda x, dtype: x * x, True),
        (lambda x, dtype: tf.reshape(tf.cast(x, dtype), [-1]), True),
        (lambda x, dtype: tf.square(tf.cast(x, dtype)), False),
        (lambda x, dtype: tf.map_fn(lambda row: tf.cast(tf.square(tf.cast(row, dtype)), tf.float32), x), False),
    ],
    ids=["never cast", "cast back at once", "computed", "computed in a loop"],
)
def test_a_precision_that_has_no_effect_is_named(compute, warned, capsys):
    def loss(tower, batch):
        return tf.reduce_mean(tf.cast(compute(batch[0], tower.dtype), tf.float32)) * toy.slope(tower, batch)

    toy.train(1, loss, precision="bfloat16")
    assert capsys.readouterr().err.count("warning: --precision=bfloat16 has no effect") == warned
    assert tensors("run")["w"] < 0


@pytest.mark.slow
def test_face_with_weight_decay_in_16_bits():
    write_face(np.random.RandomState(0).randint(256, size=(2, 224, 224, 3), dtype=np.uint8), [0, 1])
    flags = ["--num_classes=2", "--num_gpus=2", "--batch_size=1", "--max_steps=1", "--weight_decay=1"]
    for precision in ("float32", "bfloat16"):
        run(SCRIPTS["face"], *flags, f"--precision={precision}", f"--train_dir={precision}")
    assert metrics("bfloat16")[0]["tower_losses"] == pytest.approx(metrics("float32")[0]["tower_losses"], 1e-3)


def test_the_gpu_extra_keeps_a_cudnn_that_runs_on_old_cards(monkeypatch):
    given = {}
    monkeypatch.setattr(setuptools, "setup", given.update)
    runpy.run_path(ROOT / "setup.py")
    allowed = {each.name: each.specifier for each in map(Requirement, given["extras_require"]["gpu"])}
    versions = ["8.9.4.25", "9.10.2.21", "9.11.0.98"]
    assert list(allowed["nvidia-cudnn-cu12"].filter(versions)) == versions[:2]
