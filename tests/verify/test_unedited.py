"""`run --verify` on the programs of recorded/unedited, against the runs that they left on TensorFlow 1.15."""

import json
import re
import shutil
from pathlib import Path

import pytest
from launching import write
from processes import ROOT, run

RECORDED = ROOT / "tests/recorded/unedited"
PROGRAMS = sorted(path.stem for path in RECORDED.glob("*.py"))
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def recorded_runs(home):
    shutil.unpack_archive(RECORDED / "tf1.15.tar.xz", home, filter="data")


def script(name, old="", new=""):
    """Writes the program as train.py, with one change."""
    text = (RECORDED / f"{name}.py").read_text()
    assert old in text
    return write("train.py", text.replace(old, new, 1))


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*")}


def verify(name, *words):
    """The report. The old run is always the script's own run folder too, and must be left as it was."""
    before = contents(name)
    process = run("run", f"--verify={name}", "--json", *(words or ["train.py"]), name, status=None)
    report = json.loads(process.out)
    assert process.status == (0 if report["verdict"] == "SAME" else 1)
    assert "trained\n" not in process.err
    assert contents(name) == before
    return report


def mode(name):
    return ["--python2"] if name == "divided" else []


@pytest.mark.parametrize("name", [name if name == "convnet" else pytest.param(name, marks=slow) for name in PROGRAMS])
def test_an_unchanged_program_is_the_same(name):
    report = verify(name, *mode(name), script(name))
    assert report["verdict"] == "SAME", report


# The program, what is replaced and by what, the cause, and some text of the line that the report must name.
CHANGES = {
    "python2_forgotten": ("divided", "", "", "net", "WIDTH / 2"),
    "towers_summed": ("divided", "(a + b) / 2", "a + b", "gradient scale", "apply_gradients"),
    "initial_accumulator": ("language", "rate, 0.1)", "rate, 0.2)", "optimizer", "Adagrad"),
    "forget_bias": ("language", "forget_bias=1.0", "forget_bias=0.0", "net", "dynamic_rnn"),
    "clipping": ("language", "5.0)", "10.0)", "gradient scale", "clip_by_global_norm|Adagrad"),
    "keep_rate": ("language", "prob=0.8", "prob=0.7", "net", "dynamic_rnn"),
    "rate_decay": ("convnet", "40000, 0.5", "40000, 0.6", "schedule", "exponential_decay"),
    "batch_norm_decay": ("convnet", "decay=0.9", "decay=0.99", "statistics", "batch_norm"),
    "average_decay": ("convnet", "0.999", "0.9999", "EMA", "MovingAverage"),
    "weight_decay": ("convnet", "4e-5", "5e-5", "loss", "l2_regularizer|get_regularization_loss"),
    "nesterov": ("convnet", "rate, 0.9)", "rate, 0.9, use_nesterov=True)", "optimizer", "Momentum"),
    "pooling": ("convnet", "max_pool2d", "avg_pool2d", "net", "pool2d"),
    "step_not_counted": ("convnet", "minimize(loss, step)", "minimize(loss)", "schedule", "Momentum"),
    "fed_schedule": ("adversarial", "[5000]", "[6000]", "optimizer", "RMSProp"),
    "term_that_starts_at_0": ("adversarial", "tf.square", "tf.abs", "net", "warm_up \\*"),
    "second_optimizer": ("adversarial", "(0.02)", "(0.02, 0.5)", "optimizer", "Adam"),
    "keras_rate_decay": ("fitted", "1e-4", "2e-4", "optimizer", "compile|fit"),
    "keras_momentum": ("fitted", "Normalization()", "Normalization(momentum=0.9)", "statistics", "Sequential"),
    "rate_in_a_trainable_variable": ("standalone", "0.01", "0.02", "optimizer", "Adam"),
    "estimator_activation": ("estimated", "dropout=", "activation_fn=tf.nn.elu, dropout=", "net", "DNNClassifier"),
}


@pytest.mark.parametrize(
    "change", [key if key == "python2_forgotten" else pytest.param(key, marks=slow) for key in CHANGES]
)
def test_a_change_is_caught_at_its_line(change):
    name, old, new, cause, line = CHANGES[change]
    path = script(name, old, new)
    report = verify(name, *(mode(name) if old else []), path)

    assert report["verdict"] == "DIFFERENT", report
    first = report["differences"][0]
    assert first["cause"] == cause, report
    number = re.search(r"See train\.py, line (\d+)\.", first["detail"])
    assert number and re.search(line, path.read_text().splitlines()[int(number[1]) - 1]), report


