"""Model code from 2017 runs unchanged inside a tower."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from processes import refusal, run
from pytest import approx
from samples import metrics, put, summaries, tensors
from tf_slim.nets import resnet_v1

from legacy_towers import Failure, Hook, record_inputs
from legacy_towers.inputs.records import write_records

IMAGES = [np.full((4, 2, 2, 1), 5, "f4")]


def by_get_variable(tower, batch):
    tf.get_variable("w", initializer=1.0, regularizer=lambda w: 0.2 * w)
    return tf.losses.get_regularization_loss()


def by_slim(tower, batch):
    slim.conv2d(batch[0], 1, 1, weights_initializer=tf.ones_initializer(), weights_regularizer=slim.l2_regularizer(0.4))
    return tf.losses.get_total_loss()


def by_slim_and_scope(tower, batch):
    by_slim(tower, batch)
    return tf.add_n(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tower.scope))


def by_the_losses_collection(tower, batch):
    tf.add_to_collection("losses", 0.2 * tf.get_variable("w", initializer=1.0))
    assert tf.get_collection("losses") == tf.get_collection("losses", tower.scope)
    return tf.add_n(tf.get_collection("losses"))


@pytest.mark.parametrize("towers", [1, 2, 4])
@pytest.mark.parametrize("loss", [by_get_variable, by_slim, by_slim_and_scope, by_the_losses_collection])
def test_a_weight_penalty_counts_once(loss, towers):
    toy.train(1, loss, towers=towers, data=IMAGES)
    assert metrics("run")[0]["tower_losses"] == approx([0.2] * towers)
    # Every tower's copy of the penalty must also reach the weight.
    (weight,) = [value for name, value in tensors("run").items() if name in ("w", "Conv/weights")]
    assert 1 - weight.item() == approx(0.01 * (0.4 if "slim" in loss.__name__ else 0.2), rel=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"fused": False}, {"updates_collections": tf.GraphKeys.UPDATE_OPS}, {"scope": "BatchNorm"}]
)
def test_slim_batch_norm_updates_from_the_first_tower(options):
    def loss(tower, batch):
        return tf.reduce_mean(slim.batch_norm(batch[0] * (tower.index + 1), decay=0.9, **options))

    toy.train(1, loss, data=IMAGES)
    assert tensors("run")["BatchNorm/moving_mean"] == approx([0.5])


def test_resnet_arg_scope_default_names_and_summaries():
    def loss(tower, batch):
        with slim.arg_scope(resnet_v1.resnet_arg_scope()):
            x = slim.conv2d(slim.conv2d(batch[0], 2, 1), 2, 1)
        total = tf.reduce_mean(slim.fully_connected(slim.flatten(x), 1, activation_fn=None))
        tf.summary.scalar("total", total)
        tf.summary.histogram("units", x)
        return total

    toy.train(1, loss, data=IMAGES)
    assert {"Conv/BatchNorm/gamma", "Conv_1/BatchNorm/moving_variance", "fully_connected/weights"} < tensors(
        "run"
    ).keys()
    assert {value.tag for _, value in summaries("run")} == {"loss", "tower_0/total", "tower_0/units"}


def test_a_placeholder_left_in_a_tower_is_named():
    with pytest.raises(Failure, match="placeholder tower_0/scale"):
        toy.train(1, lambda tower, batch: toy.line(tower, batch) * tf.placeholder(tf.float32, [], "scale"))


def test_dropout_with_a_noise_shape_and_a_rate_that_follows_the_step():
    seen = []

    class Watch(Hook):
        def build(self, graph):
            self.units = graph.towers[0].outputs["units"]

        def fetches(self, run, number):
            return self.units

        def after_step(self, run, step):
            seen.append(step.fetched)

    def loss(tower, batch):
        tower.outputs["units"] = tower.dropout(tf.ones([50, 3]), 1 / (tower.step + 1), noise_shape=[50, 1])
        return toy.line(tower, batch)

    toy.train(2, loss, more={"hooks": [Watch()]})
    assert [set(map(tuple, units)) for units in seen] == [{(1, 1, 1)}, {(0, 0, 0), (2, 2, 2)}]


LAYERS_SCRIPT = """
import numpy as np, tensorflow.compat.v1 as tf, legacy_towers as lt
tf.app.flags.DEFINE_integer("units", 3, "")
tf.app.flags.DEFINE_integer("batch_size", 2, "")
FLAGS = tf.app.flags.FLAGS

