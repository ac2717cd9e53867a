"""Validation, the best checkpoint and early stopping. The weight is minus the steps done, so each value is known."""

import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from pinned import RECORDED
from processes import Process, program, refusal, run

import legacy_towers as lt
from legacy_towers.runs.events import Scalar, read_events

# By steps done, in twos: the best is after 6 steps, and 8 ties with it.
ERRORS = {2: 5.0, 4: 6.0, 6: 3.0, 8: 3.0, 10: 4.0, 12: 3.5, 14: 1.0, 16: 2.0}
FLAGS = {"validate_every": 2, "keep_best": True, "patience": 3}


def describe(errors=ERRORS):
    return lt.Inference(
        lambda x: {"steps": x * 0 - tf.get_variable("w", [])},
        input_spec=tf.TensorSpec([], tf.float32),
        validation=(toy.X, toy.Y),
        metrics=lambda outputs, _targets: {"error": errors[round(outputs["steps"][0])]},
        monitor="error",
        mode="min",
    )


def train(steps, inference=None, hooks=(), **options):
    more = {"inference": inference or describe(), "hooks": hooks}
    toy.train(steps, toy.slope, toy.unit_sgd, more=more, **FLAGS | options)


def rows(name, folder="run"):
    return [json.loads(line) for line in Path(folder, name).read_text().splitlines()]


def best(folder="run"):
    return sorted(path.stem for path in Path(folder, "best").glob("*.index"))


def steps_in(path):
    return lt.load(path, describe()).predict(np.float32([0]))["steps"].item()


def test_patience_ends_the_run_and_the_best_outlives_pruning(capsys):
    seen = []

    class Listener(lt.Hook):
        def after_validation(self, run, step, metrics):
            seen.append((step.number, metrics["error"]))

    train(100, hooks=[Listener()], checkpoint_every=1, max_checkpoints=1)
    expected = [(steps - 1, ERRORS[steps]) for steps in range(2, 13, 2)]
    assert seen == expected == [(row["step"], row["error"]) for row in rows("validation.jsonl")]
    assert [row["improved"] for row in rows("validation.jsonl")] == [True, False, True, False, False, False]
    scalars = [event for event in read_events(Path("run").glob("events.*")) if isinstance(event, Scalar)]
    assert [(event.step, event.value) for event in scalars if event.tag == "validation/error"] == expected
    assert (
        "validation after step 7: error 3.0000 on 4 examples; the best is 3.0000, after step 5"
        in capsys.readouterr().err
    )
    assert best() == ["model.ckpt-5"] and (steps_in("run/best"), steps_in("run")) == (6, 12)

    train(100)
    assert len(rows("metrics.jsonl")) == 12 and "nothing to train: error has not improved" in capsys.readouterr().err
    train(16, patience=4)
    assert best() == ["model.ckpt-13"]


def test_going_back_or_starting_again_sets_the_best_aside():
    train(8, checkpoint_every=1, max_checkpoints=0)
    train(4, restore_step=2)
    assert best() == ["model.ckpt-1"] and [row["step"] for row in rows("validation.jsonl")] == [1, 3]
    (aside,) = Path("run").glob("set-aside-*")
    assert best(aside) == ["model.ckpt-5"] and len(rows("validation.jsonl", aside)) == 4

    train(1, restore=False, keep_best=False)
    assert not Path("run/best").exists() and not Path("run/validation.jsonl").exists()
    assert len(list(Path("run").glob("set-aside-*/best"))) == 2


def test_other_held_out_data_starts_the_record_again_and_loses_nothing(capsys):
    train(8)
    train(10, replace(describe(), validation=(toy.X[:2], toy.Y[:2])))
    assert "the validation data or metric has changed" in capsys.readouterr().err
    assert best() == ["model.ckpt-9"] and best(next(Path("run").glob("set-aside-*"))) == ["model.ckpt-5"]


def learning_slowly():
    """Its one example's logit rises by 1 a step from -20, so that the loss falls while the accuracy stays 0."""
    return lt.Inference(
        lambda x: tf.stack([x * 0 + 20, x * 0 - tf.get_variable("w", [])], 1),
        input_spec=tf.TensorSpec([], tf.float32),
        validation=(toy.X[:1], np.int64([1])),
    )


