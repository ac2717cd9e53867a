"""`compare` says SAME only on evidence."""

import subprocess
import sys

import curve_families
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from processes import refusal, run
from samples import put

from legacy_towers import Failure, compare_curves
from legacy_towers.compare.plot import draw


def falling(length, seed=0, noise=0.1):
    trend = 0.02 + 2.3 * np.exp(-8 * np.arange(length) / length)
    return trend * np.random.RandomState(seed).lognormal(0, noise, length)


def save(name, losses, steps=None, loss_format=""):
    steps = range(len(losses)) if steps is None else steps
    rows = [f"{step},{float(loss):{loss_format}}\n" for step, loss in zip(steps, losses)]
    return put(name, "Step,Value\n" + "".join(rows))


@pytest.mark.parametrize("last_steps", [1, 3, 20, 200])
@pytest.mark.parametrize("factor", [6000, 30, -100, 1e-3])
def test_the_end_of_a_run_counts(last_steps, factor):
    a = falling(2000)
    b = falling(2000, seed=1)
    assert compare_curves(a, b)

    b[-last_steps:] *= factor
    for result in (compare_curves(a, b), compare_curves(b, a)):
        assert (result.same, result.method) == (False, "smoothed")
        assert result.first_difference > 1000


def test_one_spike_passes_and_a_long_excursion_does_not():
    a = falling(2000)
    b = falling(2000, seed=1)
    b[1000] *= 20
    assert compare_curves(a, b)
    b[1000:1100] *= 5000
    assert not compare_curves(a, b)


def test_a_small_final_loss_is_not_lost_beside_a_large_first_one():
    fall = 2.3 * np.exp(-np.arange(2000) / 40)
    noise = np.random.RandomState(0).lognormal(0, 0.1, (2, 2000))
    assert not compare_curves((fall + 1e-4) * noise[0], (fall + 1e-3) * noise[1])


@pytest.mark.parametrize("family", [curve_families.another_seed, *curve_families.FAULTS])
def test_families_with_known_truth(family):
    truth = "SAME" if family is curve_families.another_seed else "DIFFERENT"
    verdicts = [curve_families.verdict(family, seed, ".") for seed in range(16)]
    # docs/compare.md gives the rates at which the subtler faults pass.
    allowed_misses = {"late_collapse": 2, "doubled": 1, "five_times_slower": 1}.get(family.__name__, 0)
    assert verdicts.count(truth) >= 16 - allowed_misses, verdicts


@pytest.mark.parametrize("method", ["auto", "steps", "smoothed"])
def test_too_little_to_judge(method):
    losses = falling(39)
    mostly_nan = np.where(np.arange(39) < 5, losses, np.nan)
    pairs = [
        (save("a.csv", losses[:20]), save("b.csv", losses[19:], range(19, 39))),
        (save("c.csv", losses[:20]), save("d.csv", losses[11:], range(11, 39))),
        (save("e.csv", losses / 1000, loss_format=".2f"), losses / 2000),
        ([np.nan] * 20, [np.nan] * 20),
        ([np.inf] * 20, [np.inf] * 20),
        (mostly_nan, mostly_nan),
        ([2.3], [2.3]),
    ]
    for a, b in pairs:
        with pytest.raises(Failure, match="too little to judge"):
            compare_curves(a, b, method=method)
    assert "too little to judge" in refusal("compare", "a.csv", "b.csv", f"--method={method}")


def test_a_few_wild_points_are_too_little():
    with pytest.raises(Failure, match="too little to judge.*this noisy"):
        compare_curves([5, 0.2, 4, 0.3, 6], [0.4, 7, 0.1, 3, 0.5])


def test_what_was_not_compared_is_named():
    longer = np.append(falling(20), np.nan)
    result = compare_curves(falling(20), longer)
    assert result.notes == ["A ends at step 19, and B at step 20", "B's loss is first not finite at step 20"]


@pytest.mark.parametrize("loss_format", [".4g", ".3g", ".2f", ".3e", ".2E", "g"])
def test_each_value_is_allowed_its_own_rounding(loss_format):
    losses = falling(60) * 50
    losses[0] = 100  # %g prints this without decimals
    printed = save("a.csv", losses, loss_format=loss_format)
    assert compare_curves(printed, losses, tolerance=0)
    for step in (0, 59):
        changed = losses.copy()
        changed[step] *= 1.015
        assert compare_curves(printed, changed, tolerance=0).first_difference == step


def test_a_loss_that_crosses_zero_has_the_curves_scale():
    losses = np.linspace(1, -1, 21)
    assert compare_curves(losses, losses + 1e-7, method="steps")
    assert compare_curves(losses, losses + 1e-7, tolerance=1e-6)
    assert compare_curves(losses, np.where(losses == 0, 0.05, losses), method="steps").first_difference == 10


