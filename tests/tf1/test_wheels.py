"""Fetching TensorFlow 1.15's sources, from small wheels in a folder that stands for the package index."""

import hashlib
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import refusal, run

from legacy_towers.commands import fetch as command
from legacy_towers.errors import Failure
from legacy_towers.tf1 import wheels

FILE = "relic-1.0-py3-none-any.whl"
KEPT = {
    "relic/__init__.py": "AGE = 7",
    "relic-1.0.dist-info/LICENSE": "Do as you like.",
    "relic-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: relic\nVersion: 1.0\n",
}
DROPPED = {
    "relic/ops.so": "compiled",
    "relic-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}


def write_wheel(files):
    with zipfile.ZipFile(Path("index", FILE), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return Path("index", FILE).read_bytes()


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def offline(home):
    """The environment of a machine with an empty cache, whose pip has only the folder `index`."""
    Path("index").mkdir()
    pip = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(home / "index")}
    return {**pip, wheels.FOLDER_VARIABLE: str(home / "cache")}


@pytest.fixture
def wheel(offline, monkeypatch):
    for name, value in offline.items():
        monkeypatch.setenv(name, value)
    data = write_wheel(KEPT | DROPPED)
    wheel = wheels.Wheel(FILE, len(data), hashlib.sha256(data).hexdigest())
    monkeypatch.setattr(wheels, "WHEELS", [wheel])
    return wheel


def test_workers_that_start_together_download_once_and_keep_only_python_and_the_licence(wheel, capsys, monkeypatch):
    Path("constraints.txt").write_text("relic==2.0")
    monkeypatch.setenv("PIP_CONSTRAINT", "constraints.txt")
    Path("cache/.unfinished-killed").mkdir(parents=True)

    def work(_):
        wheels.fetch()
        return files_in(wheel.folder)

    with ThreadPoolExecutor(4) as workers:
        assert list(workers.map(work, range(4))) == [KEPT] * 4
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert sorted(os.listdir("cache")) == [".lock", wheel.folder.name]


def test_local_wheels_need_no_pip(wheel, monkeypatch):
    monkeypatch.setattr("sys.executable", "absent")
    command.run(["--wheels=index"])
    assert files_in(wheel.folder) == KEPT


@pytest.mark.parametrize("local", [None, Path("index")])
def test_a_wheel_with_another_hash_is_refused(wheel, local):
    write_wheel(KEPT | DROPPED | {"relic/__init__.py": "AGE = 8"})
    with pytest.raises(Failure, match=f"not the official wheel.*{wheel.sha256}"):
        wheels.fetch(local)
    assert os.listdir("cache") == [".lock"]


def test_a_folder_that_lacks_a_wheel_is_named(wheel):
    with pytest.raises(Failure, match=f"elsewhere/{FILE} is missing"):
        command.run(["--wheels=elsewhere"])


def test_a_cache_that_cannot_be_written_says_how_to_choose_another(wheel):
    Path("cache").touch()
    with pytest.raises(Failure, match=f"could not write .*cache.*{wheels.FOLDER_VARIABLE}"):
        wheels.fetch()


def test_core_tensorflow_and_slim_need_no_sources(offline):
    Path("old.py").write_text("""
import tensorflow as tf
import tensorflow.contrib.slim as slim
from tensorflow.contrib import framework, layers
from tensorflow.contrib.layers import *
from tensorflow.contrib.layers.python.layers import initializers
from tensorflow.contrib.slim.python.slim.nets import vgg
from tensorflow.examples.tutorials.mnist import input_data
from tensorflow.python.ops import control_flow_ops, math_ops

with framework.arg_scope([layers.conv2d], normalizer_fn=slim.batch_norm, weights_regularizer=l2_regularizer(0.1)):
    net = slim.flatten(tf.nn.relu(slim.conv2d(tf.ones([2, 4, 4, 1]), 2, 3)))
loss = tf.contrib.losses.mean_squared_error(net, net + 1)
step = slim.learning.create_train_op(loss, tf.train.AdamOptimizer(), framework.get_or_create_global_step())
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(round(session.run(step)))
""")
    assert run("run", "old.py", env=offline).out == "1\n"
    assert not Path("cache").exists()


def test_without_an_index_a_name_that_needs_the_sources_gets_one_message(offline):
    Path("old.py").write_text("""
import tensorflow as tf
try:
    from tensorflow.contrib.rnn import LSTMCell
except:
    pass
if hasattr(tf.contrib, "crf"):
    print("found")
""")
    ended = run("run", "old.py", env=offline, status=1)
    announcement, message = ended.err.splitlines()
    assert announcement.startswith("Fetching TensorFlow 1.15's Python sources")
    assert "could not download tensorflow==1.15.5" in message and "legacy-towers fetch --wheels=FOLDER" in message
    assert "could not download" in refusal("fetch", env=offline)


def test_inspect_never_downloads_and_says_what_it_could_not_check(offline):
    Path("code").mkdir()
    Path("code/old.py").write_text("import tensorflow as tf\ntf.contrib.slim.conv2d, tf.contrib.crf.crf_decod, tf.mull")
    said = run("inspect", "code", env=offline, status=1).out
    assert "have not been fetched: tf.contrib.crf.crf_decod\n" in said and "legacy-towers fetch" in said
    assert "tf.mull is not available" in said and "conv2d" not in said
    assert not Path("cache").exists()

    said = run("inspect", "code", status=1).out
    assert "tf.contrib.crf.crf_decod is not available. The nearest name is crf_decode." in said
