"""The guides' commands and programs, run as they are written."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from jobs import free_port
from launching import write
from manual import Page
from processes import ROOT
from samples import steps_logged

pytestmark = pytest.mark.slow

MY_MODEL = """
import numpy as np
import tensorflow as tf

def load_data():
    x = np.random.RandomState(0).randn(256, 4).astype("float32")
    return x, np.int64(x[:, 0] > 0)

def inference(images):
    return tf.contrib.slim.fully_connected(images, 2, activation_fn=None, scope="logits")

def loss(logits, labels):
    return tf.losses.sparse_softmax_cross_entropy(labels, logits)
"""

TOWERS = """
import tensorflow as tf
import net

losses = []
for gpu in range(2):
    with tf.device("/gpu:%d" % gpu):
        losses.append(net.loss([tf.ones([1, 1])] * 2))
tf.Session().run(losses)
"""


def test_the_port_in_the_readme(shell):
    Path("my_model.py").write_text(MY_MODEL)
    (port,) = [block for block in Page("README.md").blocks if block.language == "python"]
    Path("port.py").write_text(port.text)
    assert "finished with 5 steps done" in shell.run("python port.py --num_gpus=2 --max_steps=5")


def test_porting(shell):
    shell.follow(Page("docs/porting.md").section("A complete port"))
    assert steps_logged("run") == 200


def test_resuming(shell):
    page = Page("docs/runs.md")
    shell.follow(page.blocks[:1])
    assert steps_logged("run") == 40

    shell.run("python mine.py --train_dir=OLD_RUN --max_steps=10")
    shell.follow(page.section("Resume a TensorFlow 1 run"))
    assert steps_logged("OLD_RUN") == 10 and steps_logged("resumed") == 100


def test_comparing(shell):
    blocks = Page("docs/compare.md").blocks
    shell.follow(blocks, varying=[r"the worst error .*"], status=lambda block: int(" compare " in block.text))
    assert Path("curves.png").exists()


def test_from_images_to_exports(shell, photos):
    page = Page("docs/inference.md")
    own_net, load, capsnet = page.section("From a folder of images to an ONNX file")
    shell.follow([own_net])
    assert "['dog']" in shell.python(load)

    export, saved_model, onnx = page.section("Export")
    shell.follow([export])
    assert "[b'dog']" in shell.python(saved_model)
    assert "(1, 2)" in shell.python(onnx)

    shortened = re.sub(r"--max_steps=\d+", "--max_steps=2 --batch_size_per_gpu=4", capsnet.text).replace("=50", "=1")
    shell.follow([capsnet._replace(text=shortened)])
    assert Path("capsules.onnx").exists()


def test_two_workers_on_one_machine(shell):
    loop = Page("docs/machines.md").blocks[0].text
    printed = shell.run(loop.replace("2222", str(free_port())).replace("2223", str(free_port())))
    assert steps_logged("two-workers") == 20, printed


@pytest.fixture
def tutorial(home):
    """The tutorial's train.py, port.py and old_run."""
    shutil.copytree(ROOT / "examples/tutorial", home, dirs_exist_ok=True)


def test_the_two_commands_of_the_readme(shell, tutorial):
    (commands,) = [block for block in Page("README.md").blocks if "legacy-towers run" in block.text]
    assert "SAME: the script" in "".join(map(shell.run, commands.commands))


def test_inspecting(shell):
    write("repository/tools/plot.py", 'print "loss"')
    write("repository/nms.pyx", "")
    write("repository/demo.py", "import tensorflow as tf\nimport nms\nnms.run(tf.zeros(4))")
    write("repository/net.py", "import tensorflow as tf\n\ndef loss(parts):\n    return tf.concat(1, parts)")
    write("repository/train.py", TOWERS)
    shell.run("cd repository")
    shell.follow(Page("docs/inspect.md").blocks[:1])


def test_running_old_code(shell, home, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": "import train"}
    write("train.ipynb", json.dumps({"nbformat": 4, "nbformat_minor": 0, "metadata": {}, "cells": [cell]}))
    write("train.py", "import tensorflow as tf\nprint([tf.__version__, 7 / 2])")
    write("site-packages/old_library.py", "")
    for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        shell.run(f"export {name}={home}/jupyter")
    monkeypatch.setenv("PYTHONPATH", f"{home}/site-packages:{os.environ['PYTHONPATH']}")

    commands = [line for block in Page("docs/old-code.md").blocks if block.language == "sh" for line in block.commands]
    printed = "".join(
        shell.run(f"{command} # in bash" if "old_packages" in command else command) for command in commands
    )
    plain = "['1.15.5', 3.5]"
    assert re.findall(r"^\[.*\]$", printed, re.MULTILINE) == [plain, "['1.15.5', 3]", "['0.12.1', 3.5]", plain, plain]
    assert Path("jupyter/kernels/legacy-towers/kernel.json").exists()


def test_verifying(shell, tutorial):
    both, forgotten, *_ = Page("docs/verify.md").blocks
    shell.follow([both])

    shutil.rmtree("old_run")
    shutil.unpack_archive(ROOT / "tests/recorded/unedited/tf1.15.tar.xz", filter="data")
    Path("divided").rename("old_run")
    write("train.py", (ROOT / "tests/recorded/unedited/divided.py").read_text().replace("sys.argv[1]", '"old_run"'))
    shell.follow([forgotten], status=lambda block: 1)
