"""Every tower reads the state from before the step, and every worker holds the same state after it."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from processes import program, run
from pytest import approx
from samples import assert_same_run, metrics, tensors

from legacy_towers import Failure, Hook, Update
from legacy_towers.towers.dependencies import _is_variables_own_read

UPDATE_OPS = tf.GraphKeys.UPDATE_OPS
FIVES = [np.full((4, 2, 2, 1), 5, "f4")]


def doubling(tower, batch, *, forced=False):
    """Each tower's update is x -> 2x + its number, counted from 1, so the result tells which ran and in what order."""
    x = tf.get_variable("x", initializer=0.0, trainable=False)
    update = x.assign(2 * x + tower.index + 1)
    loss = 0 * toy.slope(tower, batch) + x
    if not forced:
        tf.add_to_collection(UPDATE_OPS, update)
        return loss
    with tf.control_dependencies([update]):
        return tf.identity(loss)


@pytest.mark.parametrize("devices", [0, 3])
@pytest.mark.parametrize(("mode", "after"), [("first", [1, 3]), ("last", [3, 9]), ("all", [11, 99]), ("none", [0, 0])])
def test_whose_updates_run_and_in_what_order(mode, after, devices, capsys):
    toy.train(2, doubling, towers=3, update_ops=mode, logical_devices=devices)
    assert [row["tower_losses"] for row in metrics("run")] == [[0] * 3, [after[0]] * 3]
    assert tensors("run")["x"] == after[1]
    assert capsys.readouterr().err.count(f"only the {mode} tower's UPDATE_OPS run") == (mode in ("first", "last"))


@pytest.mark.parametrize("devices", [0, 3])
def test_updates_that_the_loss_waits_for_all_run_after_every_tower_has_read(devices, capsys):
    toy.train(2, lambda tower, batch: doubling(tower, batch, forced=True), towers=3, logical_devices=devices)
    assert [row["tower_losses"] for row in metrics("run")] == [[0] * 3, [11] * 3] and tensors("run")["x"] == 99
    assert "warning" not in capsys.readouterr().err


def test_a_loss_that_needs_its_own_update_keeps_it_and_is_warned_of(capsys):
    def loss(tower, batch):
        return 0 * toy.slope(tower, batch) + tf.get_variable("x", initializer=0.0, trainable=False).assign_add(1.0)

    toy.train(2, loss, towers=3, logical_devices=3)
    assert [row["tower_losses"] for row in metrics("run")] == [[1, 2, 3], [4, 5, 6]]
    assert "each tower changes x on the way to its loss" in capsys.readouterr().err


def taking_turns():
    """Of every three steps, "a" trains in the first, "b" in the second, and neither in the third."""
    return [
        Update(toy.unit_sgd, loss="a", when=lambda step: step % 3 == 0),
        Update(toy.unit_sgd, loss="b", when=lambda step: step % 3 == 1),
    ]


@pytest.mark.parametrize("devices", [0, 2])
def test_a_write_that_a_loss_waits_for_is_made_only_in_the_steps_that_train_on_it(devices, capsys):
    def losses(tower, batch):
        x = tf.get_variable("x", initializer=0.0, trainable=False)
        shared = tf.get_variable("shared", initializer=0.0, trainable=False)
        slope = toy.slope(tower, batch)
        counted = shared.assign_add(1.0)
        with tf.control_dependencies([x.assign(10 * x + 1 + tower.index), counted]):
            a = tf.identity(slope)
        with tf.control_dependencies([x.assign(10 * x + 3 + tower.index), counted]):
            b = tf.identity(slope)
        return {"a": a, "b": b, "a_again": 2 * a, "x": x + 0, "shared": shared + 0}

    toy.train(4, losses, taking_turns(), logical_devices=devices)
    assert [row["x"] for row in metrics("run")] == [0, 12, 1234, 1234]
    assert [row["shared"] for row in metrics("run")] == [0, 2, 4, 4]
    assert tensors("run")["x"] == 123412
    assert "warning" not in capsys.readouterr().err