def test_the_loss_keeps_a_run_going_whose_accuracy_stays_at_0(capsys):
    train(12, learning_slowly())
    assert best() == ["model.ckpt-1"] and "add --monitor=loss" in capsys.readouterr().err

    # No loss is below the best accuracy, 0, so comparing the two would stop the run again.
    train(16, learning_slowly(), monitor="loss")
    said = capsys.readouterr().err
    assert "metric has changed" in said and "the lowest loss" in said and "stopped early" not in said
    assert best() == ["model.ckpt-15"] and best(next(Path("run").glob("set-aside-*"))) == ["model.ckpt-1"]
    assert [row["loss"] for row in rows("validation.jsonl")] == pytest.approx(range(18, 3, -2), abs=0.02)


def test_the_flag_may_say_which_value_is_the_best():
    train(8, monitor="error:max")
    assert best() == ["model.ckpt-3"]
    train(8, monitor="error", restore=False)
    assert best() == ["model.ckpt-5"]


def test_the_record_that_an_earlier_release_saved_still_counts(capsys):
    shutil.copytree(RECORDED / "validated-run", "run")
    train(100)
    assert "has changed" not in capsys.readouterr().err
    assert best() == ["model.ckpt-5"] and [row["step"] for row in rows("validation.jsonl")] == [1, 3, 5, 7, 9, 11]


def test_a_users_own_files_of_our_names_are_left_alone():
    toy.train(1, folder="run/best")
    Path("run/validation.jsonl").write_text('{"text": "mine"}\n')
    toy.train(1)
    assert best() == ["model.ckpt-0"] and rows("validation.jsonl") == [{"text": "mine"}]


def test_a_copy_that_a_crash_cut_off_is_made_even_if_the_run_is_over():
    train(4)
    shutil.copytree("run/best", "earlier")
    train(6)
    shutil.rmtree("run/best")
    shutil.move("earlier", "run/best")
    train(6)
    assert best() == ["model.ckpt-5"]


def test_a_metric_that_is_not_finite_is_never_the_best():
    train(6, describe({2: float("nan"), 4: 1.0, 6: -float("inf")}))
    assert best() == ["model.ckpt-3"] and [row["error"] for row in rows("validation.jsonl")] == [None, 1.0, None]


def test_validation_leaves_the_curve_alone_even_if_its_net_writes_and_draws():
    def net(x):
        w = tf.get_variable("w", [])
        with tf.control_dependencies([w.assign_add(tf.random_uniform([]))]):
            return {"y": tf.identity(x)}

    inference = replace(describe(), net=net, metrics=lambda outputs, y: {"error": np.mean(outputs["y"] - y)})
    toy.train(6, toy.noisy_line, toy.adam, folder="plain")
    toy.train(6, toy.noisy_line, toy.adam, more={"inference": inference}, validate_every=1, keep_best=True)
    assert [row["loss"] for row in rows("metrics.jsonl")] == [row["loss"] for row in rows("metrics.jsonl", "plain")]


@pytest.mark.parametrize(
    "more, options, message",
    [
        ({}, {"validate_every": 2}, "--validate_every needs held-out data"),
        ({}, {"patience": 2}, "--patience needs held-out data"),
        ({"inference": replace(describe(), validation=None)}, FLAGS, "--keep_best needs held-out data"),
        ({"inference": describe()}, {"keep_best": True}, "--keep_best needs --validate_every"),
        ({"inference": replace(describe(), net=lambda x: x * tf.get_variable("v", []))}, FLAGS, "net has v, and"),
        ({"inference": replace(describe(), metrics=lambda *_: {"mse": 1})}, FLAGS, "mse, and not error"),
        ({"inference": describe()}, {"monitor": "loss"}, "--monitor needs --validate_every"),
        ({"inference": describe()}, FLAGS | {"monitor": "examples"}, "--monitor=examples:min or"),
        (
            {"inference": replace(describe(), metrics=lambda *_: {"mse": 1})},
            {"validate_every": 2, "monitor": "loss"},
            "Return a `loss` from",
        ),
    ],
)
def test_what_cannot_be_validated_is_refused_before_the_first_step(more, options, message):
    with pytest.raises(lt.Failure, match=message):
        toy.train(4, more=more, **options)
    assert not Path("run/metrics.jsonl").exists()


