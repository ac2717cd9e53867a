"""What the trainer gives a model holds for TensorFlow 1.15's own layers, cells and decoders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conformance.programs.probes import digest, plain
from conformance_suite import FOLDER, differences, record_of
from processes import program, run
from pytest import approx
from samples import assert_same_run, metrics, tensors

import legacy_towers as lt

PORT = f"""
    sys.path.insert(0, "{FOLDER}/programs")
    with lt.tf1_imports():
        import translator

    tf.app.flags.DEFINE_float("keep", 1.0, "")

    def dense(pairs):  # as in the old script, where momentum also moves the rows that a batch lacks
        return [(tf.convert_to_tensor(gradient), variable) for gradient, variable in pairs]

    def main(flags):
        lt.TowerTrainer(
            lambda tower, batch: translator.loss(*batch, keep=tf.app.flags.FLAGS.keep),
            lt.Update(lambda step: tf.train.MomentumOptimizer(0.1, 0.9), per_tower=dense),
            lt.array_inputs(*translator.examples(), batch_size=3),
            num_towers=2,
            train_dir=flags.train_dir,
            options=flags,
        ).train(flags.max_steps)

    def describe(flags):
        return lt.Inference(translator.answers, input_spec=tf.TensorSpec([translator.STEPS], tf.int32))

    lt.run_script(main, inference=describe, train_dir="run", max_steps=10, shuffle=False)
"""
ON_TENSORFLOW_1 = json.loads(record_of("translator_towers").read_text())["training"]
REPLICATED = ["--logical_devices=2", "--variable_update=replicated"]


@pytest.fixture
def port():
    shutil.unpack_archive(FOLDER / "recorded/translator_runs.tar.xz", filter="data")
    return program(PORT)


def assert_as_on_tensorflow_1(part, ours):
    assert list(differences(plain(ours), ON_TENSORFLOW_1[part], 1e-4)) == []


@pytest.mark.parametrize("flags", [[], pytest.param(REPLICATED, marks=pytest.mark.slow)])
def test_a_translator_trains_as_on_tensorflow_1_from_the_same_weights(port, flags):
    run(port, "--init_checkpoint=start", *flags)
    assert_as_on_tensorflow_1("losses", [row["tower_losses"] for row in metrics("run")])
    stored = tensors("run")
    assert_as_on_tensorflow_1("variables", {name: digest(stored[name]) for name in ON_TENSORFLOW_1["variables"]})


@pytest.mark.slow
def test_a_translator_with_dropout_resumes_exactly(port):
    run(port, "--keep=0.75", "--train_dir=whole", "--max_steps=6")
    run(port, "--keep=0.75", "--max_steps=3")
    run(port, "--keep=0.75", "--max_steps=6")
    assert_same_run("run", "whole")


@pytest.mark.slow
def test_an_exported_beam_search_answers_as_on_tensorflow_1(port):
    run(port, "--init_checkpoint=start")
    run(port, "export", "exported", "--checkpoint=run")
    source = np.random.RandomState(0).randint(2, 6, (4, 4)).astype(np.int32)
    assert_as_on_tensorflow_1("answers", lt.load("exported").predict(source))


@pytest.mark.slow
@pytest.mark.parametrize(("keep", "is_right"), [(0.75, True), (0.5, False)])
def test_a_translator_is_verified_against_the_old_graph(port, keep, is_right):
    report = run(port, "--verify=dropout", f"--keep={keep}", status=0 if is_right else 1).out
    assert report.startswith("SAME" if is_right else ("DIFFERENT", "UNDECIDED"))


SMALL_NETS = """
import tensorflow as tf
from tensorflow.contrib import layers, rnn, seq2seq

def penalty(weights):
    return 0.5 + 1e-3 * tf.nn.l2_loss(weights)

def looped(cell, x):
    return tf.nn.dynamic_rnn(cell, x, dtype=x.dtype)[0]

def core_layers(x):
    x = tf.layers.conv2d(x[..., None], 2, 2, kernel_regularizer=penalty)
    x = tf.layers.batch_normalization(x, training=True, gamma_regularizer=penalty)
    x = tf.layers.batch_normalization(tf.layers.flatten(x), training=True)
    return tf.layers.Dense(2, bias_regularizer=penalty)(tf.layers.dropout(x, training=True))

