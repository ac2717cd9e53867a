"""The guides' commands and programs, run as they are written."""

import re
from pathlib import Path

import pytest
from jobs import free_port
from manual import Page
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