@pytest.mark.parametrize("equal_points", [1, 2, 3])
def test_rounded_first_losses_that_agree_by_chance_are_no_shared_start(equal_points):
    a = falling(300, noise=0.03)
    b = falling(300, seed=1, noise=0.03)
    b[:equal_points] = a[:equal_points]
    result = compare_curves(save("a.csv", a, loss_format=".2f"), save("b.csv", b, loss_format=".2f"))
    assert (result.same, result.method) == (True, "smoothed")


def test_rounded_losses_that_agree_for_long_are_a_shared_start():
    a = falling(300)
    b = np.where(np.arange(300) < 8, a, a * 1.05)
    result = compare_curves(save("a.csv", a, loss_format=".2f"), save("b.csv", b, loss_format=".2f"))
    assert (result.same, result.method, result.first_difference) == (False, "steps", 8)


def test_a_call_changes_nothing_in_the_process_and_text_needs_no_tensorflow():
    save("a.csv", falling(20))
    with tf.io.TFRecordWriter("events.out.tfevents.1") as writer:
        for step in range(3):
            summary = tf.Summary(value=[tf.Summary.Value(tag="loss", simple_value=3 - step)])
            writer.write(tf.Event(step=step, summary=summary).SerializeToString())

    program = """if True:
        import contextlib, gc, logging, os, runpy, sys, warnings
        import legacy_towers as lt

        sys.argv = ["legacy-towers", "compare", "a.csv", "a.csv"]
        with contextlib.suppress(SystemExit):
            runpy.run_module("legacy_towers", run_name="__main__")
        assert lt.compare_curves("a.csv", "a.csv")
        assert "tensorflow" not in sys.modules

        def settings():
            return dict(os.environ), gc.get_threshold(), warnings.filters[:], logging.getLogger("tensorflow").level

        import tensorflow.compat.v1
        before = settings()
        assert lt.compare_curves("events.out.tfevents.1", [3, 2, 1])
        assert settings() == before
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("SAME")


def test_the_plots_steps_are_whole_numbers():
    figure = draw(compare_curves([3, 2, 1], [3, 2, 1]), ("a", "b"))
    for axes in figure.axes:
        assert all(tick == round(tick) for tick in axes.get_xticks())


def test_urls_are_refused():
    save("a.csv", falling(20))
    assert "URL" in refusal("compare", "a.csv", "gs://bucket/run", status=2)
    assert "URL" in refusal("compare", "a.csv", "a.csv", "--plot=s3://bucket/a.png", status=2)
    with pytest.raises(ValueError, match="URL"):
        compare_curves("gs://bucket/run", [3, 2, 1])


def save_checkpoint(prefix, **tensors):
    with tf.Graph().as_default(), tf.Session() as session:
        variables = {name: tf.Variable(value) for name, value in tensors.items()}
        session.run(tf.global_variables_initializer())
        return tf.train.Saver(variables).save(session, f"./{prefix}", write_meta_graph=False)


def test_checkpoints_that_prove_nothing():
    only_step = save_checkpoint("step", global_step=3)
    assert "too little to judge" in refusal("compare", only_step, only_step)
    diverged = save_checkpoint("nan", w=[np.nan, 1.0])
    assert "both have NaN in w" in refusal("compare", diverged, diverged)


@pytest.mark.parametrize(
    ("a", "b", "flags", "status"),
    [
        ({"w": 1.0}, {"v": 1.0}, [], 1),
        ({"w": [1.0, 2.0]}, {"w": [1.0, np.nan]}, ["--tolerance=5"], 1),
        ({"w": np.float32(1)}, {"w": np.float32(1).view("i4")}, [], 1),
        ({"w": np.int64(2**60)}, {"w": np.int64(2**60 + 1)}, [], 1),
        ({"w": [1.0, -np.inf]}, {"w": [1.00001, -np.inf]}, ["--tolerance=1e-3"], 0),
    ],
)
def test_checkpoint_verdicts(a, b, flags, status):
    done = run("compare", save_checkpoint("a", **a), save_checkpoint("b", **b), *flags, status=status)
    assert done.out.startswith("DIFFERENT" if status else "SAME")


def test_an_older_checkpoint_does_not_answer_for_a_damaged_one():
    for folder, newest in (("a", 1.0), ("b", 2.0)):
        save_checkpoint(f"{folder}/model.ckpt-0", w=0.5)
        save_checkpoint(f"{folder}/model.ckpt-9", w=newest)
        put(f"{folder}/model.ckpt-9.data-00000-of-00001", b"x")
    assert "model.ckpt-9" in refusal("compare", "a", "b")