def test_a_write_that_cannot_be_left_out_with_its_update_is_warned_of(capsys):
    def losses(tower, batch):
        count = tf.get_variable("count", initializer=0.0, trainable=False)
        slope = toy.slope(tower, batch)
        return {"a": slope + count.assign_add(1.0), "b": slope}

    toy.train(3, losses, taking_turns(), towers=1)
    assert tensors("run")["count"] == 3
    assert "count will change at every step" in capsys.readouterr().err


def test_an_update_reads_the_weights_from_before_the_step():
    def loss(tower, batch):
        result = toy.slope(tower, batch)
        copy = tf.get_variable("copy", initializer=9.0, trainable=False)
        slow = 0 * tf.reduce_sum(tf.linalg.inv(tf.eye(400) + batch[0][0]))
        with tf.control_dependencies([slow]):
            tf.add_to_collection(UPDATE_OPS, copy.assign(tf.get_variable("w").read_value()))
        return result

    toy.train(3, loss, toy.unit_sgd)
    assert (tensors("run")["w"], tensors("run")["copy"]) == (-3, -2)


@pytest.mark.parametrize(
    ("arguments", "options", "mean"),
    [
        ({}, {"update_ops": "all"}, 0.95),
        ({"updates_collections": None}, {}, 0.95),
        ({"updates_collections": None}, {"logical_devices": 2}, 0.95),
        ({}, {}, 0.5),
        ({}, {"update_ops": "none"}, 0),
        ({"updates_collections": None}, {"update_ops": "none"}, 0.95),
    ],
)
def test_batch_norm_on_two_towers(arguments, options, mean, capsys):
    toy.train(
        1, lambda tower, batch: tf.reduce_mean(slim.batch_norm(batch[0], 0.9, **arguments)), data=FIVES, **options
    )
    assert tensors("run")["BatchNorm/moving_mean"] == approx([mean])
    said = capsys.readouterr().err
    assert "warning" not in said and "UPDATE_OPS" not in said


def test_one_batch_norm_used_twice_in_a_tower_makes_both_updates_in_order():
    def loss(tower, batch):
        return sum(tf.reduce_mean(slim.batch_norm(batch[0] * scale, 0.5, scope="norm")) for scale in (1, 2))

    toy.train(1, loss, data=FIVES)
    assert tensors("run")["norm/moving_mean"] == approx([(2.5 + 10) / 2])


def hand_written_norm(x, training):
    with tf.variable_scope("norm"):
        mean, variance = tf.nn.moments(x, [0, 1, 2])
        averages = tf.train.ExponentialMovingAverage(0.9)
        with tf.control_dependencies([averages.apply([mean, variance])] if training else []):
            if not training:
                averages.apply([mean, variance])
            return x - (tf.identity(mean) if training else averages.average(mean)) + tf.get_variable("beta", [])


def test_batch_norm_written_with_ema_apply_trains_resumes_and_validates():
    class Validate(Hook):
        def build(self, graph):
            with tf.name_scope("validation"):
                self.shift = hand_written_norm(tf.zeros([1, 1, 1, 1]), training=False) - tf.get_variable("norm/beta")

        def after_step(self, run, step):
            shifts.append(run.session.run(self.shift).item())

    def loss(tower, batch):
        return tf.reduce_mean(hand_written_norm(batch[0] * (tower.index + 1), training=True))

    shifts = []
    for steps in (1, 2):
        toy.train(steps, loss, data=FIVES, more={"hooks": [Validate()]})
    assert shifts == approx([-0.5, -0.95])
    means = [value.item() for name, value in sorted(tensors("run").items()) if "moments/Squeeze/" in name]
    assert means == approx([0.95, 1.9])


