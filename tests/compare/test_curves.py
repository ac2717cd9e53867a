"""legacy-towers compare, and compare_curves."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pinned
import pytest
import tensorflow.compat.v1 as tf
import toy
from PIL import Image
from processes import refusal, run
from samples import metrics, put

from legacy_towers import Failure, compare_curves
from legacy_towers.compare.read import read_curve

LOGS = pinned.RECORDED / "logs"
DATA = np.random.RandomState(0).rand(2, 64).astype("f4")


def train(folder, steps=30, rate=0.01, **options):
    optimizer = lambda _step: tf.train.AdamOptimizer(rate)  # noqa: E731
    toy.train(steps, toy.noisy_line, optimizer, folder=folder, data=DATA, shuffle=True, **options)


def write_metrics(path, tower_losses):
    rows = (
        {"step": step, "loss": float(np.mean(row)), "tower_losses": list(row)} for step, row in enumerate(tower_losses)
    )
    return put(path, "".join(json.dumps(row) + "\n" for row in rows))


def test_a_resumed_twin_passes_and_a_changed_run_departs_at_its_step():
    train("a")
    train("twin", 12)
    shutil.copytree("twin", "$x$ changed")
    train("twin")
    train("$x$ changed", clip_norm=1e-9)
    assert run("compare", "a", "twin").out.startswith("SAME: every loss is identical")
    done = run("compare", "a", "$x$ changed", "--plot=plot.png", status=1)
    assert done.out.startswith("DIFFERENT from step 13") and "--clip_norm differs: None in A, 1e-09 in B" in done.out
    assert Image.open("plot.png").width > 500
    verdict = json.loads(run("compare", "a", "$x$ changed", "--json", status=1).out)
    assert (verdict["same"], verdict["method"], verdict["first_difference"]) == (False, "steps", 13)


def test_checkpoints():
    train("a", 2)
    assert run("compare", "a/model.ckpt-1", "a/model.ckpt-1.index").out.startswith("SAME")
    lines = run("compare", "a/model.ckpt-0", "a/model.ckpt-1", status=1).out.splitlines()
    errors = [float(line.split()[0]) for line in lines[2:]]
    assert lines[0].startswith("DIFFERENT: 8 of 8") and errors == sorted(errors, reverse=True)


@pytest.mark.parametrize(
    ("log", "curve", "points", "quantity"),
    [("captcha", "captcha-2x8", 6, "last tower"), ("crnn", "crnn-2x4", 4, "mean over towers")],
)
def test_a_legacy_log_is_held_against_the_loss_that_it_shows(log, curve, points, quantity):
    ours = write_metrics("metrics.jsonl", pinned.load(curve)["tower_losses"])
    noise = "W tensorflow/core/platform/cpu_feature_guard.cc:45] step 3 loss\nconv1/weights: /job:localhost/gpu:0\n"
    noisy = put("old.log", (LOGS / f"{log}.log").read_text().replace("\n", "\n" + noise).encode("utf-16"))
    result = compare_curves(noisy, ours, method="steps")
    assert (result.same, result.points, result.quantity) == (True, points, quantity)
    shifted = write_metrics("shifted.jsonl", np.array(pinned.load(curve)["tower_losses"]) * 1.03)
    assert not compare_curves(noisy, shifted, method="steps")


def test_the_other_recorded_samples():
    assert compare_curves(LOGS / "face.log", LOGS / "face.log").points == 2
    assert "is a CapsNet log, which has times and no losses" in refusal(
        "compare", LOGS / "capsnet.log", LOGS / "face.log"
    )
    shutil.unpack_archive(LOGS / "events.tar.xz", filter="data")
    result = compare_curves("capsnet-events", next(Path("capsnet-events").iterdir()))
    assert (result.same, result.quantity) == (True, "last tower")
    # The face sample has one summary, which is read but cannot carry a verdict.
    assert list(read_curve("face-events").series) == ["tower 0"]
    with pytest.raises(Failure, match="too little to judge"):
        compare_curves("face-events", "face-events")
    with pytest.raises(Failure, match="--tag.*learning_rate"):
        compare_curves("face-events", "face-events", tag="accuracy")


@pytest.mark.parametrize(("separator", "point"), [(",", "."), (";", ","), ("\t", ".")])
def test_events_and_tensorboards_csv(separator, point):
    train("a", 20, summary_every=2, checkpoint_every=5)
    train("a", 12, summary_every=2, restore_step=5)
    rows = [("Wall time", "Step", "Value")] + [(1.5, row["step"], f"{row['loss']:.6f}") for row in metrics("a")]
    put("run-tag-loss.csv", "".join(separator.join(map(str, row)).replace(".", point) + "\r\n" for row in rows))
    assert compare_curves("run-tag-loss.csv", "a").points == 12
    Path("a/metrics.jsonl").unlink()
    result = compare_curves("a", "run-tag-loss.csv")
    assert (result.same, result.method, result.points) == (True, "steps", 6)


def test_a_torn_last_line_is_forgiven_and_no_other():
    text = write_metrics("a.jsonl", [[3.0], [2.0], [1.0]]).read_text()
    assert compare_curves(put("b.jsonl", text + '{"step": 3, "lo'), [3, 2, 1])
    with pytest.raises(Failure, match="b.jsonl, line 2"):
        compare_curves(put("b.jsonl", text.replace("2.0", "x")), "a.jsonl")


def test_nan_is_a_difference():
    for method in ("steps", "smoothed"):
        assert not compare_curves([3, 2, 1, 1, 1], [3, 2, 1, 1, np.nan], method=method)


def test_a_million_steps():
    random, trend = np.random.RandomState(0), 0.1 + 5 / np.sqrt(np.arange(1, 10**6 + 1))
    a, b = (trend * random.lognormal(0, 0.3, len(trend)) for _ in range(2))
    assert compare_curves(a, b).same and compare_curves(a, 2 * b).same is False


@pytest.mark.slow
def test_smoothing_accepts_another_seed_and_rejects_a_rate_ten_times_off():
    random = np.random.RandomState(0)
    x = random.randn(2000, 20).astype("f4")
    labels = (np.tanh(x @ random.randn(20, 16)) @ random.randn(16, 10)).argmax(-1)

    def classifier(tower, batch):
        hidden = tower.dropout(tf.nn.relu(batch[0] @ tf.get_variable("a", [20, 64])), 0.9)
        return tf.losses.sparse_softmax_cross_entropy(batch[1], hidden @ tf.get_variable("b", [64, 10]))

    runs = {f"seed{seed}": (seed, 1e-3) for seed in range(5)} | {"slow": (5, 1e-4), "fast": (6, 1e-2)}
    for folder, (seed, rate) in runs.items():
        optimizer = lambda _step, rate=rate: tf.train.AdamOptimizer(rate)  # noqa: E731
        toy.train(400, classifier, optimizer, folder=folder, data=(x, labels), batch=16, seed=seed, shuffle=True)
    for a, b in itertools.combinations(runs, 2):
        result = compare_curves(a, b)
        assert (result.method, result.same) == ("smoothed", runs[a][1] == runs[b][1]), f"{a}, {b}: {result}"


def test_a_log_of_one_towers_loss_is_held_against_that_tower():
    losses = np.random.RandomState(0).uniform(1, 2, (12, 3))
    ours = write_metrics("metrics.jsonl", losses)

    def table(column, tower):
        Path("old.csv").write_text(f"step,{column}\n" + "".join(f"{n},{row[tower]}\n" for n, row in enumerate(losses)))
        return compare_curves("old.csv", ours, method="steps")

    assert table("last_tower_loss", 2) and table("tower_1_loss", 1) and table("Tower 0 loss", 0)
    assert not table("tower_1_loss", 2)
    unnamed = table("loss", 2)
    assert not unnamed and "name its column last_tower_loss" in str(unnamed)

    # The last line was cut short as it was written.
    lines = [f"step {step}, loss = {row[-1]:.2f}\n" for step, row in enumerate(losses)]
    Path("old.log").write_text("".join(lines)[:-3])
    result = compare_curves("old.log", ours, method="steps")
    assert (result.same, result.quantity, result.points) == (True, "last tower", 11)