def tower_loss(tower, batch):
    x = tf.layers.batch_normalization(tf.reshape(batch[0], [FLAGS.batch_size, 4, 1]), momentum=0.9, training=True)
    x, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicLSTMCell(FLAGS.units), x, dtype=tf.float32)
    return tf.reduce_mean(tf.square(tf.layers.dense(x, 1) - 1))

def main(flags):
    inputs = lt.array_inputs(np.full((8, 4), 5, "f4"), batch_size=flags.batch_size)
    lt.TowerTrainer(tower_loss, lambda _: tf.train.AdamOptimizer(0.1), inputs, num_towers=2, train_dir="run").train(1)

lt.run_script(main)
"""


def test_layers_and_rnn_cells_with_the_extra_or_its_install_command():
    script = put("old.py", LAYERS_SCRIPT)
    run(script, "--units=5", "--batch_size=3")
    stored = tensors("run")
    assert stored["rnn/basic_lstm_cell/kernel"].shape == (6, 20) and "dense_1/kernel" not in stored
    assert stored["batch_normalization/moving_mean"] == approx([0.5])

    without_the_extra = {"TF_USE_LEGACY_KERAS": "0"}
    if tf.__version__.startswith("2.15."):  # its own Keras still has them
        run(script, "--units=5", "--batch_size=3", env=without_the_extra)
    else:
        assert 'pip install ".[layers]"' in refusal(script, env=without_the_extra)


def test_record_inputs_read_several_files_as_one():
    for name, values in (("a", [1, 2, 3]), ("b", [4, 5])):
        write_records(put(name, b""), ({"x": value} for value in values))

    def parse(record):
        return tf.cast(tf.io.parse_single_example(record, {"x": tf.io.FixedLenFeature([], tf.int64)})["x"], tf.float32)

    loss = lambda tower, x: x[0] + 0 * tf.get_variable("w", [])  # noqa: E731
    toy.train(3, loss, inputs=record_inputs(["a", "b"], parse, batch_size=1))
    assert [row["tower_losses"] for row in metrics("run")] == [[1, 2], [3, 4], [5, 1]]


STARTS = {
    "value": lambda w: w * 2,
    "initialized_value": lambda w: w.initialized_value() * 2,
    "function": lambda w: lambda: w.read_value() * 2,
}


@pytest.mark.parametrize("options", [{}, {"logical_devices": 2, "variable_update": "replicated"}])
@pytest.mark.parametrize("start", STARTS)
def test_a_variable_that_starts_from_another(start, options):
    def loss(tower, batch):
        w = tf.get_variable("w", [3], initializer=tf.random_normal_initializer())
        twice = tf.get_variable("twice", initializer=STARTS[start](w))
        local = tf.get_variable(
            "local", initializer=STARTS[start](twice), collections=[tf.GraphKeys.LOCAL_VARIABLES], trainable=False
        )
        last = tf.get_variable("last", initializer=STARTS[start](local))
        return 0 * tf.reduce_sum(w + twice) + tf.reduce_sum(tf.square(last - 8 * w))

    toy.train(1, loss, **options)
    stored = tensors("run")
    assert metrics("run")[0]["tower_losses"] == [0, 0]
    assert stored["w"].all() and (stored["last"] == 8 * stored["w"]).all()


def test_a_new_variable_starts_from_a_restored_one():
    def loss(tower, batch):
        w = tf.get_variable("w", initializer=1.0)
        return 0 * w + tf.get_variable("target", initializer=w.initialized_value(), trainable=False)

    toy.legacy_checkpoint("old/model.ckpt-1")
    toy.train(1, loss, init_checkpoint="old")
    assert metrics("run")[0]["loss"] == 1.5


def test_a_variable_that_starts_from_the_batch_is_refused():
    with pytest.raises(Failure, match="initial value of mean depends on the batch"):
        toy.train(1, lambda tower, batch: tf.get_variable("mean", initializer=tf.reduce_mean(batch[0])) * 1)
