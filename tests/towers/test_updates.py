"""Several updates, and the other things that old scripts did to gradients. Values are worked by hand."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from pytest import approx
from samples import assert_same_run, metrics, summaries, tensors

from legacy_towers import Ema, Failure, Update


def game(tower, batch):
    a = tf.get_variable("left/a", initializer=1.0)
    b = tf.get_variable("right/b", initializer=2.0)
    return {"left": a * b, "right": a * a * b, "sum": a + b}


def players(left=None, right=None, optimizer=toy.unit_sgd):
    return [
        Update(optimizer, loss="left", scopes=["left"], when=left),
        Update(optimizer, loss="right", scopes=["right"], when=right),
    ]


def test_updates_that_are_due_together_all_start_from_the_old_weights():
    toy.train(1, game, players(), more={"learning_rate": lambda step: 1.0})
    assert [tensors("run")[name] for name in ("left/a", "right/b", "global_step")] == [-1, 1, 1]
    (row,) = metrics("run")
    assert (row["loss"], row["tower_losses"], row["left"], row["right"], row["sum"]) == (2, [2, 2], 2, 2, 3)
    written = {value.tag: value.simple_value for _, value in summaries("run")}
    assert written == {"loss": 2, "left": 2, "right": 2, "sum": 3, "learning_rate": 1}


def test_when_chooses_the_steps_and_a_step_with_none_due_still_counts():
    toy.train(4, game, players(lambda step: step in (0, 3), lambda step: step == 1))
    # a = 1 - 2, then b = 2 - 1, then nothing, then a = -1 - 1.
    assert [tensors("run")[name] for name in ("left/a", "right/b", "global_step")] == [-2, 1, 4]


@pytest.mark.parametrize("devices", [0, 2])
def test_a_skipped_update_computes_no_gradient(devices):
    backward_passes = []

    @tf.custom_gradient
    def counted(x):
        return x, lambda gradient: tf.numpy_function(lambda g: backward_passes.append(g) or g, [gradient], tf.float32)

    def loss(tower, batch):
        losses = game(tower, batch)
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.get_variable("n", [], trainable=False).assign_add(1.0))
        return losses | {"left": counted(losses["left"] * 0.1)}

    toy.train(6, loss, players(lambda step: step == 4, optimizer=toy.sgd), logical_devices=devices)
    assert len(backward_passes) == 2


def test_each_optimizer_has_its_own_state_and_resumes():
    updates = players(lambda step: step % 3 < 2, lambda step: step % 3 == 2, toy.adam)
    for folder, steps in (("whole", 6), ("run", 4), ("run", 6)):
        toy.train(steps, game, updates, folder=folder)
    assert_same_run("whole", "run")
    assert (tensors("run")["beta1_power"], tensors("run")["beta1_power_1"]) == approx((0.9**5, 0.9**3))


def test_clipping_is_per_update():
    toy.train(1, game, players(), clip_norm=0.5)
    assert [tensors("run")[name] for name in ("left/a", "right/b")] == approx([0.5, 1.5])


def test_a_loss_that_is_not_finite_is_named_and_a_reported_one_is_null():
    toy.train(1, lambda tower, batch: game(tower, batch) | {"sum": tf.constant(np.nan)}, players())
    assert metrics("run")[0]["sum"] is None
    with pytest.raises(Failure, match="step 1, tower 0: the loss 'right' is inf"):
        toy.train(2, lambda tower, batch: game(tower, batch) | {"right": game(tower, batch)["right"] / 0}, players())


def clipped(gradients):
    return [(tf.clip_by_value(gradient, -10, 10), variable) for gradient, variable in gradients]


def doubled_biases(gradients):
    return [(gradient * (2 if variable.op.name == "b" else 1), variable) for gradient, variable in gradients]


# The towers' gradients for (w, b) are (-5, -3) and (-25, -7).
@pytest.mark.parametrize(
    ("arguments", "applied"),
    [
        ({"reduction": "sum"}, (-30, -10)),
        ({"per_tower": clipped}, (-7.5, -5)),
        ({"transform": clipped}, (-10, -5)),
        ({"transform": doubled_biases}, (-15, -10)),
        ({"scopes": ["b"]}, (0, -5)),
    ],
)
def test_changes_to_the_gradients(arguments, applied):
    toy.train(1, toy.line, Update(toy.unit_sgd, **arguments))
    assert (1 - tensors("run")["w"], -tensors("run")["b"]) == applied


def test_a_tower_clips_true_gradients_under_loss_scaling():
    toy.train(1, toy.line, Update(toy.unit_sgd, per_tower=clipped), precision="float16")
    assert tensors("run")["w"] == 8.5


def hand_written(_step):
    """Momentum over a counter, with its own variables, and with reads and writes that would race."""

    def apply(gradients):
        count = tf.Variable(1.0, name="count", trainable=False)
        updates = []
        for gradient, variable in gradients:
            velocity = tf.Variable(tf.zeros(variable.shape), name="velocity", trainable=False)
            new_velocity = 0.5 * velocity + gradient
            updates += [velocity.assign(new_velocity), variable.assign_sub(new_velocity / count)]
        return [*updates, count.assign_add(1.0)]

    return apply


def test_a_hand_written_update_resumes_and_is_held_back_from_a_bad_step():
    for steps in (2, 3):
        toy.train(steps, toy.slope, hand_written)
    assert tensors("run")["w"] == approx(-(1 + 1.5 / 2 + 1.75 / 3))

    def overflowing(tower, batch):
        return tf.cast(tf.cast(toy.slope(tower, batch), tf.float16) * 3, tf.float32)

    toy.train(1, overflowing, hand_written, folder="skipped", precision="float16")
    assert [tensors("skipped")[name] for name in ("w", "count", "velocity")] == [0, 1, 0]


def test_an_ema_with_a_constant_decay_over_other_variables():
    def loss(tower, batch):
        collections = [tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MOVING_AVERAGE_VARIABLES]
        mean = tf.get_variable("moving_mean", initializer=0.0, trainable=False, collections=collections)
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, mean.assign_add(4.0))
        return toy.slope(tower, batch)

    ema = Ema(0.75, warm_up=False, variables=lambda: tf.trainable_variables() + tf.moving_average_variables())
    toy.train(2, loss, toy.unit_sgd, more={"ema_decay": ema})
    assert tensors("run")["w/ExponentialMovingAverage"] == 0.75 * -0.25 + 0.25 * -2
    assert tensors("run")["moving_mean/ExponentialMovingAverage"] == 0.75 * 1 + 0.25 * 8


@pytest.mark.parametrize(
    ("loss", "update", "message"),
    [
        (game, Update(toy.sgd, loss="lfet"), "'lfet', but tower_loss returned left, right, sum"),
        (toy.line, Update(toy.sgd, loss="left"), "returned one unnamed loss"),
        (game, toy.sgd, "Say which to minimise"),
        (game, Update(toy.sgd, loss="left", scopes=["middle"]), "no variable starts with 'middle'"),
        (lambda *both: game(*both) | {"step": tf.ones([])}, players(), "cannot be named 'step'"),
        (lambda *both: game(*both) | {"sum": tf.ones([2])}, players(), "'sum' must be a scalar"),
        (toy.line, Update(toy.sgd, transform=lambda gradients: None), "`transform` must return a list"),
        (toy.line, lambda step: tf.compat.v2.keras.optimizers.SGD(), "must return a tf.compat.v1.train.Optimizer"),
        (toy.line, lambda step: "adam", "must return a tf.compat.v1.train.Optimizer"),
    ],
)
def test_a_mistake_gets_one_message_before_the_first_step(loss, update, message, home):
    with pytest.raises(Failure, match=message):
        toy.train(1, loss, update)
    assert not (home / "run/metrics.jsonl").exists()


def test_a_scope_that_also_selects_a_longer_one_says_so_once(capsys):
    def loss(tower, batch):
        return sum(tf.get_variable(f"{scope}/w", initializer=0.0) for scope in ("conv1", "conv10", "conv2"))

    toy.train(1, loss, toy.unit_sgd, trainable_scopes=("conv1",))
    assert [tensors("run")[f"{scope}/w"] for scope in ("conv1", "conv10", "conv2")] == [-1, -1, 0]
    assert capsys.readouterr().err.count("'conv1' also selects conv10/w; 'conv1/' would not") == 1