def test_a_checkpoint_refuses_other_class_names():
    def net(x):
        return tf.stack([x, x * tf.get_variable("w", [])], 1)

    inference = lt.Inference(net, input_spec=tf.TensorSpec([], tf.float32), classes=["cat", "dog"])
    toy.train(1, toy.slope, more={"inference": inference})
    assert lt.load("run", inference).predict([1.0])["label"].tolist() == ["cat"]
    with pytest.raises(lt.Failure, match="they differ in ant, dog"):
        lt.load("run", replace(inference, classes=["ant", "cat"]))


SCRIPT = f"""
    import time

    errors_seen = []

    def metrics(outputs, _targets):
        errors_seen.append({ERRORS}[round(outputs["steps"][0])])
        return {{"error": errors_seen[-1]}}

    # On several machines, the second validation takes longer than the workers' timeout.
    class Slow(lt.Examples):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            if "--peer_timeout=10" in sys.argv and len(errors_seen) == 1:
                time.sleep(1.5)
            return np.float32(0), np.float32(0)

    inference = lt.Inference(
        lambda x: {{"steps": x - tf.get_variable("w", [])}}, input_spec=tf.TensorSpec([]), validation=Slow(),
        metrics=metrics, monitor="error", mode="min", batch_size=1,
    )

    # Each sync of a file or folder is a moment at which to be killed.
    syncs_left = int(os.environ.get("SYNCS", -1))
    def fsync(descriptor):
        global syncs_left
        syncs_left -= 1
        if not syncs_left:
            os.kill(os.getpid(), signal.SIGKILL)
    os.fsync = fsync

    lt.run_script(lambda flags: lt.TowerTrainer(
        toy.slope, toy.unit_sgd, lt.array_inputs(toy.X, batch_size=1), train_dir=flags.train_dir, options=flags,
        inference=inference,
    ).train(flags.max_steps), train_dir="run", checkpoint_every=5, max_checkpoints=1, **{FLAGS})
"""


def assert_ended_as_an_unbroken_run(folder):
    assert [row["step"] for row in rows("metrics.jsonl", folder)] == list(range(12))
    assert [row["step"] for row in rows("validation.jsonl", folder)] == [1, 3, 5, 7, 9, 11]
    assert best(folder) == ["model.ckpt-5"] and steps_in(f"{folder}/best") == 6


@pytest.mark.parametrize("moments", [range(30, 90, 19), pytest.param(range(3, 130, 3), marks=pytest.mark.slow)])
def test_a_killed_run_stops_at_the_same_step_with_the_same_best(moments):
    script = program(SCRIPT)
    statuses = []
    for syncs in moments:
        command = script, f"--train_dir=run{syncs}"
        statuses.append(Process(*command, env={"SYNCS": str(syncs)}).wait(None).status)
        run(*command)
        assert_ended_as_an_unbroken_run(f"run{syncs}")
    assert statuses.count(-signal.SIGKILL) > len(moments) // 2


@pytest.mark.slow
def test_workers_wait_out_a_validation_longer_than_their_timeout_and_stop_together(job):
    script = program(SCRIPT)
    for _ in range(2):
        for worker in job.start_all(script, "--peer_timeout=10"):
            worker.wait()
        assert_ended_as_an_unbroken_run("run")


def test_a_script_that_drops_the_flags_refuses_them_and_its_own_flag_stays_its_own():
    body = """
        from dataclasses import dataclass

        @dataclass(frozen=True, kw_only=True)
        class Flags(lt.ScriptFlags):
            patience: float = 0.5

        def main(flags):
            options = flags if flags.seed else None
            inputs = lt.array_inputs(toy.X, batch_size=1)
            lt.TowerTrainer(toy.slope, toy.sgd, inputs, train_dir="run", options=options).train(1)
            print(flags.patience)

        lt.run_script(main, Flags)
    """
    script = program(body)
    assert "--validate_every needs held-out data" in refusal(script, "--validate_every=1", status=2)
    assert "Give run_script inference=" in refusal(script, "evaluate", status=2)
    assert run(script, "--patience=2.5", "--seed=1").out == "2.5\n"
