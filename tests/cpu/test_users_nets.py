"""An unedited slim net gets our CPU kernels, under `legacy-towers run` and under TowerTrainer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from processes import ROOT, program, run
from samples import metrics

from legacy_towers.cpu.processor import has_onednn

pytestmark = pytest.mark.skipif(not has_onednn(), reason="our kernels need oneDNN")

NET = """
    import tensorflow as tf
    slim = tf.contrib.slim

    def loss(images):
        net = slim.repeat(images, 2, slim.conv2d, 256, 3, normalizer_fn=slim.batch_norm, scope="conv")
        return tf.reduce_mean(tf.square(slim.max_pool2d(net, 2) - 1))
"""

OLD_SCRIPT = """
    import json
    import numpy as np
    import tensorflow as tf
    import net

    tf.set_random_seed(1)
    with tf.Session() as session:
        images = tf.placeholder(tf.float32, [None, 8, 8, 3], name="images")
        loss = tf.identity(net.loss(images), name="loss")
        train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
        session.run(tf.global_variables_initializer())
        feeds = {images: np.random.RandomState(0).randn(16, 8, 8, 3)}
        trace = tf.RunMetadata()
        options = tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE)
        losses = [float(session.run([loss, train], feeds, options, trace)[0]) for _ in range(3)]
        tf.train.Saver().save(session, "./model")
    json.dump({"losses": losses, "ours": "cpu_kernel" in str(trace)}, open("result.json", "w"))
"""

PORT = """
    import sys
    import numpy as np
    import tensorflow.compat.v1 as tf
    import legacy_towers as lt

    sys.path.insert(0, ".")
    with lt.tf1_imports():
        import net

    def main(flags):
        images = np.random.RandomState(0).randn(16, 8, 8, 3).astype(np.float32)
        lt.TowerTrainer(
            lambda tower, batch: net.loss(tf.nest.flatten(batch)[0]),
            lambda step: tf.train.GradientDescentOptimizer(0.1),
            lt.array_inputs(images, batch_size=16),
            train_dir=flags.train_dir,
            options=flags,
        ).train(flags.max_steps)

    lt.run_script(main)
"""


def test_under_run():
    program(NET, "net.py")
    program(OLD_SCRIPT, "old.py")
    results = []
    graphs = []
    for flags in ([], ["--nocpu_kernels"], ["--nocpu_forms"]):
        run("run", *flags, "old.py")
        results.append(json.loads(Path("result.json").read_text()))
        saved = tf.MetaGraphDef.FromString(Path("model.meta").read_bytes())
        graphs.append([(node.name, node.op, list(node.input)) for node in saved.graph_def.node])

    assert [result["ours"] for result in results] == [True, False, False]
    np.testing.assert_allclose(results[0]["losses"], results[1]["losses"], rtol=1e-4)
    assert graphs[0] == graphs[1]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["--noxla", "--xla"])
def test_a_script_that_imported_tensorflow_with_onednn_off(compiler):
    """As TensorFlow starts on an older CPU. Only a user's own setting keeps oneDNN's products away."""
    program(NET, "net.py")
    port = program(PORT)
    launcher = "import os, runpy, tensorflow; os.environ['TF_ENABLE_ONEDNN_OPTS'] = '{}'; runpy.run_path('{}')"
    env = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0", "PYTHONPATH": str(ROOT / "tests")}
    for folder, setting in {"ours": "", "theirs": "0"}.items():
        flags = ["--max_steps=8", "--profile", compiler, f"--train_dir={folder}"]
        subprocess.run([sys.executable, "-c", launcher.format(setting, port), *flags], env=env, check=True)

    for kernel in ("_MklBatchMatMulV2", "_MklNativeFusedBatchNormGradV3", "_MklNativeMaxPoolGrad"):
        assert kernel in Path("ours/profile.json").read_text()
    assert "_Mkl" not in Path("theirs/profile.json").read_text()
    ours, theirs = ([row["loss"] for row in metrics(folder)] for folder in ("ours", "theirs"))
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


@pytest.mark.slow
def test_layers_that_are_handed_to_onednn_where_it_is_off():
    env = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    command = [sys.executable, Path(__file__).with_name("onednn_off.py")]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.stdout == "all agree\n", result.stderr


def test_under_the_trainer():
    program(NET, "net.py")
    port = program(PORT)
    run(port, "--max_steps=8", "--profile", "--train_dir=ours")
    run(port, "--max_steps=8", "--profile", "--train_dir=theirs", "--nocpu_kernels")

    assert "cpu_kernel" in Path("ours/profile.json").read_text()
    assert "cpu_kernel" not in Path("theirs/profile.json").read_text()
    ours, theirs = ([row["loss"] for row in metrics(folder)] for folder in ("ours", "theirs"))
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
