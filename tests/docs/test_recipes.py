"""Each recipe of docs/recipes.md, run as it is written."""

import json
import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from jupyter_client.manager import run_kernel
from launching import write
from manual import Page
from processes import program, run
from samples import metrics, steps_logged, tensors

pytestmark = pytest.mark.slow

RECIPES = Page("docs/recipes.md")

SLIM_CHECKPOINT = """
import tensorflow as tf
from tensorflow.contrib.slim.nets import resnet_v1
with tf.Session() as session, tf.contrib.slim.arg_scope(resnet_v1.resnet_arg_scope()):
    resnet_v1.resnet_v1_50(tf.zeros([1, 224, 224, 3]), 1000, is_training=False)
    session.run(tf.global_variables_initializer())
    tf.train.Saver(write_version=1).save(session, "resnet_v1_50.ckpt", write_meta_graph=False, write_state=False)
"""

# Runs before a script, and makes the system calls fail that a bucket's file system lacks.
MOUNT = """
import errno, fcntl, os, stat
from pathlib import Path

def lacking(*arguments, **options):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

def of_files_only(call, code):
    def checked(file, *arguments, **options):
        if stat.S_ISDIR(os.stat(file).st_mode):
            raise OSError(code, os.strerror(code))
        return call(file, *arguments, **options)
    return checked

def outside_the_bucket(call):
    return lambda source, link, *more: (lacking if "bucket" in Path(link).parts else call)(source, link, *more)

fcntl.flock = lacking
os.link, os.symlink = map(outside_the_bucket, [os.link, os.symlink])
os.fsync = of_files_only(os.fsync, errno.EINVAL)
os.rename = os.replace = of_files_only(os.replace, errno.EOPNOTSUPP)
"""


def change(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_fine_tuning_trains_only_a_new_last_layer(shell, photos):
    run("run", write("pretrain.py", SLIM_CHECKPOINT))
    script, command = RECIPES.section("Fine-tune from a slim checkpoint")
    Path("fine_tune.py").write_text(script.text)
    shell.follow([command._replace(text=re.sub(r"(max_steps|batch_size)=\d+", r"\1=2", command.text))])

    old, new = tensors("resnet_v1_50.ckpt"), tensors("tuned/model.ckpt-1")
    changed = {name for name in old if not np.array_equal(old[name], new[name])}
    assert changed == {"resnet_v1_50/logits/weights", "resnet_v1_50/logits/biases"}
    assert new["resnet_v1_50/logits/biases"].shape == (2,) and new["resnet_v1_50/logits/biases"].all()


def test_the_regression_test_passes_until_the_code_changes(shell):
    record, test, command = RECIPES.section("Test your loss curve with pytest")
    Path("test_curve.py").write_text(test.text)
    shell.follow([record, command])

    change("mine.py", "AdamOptimizer(1e-2)", "AdamOptimizer(1.1e-2)")
    assert "DIFFERENT" in shell.run(command.text, status=1)


def test_a_hook_lowers_the_rate_and_a_resumed_run_keeps_it(shell):
    (code,) = RECIPES.section("Change the learning rate from Python")
    change("mine.py", "def main", f"{code.text}\n\ndef main")
    change("mine.py", "hooks=[", "learning_rate=rate, hooks=[HalveTheRate(), ")
    for steps in (15, 25):
        run("mine.py", "--train_dir=run", f"--max_steps={steps}")
    assert [row["learning_rate"] for row in metrics("run")] == pytest.approx([1e-2] * 10 + [5e-3] * 10 + [2.5e-3] * 5)


def test_mlflow_gets_one_curve_from_a_resumed_run(shell):
    offline = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": f"sqlite:///{shell.folder}/mlflow.db"}
    (hook,) = RECIPES.section("Log to MLflow")
    change("mine.py", "def main", f"{hook.text}\n\ndef main")
    change("mine.py", "lt.PrintProgress(flags.batch_size)", "LogToMlflow()")
    for steps in (15, 30):
        run("mine.py", "--train_dir=run", f"--max_steps={steps}", env=offline)

    reader = """
        import json, mlflow
        client = mlflow.MlflowClient()
        (logged,) = client.search_runs(["0"])
        history = client.get_metric_history(logged.info.run_id, "loss")
        print(json.dumps([logged.info.status, [[point.step, point.value] for point in history]]))
    """
    status, curve = json.loads(run(program(reader), env=offline).out)
    ours = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()[::10]]
    assert status == "FINISHED"
    np.testing.assert_allclose(curve, [[line["step"], line["loss"]] for line in ours], rtol=1e-6)


@pytest.mark.skipif(version("keras").startswith("2."), reason="TensorFlow 2.15 brings Keras 2")
def test_keras_3_trains_a_layer_on_an_export(shell, photos):
    shell.run("python examples/image_folder.py --train_dir=run --max_steps=2")
    export, keras = RECIPES.section("Use an export from Keras 3")
    shell.follow([export])
    Path("on_top.py").write_text(keras.text)
    assert shell.run("python on_top.py 2> /dev/null").strip() == "(2, 1)"


def test_a_port_trains_and_goes_on_in_a_jupyter_kernel(shell, home, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(home / "ipython"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(home / "jupyter"))
    with run_kernel() as kernel:
        for cell in RECIPES.section("Work in a notebook"):
            reply = kernel.execute_interactive(cell.text)["content"]
            assert reply["status"] == "ok", reply
    assert steps_logged("notebook-run") == 100


def test_a_run_resumes_on_a_mount_without_locks_links_or_folder_renames(shell):
    change("mine.py", "def main", f"{MOUNT}\ndef main")
    first, second = RECIPES.section("Keep the run folder on a mounted bucket")[0].commands
    assert "has no locks" in shell.run(first)
    assert "resuming from" in shell.run(second)
    assert steps_logged("bucket/run") == 200


def test_a_mount_that_cannot_rename_is_refused_before_the_first_step(shell):
    change("mine.py", "def main", f"{MOUNT}\nos.rename = os.replace = lacking\ndef main")
    printed = shell.run("python mine.py --train_dir=bucket/run", status=1)
    assert "error: could not write bucket/run/" in printed and "loss =" not in printed
