"""Checkpoints as other scripts stored them: partitioned, sharded, and under other names."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from processes import run
from samples import assert_same_run, metrics, put, saved, tensors

from legacy_towers import CheckpointPolicy, Failure, Inference, load
from legacy_towers.checkpoints.read import read_newest
from legacy_towers.checkpoints.write import write_bundle

TABLE = np.arange(12, dtype="f4").reshape(6, 2)


def table(parts):
    partitioner = tf.fixed_size_partitioner(parts) if parts else None
    return tf.get_variable("table", [6, 2], initializer=tf.ones_initializer(), partitioner=partitioner)


def lookup(parts):
    return lambda tower, batch: tf.reduce_sum(tf.squared_difference(table(parts), TABLE))


def old_run(prefix, number, build, runs=0, **saver_options):
    """Saves, with TensorFlow's own Saver, the variables that `build` makes, after running what it returns."""
    Path(prefix).parent.mkdir(exist_ok=True)
    with tf.Graph().as_default():
        train = build()
        with tf.Session(config=tf.ConfigProto(device_count={"CPU": 3})) as session:
            session.run(tf.global_variables_initializer())
            for _ in range(runs):
                session.run(train)
            tf.train.Saver(**saver_options).save(session, prefix, number)


def test_a_partitioned_variable_resumes_under_any_partitioning_and_restores_with_a_saver():
    options = {"more": {"ema_decay": 0.5}}
    toy.train(4, lookup(0), toy.adam, folder="whole", **options)
    for steps, parts in ((1, 2), (2, 2), (3, 0), (4, 3)):
        toy.train(steps, lookup(parts), toy.adam, **options)
    ours, whole = tensors("run"), tensors("whole")
    assert ours.keys() == whole.keys() and all(np.allclose(ours[name], whole[name]) for name in whole)
    with tf.Graph().as_default(), tf.Session() as session:
        variable = table(3)
        tf.train.Saver().restore(session, "run/model.ckpt-3")
        assert (session.run(variable.as_tensor()) == ours["table"]).all()
    assert b"table" in Path("run/model.ckpt-3.index").read_bytes().split(b"beta1_power")[0]  # slices come first


def test_a_partitioned_variable_warm_starts_and_another_shape_is_refused():
    old_run("old/net", 7, lambda: table(3))
    toy.train(1, lookup(2), init_checkpoint="old")
    assert metrics("run")[0]["loss"] == np.square(1 - TABLE).sum()
    write_bundle(Path("wide/net"), {"table": np.ones([6, 3], "f4")})
    with pytest.raises(Failure, match=r"shapes differ for table/part_0 \(\[6, 3\] in the file"):
        toy.train(1, lookup(2), folder="other", init_checkpoint="wide")


def test_parts_that_were_saved_as_tensors_of_their_own_resume():
    write_bundle(Path("run/model.ckpt-0"), {"table/part_0": TABLE[:3], "table/part_1": TABLE[3:]})
    toy.train(2, lookup(2))
    assert (tensors("run")["table"] == TABLE).all()


def on_three_devices():
    for device, name in enumerate(("w", "b", "global_step")):
        with tf.device(f"/cpu:{device}"):
            tf.get_variable(name, initializer=[2.0, 0.0, 501.0][device])


@pytest.mark.parametrize("version", [1, 2])
def test_a_sharded_checkpoint_is_one_checkpoint(version):
    old_run("run/model.ckpt", 500, on_three_devices, sharded=True, write_version=version)
    shards = sorted(Path("run").glob("*-of-00003"))
    for name in ("run", "run/model.ckpt", "run/model.ckpt-500", "run/checkpoint", shards[1]):
        checkpoint = read_newest(Path(name))
        assert (checkpoint.path, checkpoint.step, set(checkpoint.tensors)) == (
            Path("run/model.ckpt-500"),
            501,
            {"w", "b"},
        )
    toy.train(502)
    assert [(row["step"], row["loss"]) for row in metrics("run")] == [(501, 0)]
    shards[1].unlink()
    with pytest.raises(Failure, match=f"incomplete: {shards[1].name} is missing"):
        read_newest(Path("run"), 500)


def old_script(step_name, steps):
    def build():
        tf.get_variable("w", initializer=2.0)
        tf.get_variable("b", initializer=0.0)
        tf.Variable(steps, name=step_name)

    return build


@pytest.mark.parametrize(
    ("prefix", "number", "step_name", "later"),
    [
        ("net", 40, "train/global_step", "net-42"),
        ("my-model.ckpt", 41, "count", "my-model.ckpt-43"),
        ("epoch", 3, "iteration", "epoch-42"),
        ("best.ckpt", None, "Variable", "model.ckpt-42"),
    ],
)
def test_an_old_runs_prefix_and_step_variable_are_found_and_kept(prefix, number, step_name, later):
    old_run(f"run/{prefix}", number, old_script(step_name, 41))
    for steps in (42, 43):
        toy.train(steps)
    assert [(row["step"], row["loss"]) for row in metrics("run")] == [(41, 0), (42, 0)]
    step = tensors(f"run/{later}")[step_name]
    assert (step, step.dtype) == (43, np.int32) and "global_step" not in tensors("run")


