"""One image never reaches oneDNN's reference convolution. oneDNN's log names the code that it runs."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

from legacy_towers.cpu.batch_of_one import fast_batch_of_one

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN's AVX2 kernels are for x86")

WITHOUT_AVX512 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1", "TF_ENABLE_ONEDNN_OPTS": "1"}
REFERENCE = ",convolution,ref:any,forward"

# Saves a model's inference graph as an export does, then serves it with nothing of ours in the way.
SERVE = """
import sys
from pathlib import Path
import numpy as np
import tensorflow.compat.v1 as tf
from legacy_towers.recipes import recipe_of
from legacy_towers.inference import saved_model
from legacy_towers.inference.model import InferenceModel

kind = recipe_of(sys.argv[1])
described = InferenceModel(kind(kind.spec.settings_type(**eval(sys.argv[2]))).inference())
described.session.run([variable.initializer for variable in described.net.variables.values()])
described.predict(np.zeros((40, 90), np.uint8))
saved_model.write(described, Path("export"))

model = tf.saved_model.load_v2("export")
image = tf.io.encode_png(np.random.RandomState(0).randint(256, size=(40, 90, 3), dtype=np.uint8))
one = model.signatures["serving_default"](tf.stack([image]))
two = model.signatures["serving_default"](tf.stack([image, image]))
np.testing.assert_allclose(one["confidence"], two["confidence"][:1], rtol=1e-3)
"""


def onednn_log(*arguments, cwd=None):
    """From a new process, because oneDNN reads its settings once."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | WITHOUT_AVX512, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("behaviour", ["v2", pytest.param("v1", marks=pytest.mark.slow)])
def test_every_kind_of_convolution_avoids_the_reference_and_keeps_its_results(behaviour):
    runs = onednn_log(Path(__file__).with_name("one_image.py"), behaviour).split("== ")[1:]
    slow_runs = {run.splitlines()[0] for run in runs if REFERENCE in run}
    assert ",convolution," in runs[0]

    # If this fails, TensorFlow no longer needs our help. 2.15 did not need it yet.
    if not tf.__version__.startswith("2.15."):
        assert {"plain plain", "transposed plain"} <= slow_runs

    # With channels first, oneDNN runs its reference at every batch size.
    assert {run for run in slow_runs if run.endswith(" treated")} <= {"channels_first treated"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("crnn", {"with_spatial_transform": True}),
        ("captcha", {}),
        ("capsnet", {"variant": "paper"}),
        ("face", {"num_classes": 3}),
    ],
)
def test_an_export_avoids_the_reference_and_answers_one_image_as_it_does_two(model, flags, tmp_path):
    log = onednn_log("-c", SERVE, model, flags, cwd=tmp_path)
    assert ",convolution," in log
    assert REFERENCE not in log


OLD_SCRIPT = """
import numpy as np
import tensorflow as tf

random = np.random.RandomState(0)
images, weights = random.randn(3, 8, 6, 64), random.randn(3, 3, 64, 64).astype("f")
x = tf.placeholder(tf.float32, [None, 8, 6, 64])
kernel = tf.constant(weights)

def strided(x, layout="NHWC"):
    return tf.nn.conv2d(x, kernel, [2, 1], "SAME", data_format=layout)

first = tf.transpose(strided(tf.transpose(x, [0, 3, 1, 2]), "NCHW"), [0, 2, 3, 1])
looped = tf.map_fn(strided, x[None])[0]
exact = tf.nn.conv2d(tf.cast(x, tf.float64), weights.astype("d"), [2, 1], "SAME")
dilated = tf.gradients(tf.nn.conv2d(tf.ones([2, 8, 6, 64]), kernel, 1, "SAME", dilations=2), kernel)
with tf.Session() as session:
    for count in (1, 3):
        expected, *found = session.run([exact, strided(x), first, looped], {x: images[:count]})
        np.testing.assert_allclose(found, [expected] * 3, atol=1e-3)
    session.run([dilated, tf.gradients(first, [x, kernel])], {x: images})
"""


@pytest.mark.slow
def test_an_old_script_avoids_the_reference_on_one_image_with_channels_first_and_with_dilations():
    Path("old.py").write_text(OLD_SCRIPT)
    log = onednn_log("-m", "legacy_towers", "run", "old.py")
    assert ",convolution," in log and ",convolution,ref" not in log


def test_a_larger_batch_is_left_as_it_is(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    with tf.Graph().as_default() as graph, fast_batch_of_one():
        images = tf.placeholder(tf.float32, [2, 8, 8, 3])
        tf.nn.conv2d(images, tf.placeholder(tf.float32, [3, 3, 3, 4]), 1, "SAME")
    assert [operation.type for operation in graph.get_operations()] == ["Placeholder", "Placeholder", "Conv2D"]