@slow
def test_a_module_is_checked_and_its_other_writes_are_its_own():
    write("project/__init__.py", "")
    write("project/train.py", "open('notes.txt', 'w').close()\n" + (RECORDED / "divided.py").read_text())
    report = run("run", "--python2", "--verify=divided/model.ckpt-5", "-m", "project.train", "divided").out
    assert report.startswith("SAME: the script against the graph of divided/model.ckpt-5\n")
    assert not re.search(r"\bport\b", report)
    assert Path("notes.txt").exists()


@slow
def test_a_shell_script_is_stopped_and_what_it_did_to_the_old_run_is_undone():
    script("divided")
    write("divided/log.txt", "the old log")
    write("divided/samples/1.txt", "an old sample")
    commands = 'rm -rf "$1"; mkdir "$1"; date > "$1/started"; python2 train.py "$1" > "$1/log.txt"; touch finished'
    before = contents("divided")
    process = run("run", "--verify=divided", write("train.sh", commands), "divided")
    assert process.out.startswith("SAME")
    assert contents("divided") == before
    assert not Path("finished").exists()

    aside = Path(re.search(r"has been moved to (.*)", process.err)[1])
    assert sorted(path.name for path in aside.iterdir()) == ["log.txt", "started"]
    shutil.rmtree(aside)


NEVER_TRAINS = """
import os, shutil, sys
import tensorflow as tf

folder = sys.argv[1]
def at(name):
    return os.path.join(folder, name)

with open(at("log.txt"), "a") as log:
    log.write("more")
assert open(at("log.txt")).read() == "the old log\\nmore"
os.rename(at("log.txt"), at("moved.txt"))
tf.gfile.Remove(at("model.ckpt-5.index"))
assert not os.path.exists(at("model.ckpt-5.index"))

weight = tf.Variable(1.0)
tf.train.GradientDescentOptimizer(0.1).minimize(weight * weight)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for place in (folder, "elsewhere"):
        tf.summary.FileWriter(place, session.graph).close()
        tf.train.Saver().restore(session, tf.train.Saver().save(session, place + "/model.ckpt", 5))
"""


def test_a_script_that_never_trains_is_undecided_and_changes_nothing():
    write("convnet/log.txt", "the old log")
    ending = "shutil.rmtree(folder)\ntf.summary.FileWriter('runs/1/summaries')\nos.makedirs('runs/1/samples')"
    report = verify("convnet", write("train.py", NEVER_TRAINS + ending))
    assert report["verdict"] == "UNDECIDED"
    assert report["reasons"] == ["The script ended before any training step, so there was no step to check."]
    assert not Path("elsewhere").exists()
    assert list(Path("runs/1").iterdir()) == [Path("runs/1/samples")]


@slow
def test_an_old_run_in_the_working_folder_keeps_its_files():
    write("convnet/log.txt", "the old log")
    write("convnet/train.py", NEVER_TRAINS)
    before = contents("convnet")
    assert "ended before any training step" in run("run", "--verify=.", "train.py", ".", cwd="convnet", status=1).out
    assert {path: kept for path, kept in contents("convnet").items() if path.name != "moved.txt"} == before


@slow
def test_a_script_that_fails_or_has_no_old_graph_is_undecided():
    write("train.py", "open('started', 'w').close()\nraise SystemExit(3)")
    Path("divided/model.ckpt-5.meta").unlink()
    assert "There is no divided/model.ckpt-5.meta" in verify("divided")["reasons"][0]
    assert not Path("started").exists()
    assert "failed with exit status 3" in verify("convnet")["reasons"][0]


@slow
def test_what_the_first_call_does_not_show_is_asked_about():
    report = verify("convnet", script("convnet", ", tf.get_collection(tf.GraphKeys.UPDATE_OPS)]", "]"))
    assert report["verdict"] == "UNDECIDED"
    assert "does not update BatchNorm/moving_mean" in report["reasons"][0]

    report = verify("language", script("language", "assign(0.5)", "assign(0.25)"))
    assert report["verdict"] == "UNDECIDED"
    assert "--verify_feed=rate=0.25" in report["reasons"][0]


@slow
@pytest.mark.parametrize(("name", "old", "new"), [("divided", "255.0", "256.0"), ("estimated", "2.0", "4.0")])
def test_other_numbers_behind_a_queue_or_an_iterator_are_asked_about(name, old, new):
    words = [*mode(name), script(name, old, new)]
    report = verify(name, *words)
    assert report["verdict"] == "UNDECIDED"
    assert f"the old one with {float(old):g}, where the script's has {float(new):g}." in report["reasons"][0]

    if name == "divided":
        answers = [re.search(r"--verify_feed=(.*)\.$", reason)[1] for reason in report["reasons"]]
        assert verify(name, f"--verify_feed={','.join(answers)}", *words)["verdict"] == "SAME"