def contrib_layers(x):
    x = layers.conv2d(x[..., None], 2, 2, weights_regularizer=penalty, normalizer_fn=layers.batch_norm)
    x = layers.dropout(layers.layer_norm(layers.flatten(x)))
    return layers.fully_connected(tf.contrib.nn.alpha_dropout(x, 0.9), 2, None, weights_regularizer=penalty)

def cells(x):
    with tf.variable_scope("penalised", regularizer=penalty):
        x = rnn.static_rnn(rnn.LSTMCell(2), tf.unstack(x, axis=1), dtype=x.dtype)[0]
    one_mask = dict(variational_recurrent=True, input_size=2, dtype=x[0].dtype)
    dropping = rnn.DropoutWrapper(rnn.GRUCell(2), 0.9, 0.9, 0.9, **one_mask)
    return looped(rnn.MultiRNNCell([dropping, rnn.DropoutWrapper(rnn.BasicLSTMCell(2), 0.9)]), tf.stack(x, 1))

def sampling(x):
    x = tf.cast(tf.layers.dense(x, 2), tf.float32)
    cell = rnn.LayerNormBasicLSTMCell(3, dropout_keep_prob=0.9)
    table = tf.get_variable("table", [3, 2], regularizer=penalty)
    helper = seq2seq.ScheduledEmbeddingTrainingHelper(x, [3] * 4, table, 0.5)
    return seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, helper, cell.zero_state(4, x.dtype)))[0].rnn_output

def block_cells(x):
    x = tf.cast(tf.layers.dense(x, 2, kernel_regularizer=penalty), tf.float32)
    x = looped(rnn.DropoutWrapper(rnn.LSTMBlockCell(2), 0.9), x)
    return rnn.LSTMBlockFusedCell(2)(x, dtype=x.dtype)[0]
"""
PENALTIES = {"core_layers": 3, "contrib_layers": 2, "cells": 2, "sampling": 1, "block_cells": 1}
SMALL_PORT = """
    sys.path.insert(0, ".")
    with lt.tf1_imports():
        import nets

    def loss(tower, batch):
        outputs = getattr(nets, sys.argv[1])(tf.cast(batch[0], tower.dtype))
        fit = tf.reduce_mean(tf.square(tf.cast(outputs, tf.float32) - 1))
        penalty = tf.losses.get_regularization_loss()
        return {"total": fit + penalty, "penalty": penalty}

    def train(folder, steps, **options):
        update = lt.Update(toy.sgd, loss="total")
        one_batch_twice = np.tile(np.eye(4, 3, dtype="f")[..., None], (2, 1, 2))
        toy.train(steps, loss, update, folder=folder, batch=4, data=[one_batch_twice], **options)
"""


@pytest.fixture(params=[pytest.param(net, marks=[] if net == "core_layers" else pytest.mark.slow) for net in PENALTIES])
def net(request):
    Path("nets.py").write_text(SMALL_NETS)
    return request.param


def test_dropout_differs_by_tower_resumes_exactly_and_is_replicated(net):
    runs = """
    train("whole", 4)
    train("parts", 2)
    train("parts", 4)
    train("replicated", 4, logical_devices=2, variable_update="replicated")
    """
    run(program(SMALL_PORT + runs), net)
    assert_same_run("parts", "whole")
    for row, replicated in zip(metrics("whole"), metrics("replicated"), strict=True):
        assert len(set(row["tower_losses"])) == 2
        assert replicated["tower_losses"] == approx(row["tower_losses"], rel=1e-5)
        assert row["penalty"] == approx(0.5 * PENALTIES[net], abs=0.05)


@pytest.mark.parametrize("precision", ["bfloat16", pytest.param("float16", marks=pytest.mark.slow)])
def test_16_bits_keep_float32_weights_and_each_penalty_once(net, precision):
    done = run(program(SMALL_PORT + f"\n    train('run', 3, precision='{precision}')"), net)
    assert "no effect" not in done.err
    assert [row["penalty"] for row in metrics("run")] == approx([0.5 * PENALTIES[net]] * 3, abs=0.05)
    assert {value.dtype.name for name, value in tensors("run").items() if np.ndim(value)} <= {"float32", "uint8"}