def shifts_seen_by_a_hook(hooks_scopes):
    """Trains two layers that differ only in their name scopes, on inputs of 5 and of 50."""

    def layer(scope, x, training):
        with tf.name_scope(scope):
            return hand_written_norm(x, training) - tf.get_variable("norm/beta")

    class Validate(Hook):
        def build(self, graph):
            with tf.name_scope("validation"):
                self.shifts = [layer(scope, tf.zeros([1, 1, 1, 1]), False) for scope in hooks_scopes]

        def end(self, run):
            shifts.extend(np.ravel(run.session.run(self.shifts)))

    def loss(tower, batch):
        return tf.reduce_mean(layer("a", batch[0], True) + layer("b", 10 * batch[0], True))

    shifts = []
    toy.train(1, loss, data=FIVES, more={"hooks": [Validate()]})
    return shifts


def test_a_hooks_net_gets_each_layers_own_average():
    assert shifts_seen_by_a_hook(["a", "b"]) == approx([-0.5, -5])


def test_a_hooks_average_that_could_be_either_layers_is_refused():
    with pytest.raises(Failure, match="could be any of norm/tower_0/a/.*, norm/tower_0/b/"):
        shifts_seen_by_a_hook(["c"])


def test_a_hooks_average_that_is_none_of_the_towers_is_named(capsys):
    class Validate(Hook):
        def build(self, graph):
            with tf.variable_scope("other"):
                hand_written_norm(tf.zeros([1, 1, 1, 1]), training=False)

    loss = lambda tower, batch: tf.reduce_mean(hand_written_norm(batch[0], training=True))  # noqa: E731
    toy.train(1, loss, data=FIVES, more={"hooks": [Validate()]})
    assert "matches none of the first tower's" in capsys.readouterr().err


def test_reading_a_variable_runs_no_step():
    """The step must know a variable's own read op, which TensorFlow marks only by its name."""

    class Read(Hook):
        def build(self, graph):
            self.w = tf.get_variable("w")

        def end(self, run):
            op = run.session.graph.as_graph_element(self.w).op
            assert _is_variables_own_read(op) and not op.control_inputs

    toy.train(1, more={"hooks": [Read()]})


CENTRE_LOSS = """
    def loss(tower, batch):
        x, labels = batch
        features = slim.batch_norm(x @ tf.get_variable("weights", [6, 4]), decay=0.9)
        centres = tf.get_variable("centres", [3, 4], initializer=tf.zeros_initializer(), trainable=False)
        own = tf.gather(centres, labels)
        update = tf.scatter_sub(centres, labels, 0.1 * (own - features))
        if "forced" not in sys.argv[0]:
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        with tf.control_dependencies([update] if "forced" in sys.argv[0] else []):
            return tf.reduce_mean(tf.square(features - own))

    def main(flags):
        random = np.random.RandomState(0)
        inputs = lt.array_inputs(random.randn(40, 6).astype("f4"), random.randint(3, size=40), batch_size=4)
        settings = {"num_towers": flags.num_gpus, "train_dir": flags.train_dir, "options": flags}
        lt.TowerTrainer(loss, toy.adam, inputs, **settings).train(8)

    import tf_slim as slim
    lt.run_script(main)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mode"), [("plain", "first"), ("plain", "last"), ("plain", "all"), ("forced", "first")]
)
def test_a_centre_loss_repeats_on_one_device_on_two_and_on_two_workers(job, name, mode):
    command = [program(CENTRE_LOSS, f"{name}.py"), f"--update_ops={mode}"]
    job.run(*command, "--train_dir=workers")
    assert np.abs(tensors("workers")["centres"]).min() > 0
    for launch in range(5 if mode == "first" else 1):
        for devices in (0, 2):
            run(*command, "--num_gpus=2", f"--logical_devices={devices}", f"--train_dir={launch}-{devices}")
            assert_same_run(f"{launch}-{devices}", "workers")


def test_a_streaming_metric_goes_on_in_a_resumed_run(capsys):
    def mean_so_far(tower, batch):
        return tf.metrics.mean(batch[0] * tf.cast(tower.step, tf.float32))[1]

    assert toy.watch(2, mean_so_far) + toy.watch(4, mean_so_far) == toy.watch(4, mean_so_far, folder="whole")
    toy.watch(5, mean_so_far, towers=1)
    assert "the local variables start again" in capsys.readouterr().err
