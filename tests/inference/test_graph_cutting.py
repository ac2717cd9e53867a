"""What `lt.load` makes of small graphs that are built here: the modes that it sets, and the nets that it refuses."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import legacy_towers as lt

ROWS = np.random.RandomState(0).rand(5, 4).astype("f")
MATRIX = np.random.RandomState(1).randn(4, 3).astype("f")


@pytest.fixture
def graph_control_flow():
    """`tf.cond` makes Switch and Merge ops, as it did in TensorFlow 1."""
    was_on = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    yield
    if was_on:
        tf.enable_control_flow_v2()


def saved(net, shape=(None, 4), **flags):
    """Saves `net(x, w)` as a run folder, and opens it."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.identity(net(tf.placeholder(tf.float32, shape, "x"), tf.Variable(MATRIX, name="w")), "y")
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "run/model.ckpt")
    return lt.load("run", **{"input_tensor": "x", "output_tensors": "y"} | flags)


def dropout_by_hand(x, keep):
    return x * tf.floor(keep + tf.random_uniform(tf.shape(x)))


def switched(x, value):
    return tf.cond(value, lambda: tf.nn.dropout(x, rate=0.5), lambda: x)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: tf.nn.dropout(x, keep_prob=tf.placeholder(tf.float32)),
        lambda x: tf.nn.dropout(x, rate=tf.placeholder_with_default(0.5, [])),
        lambda x: tf.nn.dropout(x, keep_prob=tf.placeholder(tf.float32, [2])[1]),
        lambda x: dropout_by_hand(x, tf.placeholder(tf.float32, [])),
        lambda x: switched(x, ~tf.placeholder(tf.bool, [], "is_test")),
        lambda x: switched(x, tf.equal(tf.placeholder(tf.uint8, []), 1)),
        lambda x: switched(x, tf.Variable(True, False)),
    ],
)
def test_a_mode_is_set_by_what_it_controls(layer):
    assert saved(lambda x, w: layer(x) @ w).predict(ROWS)["y"] == pytest.approx(ROWS @ MATRIX, abs=1e-6)


def test_other_placeholders_need_a_feed():
    def net(x, w):
        doubled = tf.cond(tf.placeholder(tf.bool, [], "doubles"), lambda: 2 * x, lambda: x)
        return doubled @ w + tf.placeholder(tf.float32, [None, 3], "offset")

    with pytest.raises(ValueError, match="also need doubles, offset. Pass --feed=doubles=VALUE"):
        saved(net)
    found = saved(net, feed={"doubles": True, "offset": [1, 2, 3]}).predict(ROWS)["y"]
    assert found == pytest.approx(2 * ROWS @ MATRIX + [1, 2, 3], abs=1e-5)
    with pytest.raises(ValueError, match="doubles takes bool values, not 0.5"):
        saved(net, feed="doubles=0.5,offset=0")


def test_a_default_that_chooses_a_branch_is_not_trusted(capsys):
    def net(x, w):
        x *= tf.placeholder_with_default(3.0, [], "gain")
        return tf.cond(tf.placeholder_with_default(True, [], "training"), lambda: x, lambda: x / 2) @ w

    with pytest.raises(ValueError, match="also need training. Pass"):
        saved(net)
    assert saved(net, feed="training=false").predict(ROWS)["y"] == pytest.approx(1.5 * ROWS @ MATRIX, abs=1e-5)
    assert "left gain at its default of 3" in capsys.readouterr().err


def normalised(x, averaged, used):
    """Wired for training, under a constant condition. `averaged` is of the variance, and `used` is of that."""
    mean, variance = tf.nn.moments(x, [0])
    batch = [mean, averaged(variance)]
    stored = [tf.Variable(tf.fill([4], value), False) for value in (0.5, 4.0)]

    def updated():
        with tf.control_dependencies([old.assign_sub(0.1 * (old - new)) for old, new in zip(stored, batch)]):
            return tf.identity(mean), tf.identity(used(variance, batch[1]))

    centre, spread = tf.cond(tf.constant(True), updated, lambda: tuple(map(tf.identity, stored)))
    return (x - centre) / spread


