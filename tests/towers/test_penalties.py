"""Weight decay that old code adds only where `scope.reuse` is false."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from processes import program
from pytest import approx
from samples import metrics, tensors

import legacy_towers as lt

REGULARIZATION = tf.GraphKeys.REGULARIZATION_LOSSES


def weight(key, name="w", decay=5.0):
    with tf.variable_scope("net"), tf.variable_scope("layer") as scope:
        w = tf.get_variable(name, [2], initializer=tf.ones_initializer())
        if not scope.reuse:
            tf.add_to_collection(key, decay * tf.nn.l2_loss(w))
    return w


def total(key, scope=None):
    return tf.add_n([0.0, *tf.get_collection(key, scope)])


def tower_losses():
    return [row["tower_losses"] for row in metrics("run")]


@pytest.mark.parametrize(
    "options", [{}, {"logical_devices": 3}, {"logical_devices": 2, "variable_update": "replicated"}]
)
@pytest.mark.parametrize("key", [REGULARIZATION, "losses", "my_decay"])
def test_it_counts_once_in_every_tower(key, options, capsys):
    def loss(tower, batch):
        weight(key)
        assert len(tf.get_collection(key)) == len(tf.get_collection(key, tower.scope)) == 1
        return total(key)

    toy.train(2, loss, towers=3, **options)
    # TensorFlow 1.15's values, for three towers that each sum the whole collection.
    assert tower_losses() == [[5] * 3, approx([4.5125] * 3)]
    assert capsys.readouterr().err.count("only the first tower adds tower_0/net/layer/mul") == 1


def test_reuse_is_false_in_the_first_tower_alone_and_variables_are_still_shared():
    seen = []

    class Build(lt.Hook):
        def build(self, graph):
            seen.append(bool(tf.get_variable_scope().reuse))

    def loss(tower, batch):
        seen.append(bool(tf.get_variable_scope().reuse))
        assert tf.get_variable("v", []) is tf.get_variable("v", [])
        return toy.slope(tower, batch)

    def net(rows):
        seen.append(bool(tf.get_variable_scope().reuse))
        return {"y": rows * tf.get_variable("w", []) * tf.get_variable("v", []) * tf.get_variable("v", [])}

    toy.train(1, loss, more={"hooks": [Build()]})
    lt.load("run", lt.Inference(net, input_spec=tf.TensorSpec([]))).close()
    assert seen == [False, True, True, False]


@pytest.mark.parametrize("key", [REGULARIZATION, "my_decay"])
def test_a_term_that_every_tower_adds_is_not_doubled(key, capsys):
    def loss(tower, batch):
        before = total(key, tower.scope)
        w = tf.get_variable("v", [2], initializer=tf.ones_initializer())
        tf.add_to_collection(key, (1.0 + tower.index) * tf.nn.l2_loss(w))
        assert len(tf.get_collection(key, tower.scope)) == 1
        assert len(tf.get_collection(key)) == (1 if key == REGULARIZATION else tower.index + 1)
        return before + total(key, tower.scope)

    toy.train(1, loss, towers=3)
    assert tower_losses() == [[1, 2, 3]]
    assert "only the first tower" not in capsys.readouterr().err


def test_one_weight_with_a_guarded_term_and_an_unguarded_one():
    def loss(tower, batch):
        tf.add_to_collection("losses", 100.0 * tf.nn.l2_loss(weight("losses")))
        return total("losses")

    toy.train(1, loss)
    assert tower_losses() == [[105, 105]]


def test_a_sum_of_shared_terms_that_every_tower_adds_is_not_doubled():
    def loss(tower, batch):
        tf.get_variable("v", initializer=1.0, regularizer=lambda v: 2 * v)
        weight(REGULARIZATION)
        tf.add_to_collection("losses", total(REGULARIZATION, tower.scope) + total(REGULARIZATION))
        return total("losses")

    toy.train(1, loss, towers=3)
    assert tower_losses() == [[12, 12, 12]]


def test_a_loss_on_the_batch_is_not_taken_for_the_decay_of_the_same_weight():
    def loss(tower, batch):
        tf.add_to_collection("losses", batch[0][0] * tf.nn.l2_loss(weight("losses")))
        return total("losses")

    toy.train(1, loss)
    assert tower_losses() == [[6, 8]]


def test_a_decay_that_is_fed_or_follows_the_step():
    def loss(tower, batch):
        rate = tf.placeholder(tf.float32, [])
        tower.feed({rate: 2.0})
        weight("losses", "fed", rate)
        weight("losses", "stepped", tf.cast(tower.step + 10, tf.float32))
        tf.add_to_collection("losses", 100 * rate * tf.get_variable("unguarded", initializer=1.0))
        return total("losses")

    toy.train(1, loss)
    assert tower_losses() == [[212, 212]]


@pytest.mark.parametrize(
    "source", [lambda batch: batch[0][0], lambda batch: tf.random_uniform([], 1, 1.001)], ids=["batch", "random"]
)
def test_nothing_else_carries_over(source, capsys):
    def loss(tower, batch):
        w = weight("losses")
        if not tf.get_variable_scope().reuse:
            tf.add_to_collection("losses", 100 * source(batch) * w[0])
        return total("losses")

    toy.train(1, loss)
    assert tower_losses() == [approx([105, 5], abs=0.2)]
    assert "some terms to 'losses' that depend on more than weights" in capsys.readouterr().err


@pytest.mark.slow
def test_on_several_machines(job):
    script = program("""
    def loss(tower, batch):
        w = tf.get_variable("w", [2], initializer=tf.ones_initializer())
        if not tf.get_variable_scope().reuse:
            tf.add_to_collection("losses", 5 * tf.nn.l2_loss(w))
        return tf.add_n(tf.get_collection("losses"))

    toy.train(1, loss)
    """)
    job.run(script)
    assert tower_losses() == [[5] * 4]
    assert tensors("run")["w"] == approx(np.full(2, 0.95))


def by_layers(regularizer):
    pytest.importorskip("tf_keras")
    tf.layers.dense(tf.ones([1, 1]), 1, kernel_regularizer=regularizer)


@pytest.mark.parametrize(
    "make",
    [
        lambda regularizer: tf.get_variable("w", [], regularizer=regularizer),
        lambda regularizer: slim.fully_connected(tf.ones([1, 1]), 1, weights_regularizer=regularizer),
        by_layers,
    ],
    ids=["get_variable", "slim", "layers"],
)
def test_a_regularizer_is_known_by_its_name_scope(make):
    """It counts in every tower even if it reads the first tower's batch, as it did in an old script."""

    def loss(tower, batch):
        make(lambda w: batch[0][0] + 0 * tf.reduce_sum(w))
        return tf.losses.get_regularization_loss()

    toy.train(1, loss)
    assert tower_losses() == [[1, 1]]
