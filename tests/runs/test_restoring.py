"""Starting from a checkpoint that another program or another net wrote."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from processes import refusal
from pytest import approx
from samples import assert_same_run, metrics, put, tensors
from toy import legacy_checkpoint

from legacy_towers import Failure
from legacy_towers.checkpoints.read import read_newest


@pytest.mark.parametrize(
    "ending", ["", "/checkpoint", "/net", "/net-7", "/net-7.index", "/net-7.meta", "/net-7.data-00000-of-00001"]
)
def test_every_way_to_name_a_checkpoint(ending):
    legacy_checkpoint("old/net-7")
    put("old/net-7.meta", "a graph")
    put("old/checkpoint", 'model_checkpoint_path: "C:\\\\runs\\\\net-7"\n')
    assert read_newest(Path(f"old{ending}")).tensors["w"] == 1.5


@pytest.mark.parametrize("name", ["old", "old/net.ckpt"])
def test_a_v1_file(name):
    Path("old").mkdir()
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable(1.5, name="w").initializer)
        tf.train.Saver(write_version=1).save(session, "old/net.ckpt", write_state=False)
    assert read_newest(Path(name)).tensors["w"] == 1.5


@pytest.mark.parametrize(
    ("number", "stored", "step"),
    [
        (7, np.float32(6), 6),
        (7, np.int32(6), 6),
        (7, np.int64(6), 6),
        (7, None, 8),
        (2**24 + 8, np.float32(2**24), 2**24 + 9),
    ],
)
def test_the_step_however_it_was_stored(number, stored, step):
    legacy_checkpoint(f"run/model.ckpt-{number}", **{} if stored is None else {"global_step": stored})
    toy.train(step + 2)
    assert [row["step"] for row in metrics("run")] == [step, step + 1]


def test_no_optimizer_slots(capsys):
    legacy_checkpoint("run/model.ckpt-7")
    toy.train(9, toy.line, toy.adam, more={"ema_decay": 0.5})
    assert "the optimizer starts afresh" in capsys.readouterr().err
    assert (tensors("run")["w"], tensors("run")["w/ExponentialMovingAverage"]) == approx((1.51, 1.505))


def classifier(classes, extra):
    def loss(tower, batch):
        return toy.line(tower, batch) + tf.reduce_sum(tf.get_variable("logits/w", [classes])) * tf.get_variable(
            extra, []
        )

    return loss


def test_five_classes_into_a_net_of_three():
    toy.train(2, classifier(5, "old"))
    with pytest.raises(Failure, match=r"logits/w \(\[5\] in the file, \[3\] in the net\).*lacks new.*does not use old"):
        toy.train(3, classifier(3, "new"))
    with pytest.raises(Failure, match="--checkpoint_exclude_scopes"):
        toy.train(1, classifier(3, "old"), folder="tuned", init_checkpoint="run")
    scopes = {"checkpoint_exclude_scopes": ("logits",), "trainable_scopes": ("logits", "b")}
    toy.train(1, classifier(3, "old"), folder="tuned", init_checkpoint="run", more={"ema_decay": 0.9}, **scopes)
    old, tuned = tensors("run"), tensors("tuned")
    assert tuned["w"] == tuned["w/ExponentialMovingAverage"] == old["w"] and tuned["b"] != old["b"]
    assert tuned["global_step"] == 1 and tuned["logits/w"].shape == (3,)


def test_a_misspelt_scope_is_refused():
    with pytest.raises(Failure, match="--trainable_scopes: no variable starts with 'logit5'"):
        toy.train(1, trainable_scopes=("logit5",))


def test_a_run_to_resume_comes_before_init_checkpoint():
    legacy_checkpoint("start")
    for folder, steps in (("run", 2), ("run", 4), ("unbroken", 4)):
        toy.train(steps, folder=folder, init_checkpoint="start")
    assert_same_run("run", "unbroken")


def test_ema_weights_of_a_checkpoint_with_none():
    toy.train(1)
    assert "holds no moving averages" in refusal("export", "face", "exported", "--checkpoint=run", "--ema")
