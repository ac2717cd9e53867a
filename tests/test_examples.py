"""The examples learn, survive a kill, run on two workers, and equal plain Session loops written without the trainer."""

import runpy
import signal

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from processes import ROOT, Process, run
from pytest import approx
from samples import assert_same_run, metrics, steps_logged, tensors

import legacy_towers as lt

STEPS = 8


def script(name):
    return ROOT / f"examples/{name}.py"


@pytest.mark.parametrize(
    ("name", "steps", "figure", "fall"),
    [
        pytest.param("cifar_style", 100, "loss", 0.5, marks=pytest.mark.slow),
        pytest.param("embedding", 300, "loss", 0.4, marks=pytest.mark.slow),
        pytest.param("gan", 800, "distance", 0.25, marks=pytest.mark.slow),
        pytest.param("language_model", 200, "loss", 0.1, marks=pytest.mark.slow),
        ("feed_style", 80, "loss", 0.3),
    ],
)
def test_an_example_is_short_learns_and_resumes_exactly_after_a_kill(name, steps, figure, fall):
    assert len(script(name).read_text().splitlines()) < 80
    command = [script(name), "--num_gpus=2", f"--max_steps={steps}", "--checkpoint_every=7"]
    done = run(*command, "--train_dir=whole")
    assert "step 0" in done.out and "warning" not in done.err
    curve = [row[figure] for row in metrics("whole")]
    assert np.mean(curve[-10:]) < fall * curve[0]

    killed = Process(*command, "--train_dir=killed", f"--max_steps={100 * steps}")
    assert killed.wait_until(lambda: steps_logged("killed") > 17), killed.err
    killed.signal(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    assert "resuming from" in run(*command, "--train_dir=killed").err
    assert_same_run("whole", "killed")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gan", "language_model", "feed_style"])
def test_two_workers_match_two_towers_across_a_resume(job, name):
    run(script(name), "--num_gpus=2", "--max_steps=9", "--train_dir=towers")
    for steps in (5, 9):
        job.run(script(name), f"--max_steps={steps}", "--train_dir=workers")
    assert_same_run("workers", "towers")


def traced(name, monkeypatch, **flags):
    """Runs an example on two towers. Returns its names, its starting weights, and its towers' outputs."""

    class Start(lt.Hook):
        def begin(self, run):
            weights.update(
                run.session.run({v.op.name: v for v in run.session.graph.get_collection("trainable_variables")})
            )

    weights = {}
    outputs = toy.Outputs()
    trainer = lt.TowerTrainer
    monkeypatch.setattr(
        lt, "TowerTrainer", lambda *a, **k: trainer(*a, **k | {"hooks": [Start(), outputs]}), raising=False
    )
    example = runpy.run_path(script(name))
    example["main"](lt.ScriptFlags(num_gpus=2, batch_size=4, max_steps=STEPS, train_dir="run", shuffle=False, **flags))
    return example, weights, outputs.steps


def check_plain_loop(start, build, feeds):
    """`build(weights)` returns the named losses and a function from the step's number to its train op.

    The loop has one tower on the joined batch, and is fed the random draws that the example made.
    """
    with tf.Graph().as_default(), tf.Session() as session:
        weights = {name: tf.Variable(value) for name, value in start.items()}
        losses, train_op_at = build(weights)
        session.run(tf.global_variables_initializer())
        for step, row in enumerate(metrics("run")):
            fed = feeds(step, session)
            assert session.run(losses, fed) == approx({name: row[name] for name in losses}, rel=1e-4)
            session.run(train_op_at(step), fed)
        for name, value in session.run(weights).items():
            assert np.abs(value - start[name]).max() > 1e-3
            np.testing.assert_allclose(tensors("run")[name], value, atol=2e-4)


def joined(towers, name):
    return np.concatenate([outputs[name] for outputs in towers])


def test_the_gan_equals_a_plain_loop(monkeypatch):
    example, start, outputs = traced("gan", monkeypatch)
    points = example["real_points"](2000)

    def build(weights):
        def net(x, first, second):
            hidden = tf.nn.relu(x @ weights[f"{first}/weights"] + weights[f"{first}/biases"])
            return hidden @ weights[f"{second}/weights"] + weights[f"{second}/biases"]

        real = tf.placeholder(tf.float32, [8, 2], "real")
        fake = net(tf.placeholder(tf.float32, [8, 4], "noise"), "generator/hidden", "generator/points")
        believed, fooled = (tf.sigmoid(net(x, "critic/hidden", "critic/logit")) for x in (real, fake))
        losses = {
            "critic": -tf.reduce_mean(tf.log(believed * (1 - fooled))),
            "generator": -tf.reduce_mean(tf.log(fooled)),
        }
        train = {}
        for name, loss in losses.items():
            own = [variable for key, variable in weights.items() if key.startswith(name)]
            train[name] = tf.train.AdamOptimizer(5e-3, 0.5).minimize(loss, var_list=own)
        return losses, lambda step: train["generator" if step in (3, 7) else "critic"]

    check_plain_loop(
        start, build, lambda n, _: {"real:0": points[8 * n : 8 * n + 8], "noise:0": joined(outputs[n], "noise")}
    )


def test_the_language_model_equals_a_plain_loop(monkeypatch):
    example, start, outputs = traced("language_model", monkeypatch, clip_norm=0.1)
    text = example["text"](8)
    carried = {"state": np.zeros([2, 8, 64])}

    def build(weights):
        words = tf.placeholder(tf.int64, [8, 4], "words")
        kept = tf.placeholder(tf.float32, [8, 3, 64], "kept")
        cell, hidden = tf.unstack(tf.placeholder(tf.float32, [2, 8, 64], "state"))
        losses = []
        for time in range(3):
            gates = tf.concat([tf.one_hot(words[:, time], 8), hidden], 1) @ weights["rnn/basic_lstm_cell/kernel"]
            i, j, f, o = tf.split(gates + weights["rnn/basic_lstm_cell/bias"], 4, 1)
            cell = cell * tf.sigmoid(f + 1) + tf.sigmoid(i) * tf.tanh(j)
            hidden = tf.tanh(cell) * tf.sigmoid(o)
            scores = tf.nn.log_softmax((hidden * kept[:, time] / 0.9) @ weights["softmax"])
            losses.append(-tf.gather(scores, words[:, time + 1], batch_dims=1))
        tf.stack([cell, hidden], name="final")
        loss = tf.reduce_mean(losses)
        gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, list(weights.values())), 0.1)
        train = tf.train.AdamOptimizer(0.02).apply_gradients(zip(gradients, weights.values()))
        return {"loss": loss}, lambda step: train

    def feeds(step, session):
        kept = joined(outputs[step], "hidden") != 0
        fed = {"words:0": text[:, 3 * step : 3 * step + 4], "kept:0": kept, "state:0": carried["state"]}
        carried["state"] = session.run("final:0", fed)
        return fed

    check_plain_loop(start, build, feeds)