def script_that_counts(*, in_train_op):
    def build():
        if in_train_op:
            tf.train.get_or_create_global_step()  # which stays at 0
        advance = tf.Variable(0, trainable=False, name="count").assign_add(1)
        train = toy.sgd(None).minimize(toy.line(None, (toy.X, toy.Y)))
        return tf.group(train, advance) if in_train_op else [train, advance]

    return build


@pytest.mark.parametrize(("in_train_op", "step"), [(True, 3), (False, 41)])
def test_a_counter_is_the_step_only_if_the_train_op_advances_it(in_train_op, step):
    old_run("run/model.ckpt", 40, script_that_counts(in_train_op=in_train_op), runs=3)
    assert f"at step {step}," in run("inspect", "run").out
    toy.train(step + 1)
    assert [row["step"] for row in metrics("run")] == [step]


def test_a_counter_of_the_ports_own_is_set_from_the_step():
    def update(_step):
        def apply(pairs):
            count = tf.get_variable("count", initializer=1.0, trainable=False)
            return [toy.sgd(None).apply_gradients(pairs), count.assign_add(2)]

        return apply

    old_run("run/model.ckpt", 40, old_script("global_step", 41))
    toy.train(42, toy.line, update)
    assert tensors("run")["count"] == 1 + 2 * 42


def test_averages_made_inside_a_scope_serve_for_inference():
    stored = {"net/w": np.float32([[1]]), "net/net/w/ExponentialMovingAverage": np.float32([[5]])}
    write_bundle(Path("old/model.ckpt-0"), stored)
    inference = Inference(
        lambda x: {"y": x @ tf.get_variable("net/w", [1, 1])}, input_spec=tf.TensorSpec([1]), ema=True
    )
    assert load("old", inference).predict(np.float32([[2]]))["y"].item() == 10


def test_weights_kept_in_the_run_folder_are_not_taken_for_a_run():
    old_run("run/pretrained", 40, old_script("global_step", 41))
    toy.train(1, init_checkpoint="run/pretrained-40")
    assert [(row["step"], row["loss"]) for row in metrics("run")] == [(0, 0)]


def test_a_policy_gives_checkpoints_an_old_scripts_names():
    policy = CheckpointPolicy(
        prefix="net",
        step_variable="iter",
        step_dtype=np.float32,
        tower_scope="gpu{}",
        renames={"w": "Model/weight"},
        checkpoint_every=2,
        counts_from=1,
    )

    def loss(tower, batch):
        assert tower.scope == f"gpu{tower.index}/"
        return toy.line(tower, batch)

    for folder, steps in (("whole", 5), ("run", 3), ("run", 5)):
        toy.train(steps, loss, toy.adam, folder=folder, more={"checkpoint_policy": policy})
    assert_same_run("run", "whole")
    stored = tensors("run/net-4")
    assert saved("whole") == [1, 3, 4] and (stored["iter"], stored["iter"].dtype) == (5, np.float32)
    assert {"Model/weight", "Model/weight/Adam", "b"} < stored.keys() and "w" not in stored


def test_unused_weights_are_never_dropped_in_silence(capsys):
    training_state = ["w/Momentum", "w/Nadam_1", "w/ExponentialMovingAverage", "tower_0/total_loss/avg"]
    write_bundle(Path("run/model.ckpt-0"), dict.fromkeys(["w", "b", "conv5/weights", *training_state], np.float32(1)))
    strict = {"checkpoint_policy": CheckpointPolicy(strict=True)}
    with pytest.raises(Failure, match="does not use conv5/weights. Give .* --allow_unused_tensors"):
        toy.train(2, more=strict)
    for options in ({"more": strict, "allow_unused_tensors": True}, {}):
        toy.train(2, restore_step=0, **options)
        said = capsys.readouterr().err
        assert "the net does not use conv5/weights. Check" in said and "does not keep the slots or averages" in said


def test_statistics_that_a_warm_start_lacks_are_named(capsys):
    write_bundle(Path("start"), {"w": np.float32(1)})
    loss = lambda *both: toy.slope(*both) + tf.get_variable("norm/moving_mean", [], trainable=False)  # noqa: E731
    toy.train(1, loss, init_checkpoint="start")
    assert "warning: start lacks norm/moving_mean" in capsys.readouterr().err


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_checkpoint_file_chooses_between_series(newline):
    for name, value in (("résumé-3", 1), ("other-9", 2)):
        write_bundle(Path("old", name), {"w": np.float32(value)})
    put("old/checkpoint", '\ufeffmodel_checkpoint_path: "/gone/r\\303\\251sum\\303\\251-3"' + newline)
    assert read_newest(Path("old")).tensors["w"] == 1
