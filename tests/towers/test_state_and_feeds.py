"""Carried state, and model code that makes its own placeholders."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from samples import metrics, tensors

from legacy_towers import Failure


def running_sums(tower, batch):
    state = tower.state("sums", {"x": batch[0] * 10, "more": (tf.constant(0), True)})
    count, flag = state["more"]
    tower.set_state("sums", {"x": state["x"] + batch[0], "more": (count + 1, ~flag)})
    return state


def test_each_tower_carries_its_own_nested_state_across_a_resume():
    seen = toy.watch(2, running_sums) + toy.watch(3, running_sums)
    sums = [[tower["x"].tolist() for tower in towers] for towers in seen]
    assert sums == [[[10, 20], [30, 40]], [[11, 22], [33, 44]], [[12, 24], [36, 48]]]
    assert [towers[1]["more"] for towers in seen] == [(0, True), (1, False), (2, True)]


@pytest.mark.parametrize("changed", [{"towers": 1}, {"towers": 3}, {"batch": 1}])
def test_state_that_no_longer_fits_starts_again_with_a_note(changed, capsys):
    toy.watch(2, running_sums)
    (towers,) = toy.watch(3, running_sums, **changed)
    assert {tower["more"][0] for tower in towers} == {0}
    assert "the carried state starts again from `initial`" in capsys.readouterr().err


def test_a_state_may_grow():
    def memory(tower, batch):
        past = tower.state("memory", tf.placeholder_with_default(tf.zeros([0]), [None]))
        tower.set_state("memory", tf.concat([past, batch[0]], 0))
        return tf.size(past)

    assert toy.watch(2, memory) + toy.watch(3, memory) == [[0, 0], [2, 2], [4, 4]]


def test_placeholders_of_every_kind_are_fed():
    def fed(tower, batch):
        dense = tf.placeholder(tf.int32, [None])
        sparse = tf.sparse_placeholder(tf.float32)
        pair = (tf.placeholder(tf.float32, []), tf.placeholder(tf.bool))
        early = tf.cond(pair[1], lambda: tf.reduce_sum(dense), lambda: -1)
        tower.feed({dense: batch[0], sparse: tf.sparse.from_dense(batch[1]), pair: (0.5, True)})
        return early, tf.sparse.reduce_sum(sparse) * pair[0], dense

    np.testing.assert_equal(toy.watch(1, fed), [[(3, 3, [1, 2]), (7, 7, [3, 4])]])


def test_slim_layers_with_a_placeholder_for_is_training():
    def loss(tower, batch):
        is_training = tf.placeholder(tf.bool, [])
        tower.feed({is_training: True})
        return tf.reduce_mean(
            slim.dropout(slim.batch_norm(batch[0], 0.9, is_training=is_training), 0.5, None, is_training)
        )

    toy.train(1, loss, data=[np.full((4, 2, 2, 1), 5, "f4")])
    assert tensors("run")["BatchNorm/moving_mean"] == pytest.approx([0.5])


def test_a_models_own_initial_state_is_fed_with_the_carried_one():
    def loss(tower, batch):
        initial_state = tf.zeros([])
        final_state = initial_state + 1
        tower.feed({initial_state: tower.state("rnn", initial_state)})
        tower.set_state("rnn", final_state)
        return final_state + 0 * toy.slope(tower, batch)

    toy.train(3, loss)
    assert [row["loss"] for row in metrics("run")] == [1, 2, 3]


def unfed_in_an_update(tower, batch):
    mean = tf.get_variable("mean", [], trainable=False)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, mean.assign(tf.placeholder(tf.float32, [], "decay")))


def queued(tower, batch):
    tower.set_state("x", tower.state("x", 0.0) + tf.train.batch([tf.ones([])], 1)[0])


def queued_in_a_branch(tower, batch):
    queue = tf.FIFOQueue(1, tf.float32, shapes=[[]])
    tower.set_state("x", tower.state("x", 0.0) + tf.cond(tower.step >= 0, queue.dequeue, lambda: 0.0))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda tower, batch: tower.state("lstm", 0.0), "the state 'lstm' is never set"),
        (lambda tower, batch: tower.set_state("lstm", 0.0), "needs an earlier tower.state"),
        (lambda tower, batch: tower.set_state("h", [tower.state("h", 0.0)] * 2), "was given float32 .*, float32"),
        (lambda tower, batch: tower.feed({tf.placeholder(tf.float32, [3], "x"): batch[0]}), r"x has the shape \(3,\)"),
        (lambda tower, batch: tower.feed({"x": 1}), "must be a placeholder"),
        (unfed_in_an_update, "placeholder tower_0/decay, which is never fed"),
        (queued, r"reads from a queue \(tower_0/batch"),
        (queued_in_a_branch, r"reads from a queue \(.*Dequeue in tower_0/cond"),
    ],
)
def test_a_mistake_gets_one_message_before_the_first_step(mistake, message):
    with pytest.raises(Failure, match=message):
        toy.train(1, lambda tower, batch: (mistake(tower, batch), toy.line(tower, batch))[1])