def test_the_feed_style_net_equals_a_plain_loop(monkeypatch):
    example, start, outputs = traced("feed_style", monkeypatch)
    pictures, labels = zip(*example["pictures"](600))

    # Each image that a tower got is a crop of its own example, mirrored or not.
    draws = []
    for picture, image in zip(pictures, np.concatenate([joined(towers, "images") for towers in outputs])):
        crops = {
            (y, x, way): picture[y : y + 12, x : x + 12][:, ::way]
            for y in range(5)
            for x in range(5)
            for way in (1, -1)
        }
        draws += [draw for draw, crop in crops.items() if (crop == image).all()]
    assert len(draws) == 8 * STEPS and len(set(draws)) > 25

    def build(weights):
        maps = tf.nn.conv2d(tf.placeholder(tf.float32, [8, 12, 12, 1], "images"), weights["conv/weights"], 1, "SAME")
        features = tf.reduce_mean(tf.nn.relu(maps + weights["conv/biases"]), [1, 2])
        features *= tf.placeholder(tf.float32, [8, 16], "kept") / 0.9
        scores = tf.nn.log_softmax(features @ weights["logits/weights"] + weights["logits/biases"])
        loss = -tf.reduce_mean(tf.gather(scores, tf.placeholder(tf.int32, [8], "labels"), batch_dims=1))
        train = tf.train.AdamOptimizer(0.02).minimize(loss)
        return {"loss": loss}, lambda step: train

    def feeds(step, _session):
        kept = joined(outputs[step], "features") != 0
        return {
            "images:0": joined(outputs[step], "images"),
            "kept:0": kept,
            "labels:0": labels[8 * step : 8 * step + 8],
        }

    check_plain_loop(start, build, feeds)