def test_an_average_stands_in_only_for_what_it_averages(graph_control_flow):
    model = saved(lambda x, w: normalised(x, lambda v: tf.sqrt(v + 0.1), lambda _, deviation: deviation) @ w)
    assert model.predict(ROWS)["y"] == pytest.approx((ROWS - 0.5) / 4 @ MATRIX, abs=1e-6)
    with pytest.raises(lt.Failure, match="no plain moving averages"):
        saved(lambda x, w: normalised(x, lambda v: v + 0.1, lambda variance, _: variance + 0.1) @ w)


def test_a_switch_between_two_nets_is_not_taken_for_a_mode():
    def net(x, w):
        other = tf.Variable(-MATRIX)
        return tf.cond(tf.placeholder(tf.bool, [], "first"), lambda: tf.nn.dropout(x, rate=0.5) @ w, lambda: x @ other)

    with pytest.raises(ValueError, match="also need first"):
        saved(net)


@pytest.mark.parametrize(
    ("net", "shape"),
    [
        (lambda x, w: tf.reshape(x, [8, -1]) @ w, (None, 4)),
        (lambda x, w: tf.reshape(x, [1, -1]) @ w, (1, 4)),
        (lambda x, w: tf.squeeze((x @ w)[:, None]), (None, 4)),
        (lambda x, w: tf.transpose(x @ w), (3, 4)),
        (lambda x, w: tf.concat([x, tf.zeros([6, 2])], 1)[:, :4] @ w, (None, 4)),
        (lambda x, w: tf.concat([part @ w for part in tf.split(x, 2)], 0), (None, 4)),
        (lambda x, w: x[4:] @ w, (8, 4)),
        (lambda x, w: tf.reshape(x @ w, [-1]), (None, 4)),
        (lambda x, w: tf.reshape(tf.transpose(x @ w), [-1]), (6, 4)),
    ],
)
def test_any_batch_size_gives_a_row_for_each_input(net, shape):
    model = saved(net, shape)
    for count in (1, 5):
        assert model.predict(ROWS[:count])["y"] == pytest.approx(ROWS[:count] @ MATRIX, abs=1e-6)


@pytest.mark.parametrize(
    ("net", "reason"),
    [
        (lambda x, w: x / tf.reduce_max(x) @ w, "depend on the other inputs"),
        (lambda x, w: tf.nn.softmax(1000 * x / tf.reduce_max(x) @ w), "depend on the other inputs"),
        (lambda x, w: tf.reduce_sum(x @ w), "no row for each"),
        (lambda x, w: dropout_by_hand(x, 0.9) @ w, "would be random"),
        (lambda x, w: x @ w.assign_add(tf.ones_like(w)), "changes a variable"),
        (lambda x, w: tf.py_func(np.abs, [x @ w], tf.float32), "uses the op PyFunc"),
        (lambda x, w: x @ w * tf.strings.to_number(tf.read_file("scale")), "uses the op ReadFile"),
        (lambda x, w: x @ w + tf.reduce_sum(tf.zeros([1 << 20, 1 << 20])), "too large"),
        (lambda x, w: w + 1, "y does not follow from x"),
    ],
)
def test_a_net_that_would_give_wrong_answers_or_do_harm_is_refused(net, reason):
    with pytest.raises(lt.Failure, match=reason):
        saved(net)


def test_an_op_that_is_only_waited_for_is_not_run():
    def net(x, w):
        with tf.control_dependencies([tf.write_file("touched", "")]):
            return x @ w

    assert saved(net).predict(ROWS)["y"].shape == (5, 3) and not Path("touched").exists()


def test_the_input_may_be_an_output_and_must_be_real():
    model = saved(lambda x, w: x @ w, output_tensors="y,x")
    assert np.array_equal(model.predict(ROWS)["x"], ROWS)
    with pytest.raises(lt.Failure, match="not complex64"):
        model.predict(ROWS * 1j)


def test_a_wrong_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="has no tensor 'logits'. Did you mean tower_0/logits"):
        saved(lambda x, w: tf.matmul(x, w, name="tower_0/logits"), output_tensors="logits")


def test_a_saved_model_is_opened_by_its_signature():
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 4])
        y = x @ tf.Variable(MATRIX)
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, "served/17", {"rows": x}, {"logits": y})
    model = lt.load("served", model="graph")
    assert model.outputs == ["logits"]
    assert model.predict(ROWS)["logits"] == pytest.approx(ROWS @ MATRIX, abs=1e-6)
