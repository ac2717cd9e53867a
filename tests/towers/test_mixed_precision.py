"""`--precision` for code that casts nothing, under `legacy-towers run` and under TowerTrainer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from processes import program, run
from samples import metrics, tensors

from legacy_towers import Hook
from legacy_towers._tf.rewritten_sessions import RewritingSession
from legacy_towers.cpu import convolutions, processor
from legacy_towers.cpu.kernels import faster_kernels
from legacy_towers.towers import mixed_precision
from legacy_towers.towers.mixed_precision import MixedPrecision

NETS = """
    import tensorflow as tf
    slim = tf.contrib.slim

    def conv_net(images):
        net = slim.conv2d(images, 128, 3, scope="first")
        net = slim.conv2d(net, 128, 3, normalizer_fn=slim.batch_norm, scope="second")
        return slim.fully_connected(slim.flatten(slim.max_pool2d(net, 4, 4)), 10, None, scope="logits")

    def lstm(images):
        outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(32), images[..., 0], dtype=tf.float32)
        return tf.layers.dense(outputs[:, -1], 10)
"""

OLD_SCRIPT = """
    import json, sys
    import numpy as np
    import tensorflow as tf
    import nets

    random = np.random.RandomState(0)
    images = tf.placeholder(tf.float32, [None, 8, 8, 3])
    logits = getattr(nets, sys.argv[1])(images)
    loss = tf.losses.sparse_softmax_cross_entropy(random.randint(10, size=32), logits)
    train = tf.train.MomentumOptimizer(float(sys.argv[2]), 0.9).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            variable.load(random.randn(*variable.shape) / 20, session)
        feeds = {images: random.randn(32, 8, 8, 3)}
        trace = tf.RunMetadata()
        options = tf.RunOptions(output_partition_graphs=True)
        losses = [float(session.run([loss, train], feeds, options, trace)[0]) for _ in range(10)]
        tf.train.Saver().save(session, "./model")

    nodes = [node for graph in trace.partition_graphs for node in graph.node]
    products = [node for node in nodes if "Conv" in node.op or "MatMul" in node.op]
    types = {node.name: tf.as_dtype(node.attr["T"].type).name for node in products}
    json.dump({"losses": losses, "types": types}, open("result.json", "w"))
"""


@pytest.mark.parametrize(("net", "rate", "layer"), [("conv_net", 0.001, "second/Conv2D"), ("lstm", 0.5, "rnn/while/")])
def test_an_unedited_script_keeps_its_losses_and_its_float32_weights(net, rate, layer):
    program(NETS, "nets.py")
    program(OLD_SCRIPT, "old.py")
    results = {}
    for precision in ("float32", "bfloat16"):
        done = run("run", f"--precision={precision}", "old.py", net, str(rate))
        is_slow = precision == "bfloat16" and not processor.gains_from(precision)
        assert ("--precision=bfloat16 will only be slower" in done.err) == is_slow
        results[precision] = json.loads(Path("result.json").read_text())
        types = [dtype for name, dtype in results[precision]["types"].items() if name.startswith(layer)]
        assert set(types) - {"float64"} == {precision}  # that type is for a batch of no images

    exact, rounded = (result["losses"] for result in results.values())
    assert exact[-1] < 0.95 * exact[0] and rounded != exact
    np.testing.assert_allclose(rounded, exact, rtol=0.02)
    assert set(tf.train.load_checkpoint("model").get_variable_to_dtype_map().values()) == {tf.float32}


def test_run_refuses_float16_which_would_need_loss_scaling():
    assert "bfloat16" in run("run", "--precision=float16", program("print(1)"), status=2).err


def conv_net(images):
    net = tf.nn.conv2d(images, tf.get_variable("kernel", [3, 3, 3, 16]), 1, "SAME")
    return tf.reduce_mean(tf.nn.relu(tf.nn.bias_add(net, tf.get_variable("bias", [16]))), [1, 2])


def recurrent_net(images):
    """Its only products before the logits are inside a function."""
    weights = tf.get_variable("weights", [24, 16])

    def step(state, row):
        return tf.tanh(tf.matmul(tf.concat([state, row], 1), weights))

    return tf.scan(step, tf.transpose(images[..., 0], [1, 0, 2]), tf.zeros([8, 16]))[-1]


class Products(Hook):
    """Notes the type of each product that a step's first tower runs."""

    def build(self, graph):
        self._gradients = [gradient for gradient, _ in graph.gradients]

    def after_step(self, run, step):
        trace = tf.RunMetadata()
        run.session.run(self._gradients, options=tf.RunOptions(output_partition_graphs=True), run_metadata=trace)
        nodes = [node for graph in trace.partition_graphs for node in graph.node]
        products = [node for node in nodes if "MatMul" in node.op or ("Conv2D" in node.op and "Back" not in node.op)]
        self.types = {tf.as_dtype(node.attr["T"].type).name for node in products} - {"float64"}


def train(net, precision, steps=10, folder=None, hooks=()):
    random = np.random.RandomState(0)

    def loss(_tower, batch):
        logits = tf.matmul(net(batch[0]), tf.get_variable("logits", [16, 10]))
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=batch[1], logits=logits))

    data = (random.randn(16, 8, 8, 3).astype("f"), random.randint(10, size=16))
    folder = folder or precision
    toy.train(steps, loss, toy.adam, data=data, batch=8, folder=folder, precision=precision, more={"hooks": hooks})
    return [row["loss"] for row in metrics(folder)]


@pytest.mark.parametrize("net", [pytest.param(conv_net, marks=pytest.mark.slow), recurrent_net])
def test_a_tower_that_casts_nothing_trains_in_either_type(net, capsys):
    exact = train(net, "float32")
    for precision in ("bfloat16", "float16"):
        rounded = train(net, precision)
        assert rounded != exact
        np.testing.assert_allclose(rounded, exact, rtol=0.02)
        assert {tensors(precision)[name].dtype for name in tensors("float32") if "logits" in name} == {np.dtype("f")}

        products = Products()
        train(net, precision, steps=1, folder=f"traced_{precision}", hooks=[products])
        assert products.types == {precision}
    assert "has no effect" not in capsys.readouterr().err


@pytest.mark.slow
def test_a_lowered_run_resumes_exactly():
    whole = train(conv_net, "bfloat16", steps=4, folder="whole")
    train(conv_net, "bfloat16", steps=2)
    assert train(conv_net, "bfloat16", steps=4) == whole


def test_a_tower_that_casts_keeps_its_float32_products():
    products = Products()
    train(
        lambda images: tf.cast(tf.square(tf.cast(conv_net(images), tf.bfloat16)), tf.float32),
        "bfloat16",
        1,
        hooks=[products],
    )
    assert products.types == {"float32"}


def lowering_session(precision="bfloat16", on_gpus=False):
    config = tf.ConfigProto()
    mixed = MixedPrecision(precision, on_gpus=on_gpus)
    mixed.configure(config)
    return RewritingSession("", config, mixed.rewrite(faster_kernels), mixed.edit_function)


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_update_written_by_hand_does_not_round_the_weights(use_resource):
    with tf.Graph().as_default(), lowering_session() as session:
        x = tf.placeholder(tf.float32, [4, 4])
        weights = tf.Variable(tf.fill([4, 4], 1.001), use_resource=use_resource)
        value = tf.identity(weights)
        (gradient,) = tf.gradients(tf.matmul(x, value), value)
        update = tf.assign(weights, value - 1e-5 * gradient)
        session.run(weights.initializer)
        np.testing.assert_allclose(session.run(update, {x: np.ones([4, 4])}), 1.001 - 4e-5, rtol=1e-6)


def test_labels_and_losses_are_not_rounded():
    with tf.Graph().as_default(), lowering_session() as session:
        fed = tf.placeholder(tf.float32, [2])
        features, labels = tf.split(tf.reshape(fed, [1, 2]), 2, 1)
        logits = tf.matmul(features, [[1.0]])
        loss = -tf.log(1 - tf.sigmoid(logits))
        found = session.run([logits + 0, labels + 1, loss + 1], {fed: [8.001, 1999]})
    np.testing.assert_allclose(np.ravel(found), [8, 2000, 9], rtol=5e-5)


@pytest.mark.parametrize(("taps", "images"), [(3, 4), (3, None), (5, 4)])
def test_winograds_algorithm_is_never_lowered(taps, images, monkeypatch):
    """Lowered, it is up to 6.5% off."""
    monkeypatch.setattr(convolutions, "smallest_batch_that_pays", lambda _ours, _theirs: 2)
    random = np.random.RandomState(0)
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [images, 12, 25, 64])
        kernel = tf.Variable(random.randn(taps, taps, 64, 8).astype("f"))
        y = tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), tf.zeros([8]))
        gradients = tf.gradients(y, [x, kernel], tf.constant(random.randn(4, 12, 25, 8), tf.float32))
        fetches = [2 * tensor for tensor in (y, *gradients)]
        feeds = {x: random.randn(4, 12, 25, 64)}

        results = []
        for session in (tf.Session(), lowering_session()):
            with session:
                session.run(kernel.initializer)
                results.append(session.run(fetches, feeds))
    errors = [np.linalg.norm(found - expected) / np.linalg.norm(expected) for expected, found in zip(*results)]
    assert errors[0] > 0.001 and max(errors) < 0.005


def test_on_gpus_every_kind_of_product_is_cast_to_bfloat16_but_those_kept_on_the_host():
    with tf.Graph().as_default() as graph:
        x, kernel = tf.ones([2, 4, 4, 3]), tf.ones([3, 3, 3, 1])
        tf.gradients([tf.nn.conv2d(x, kernel, 1, "SAME"), tf.einsum("abcd,efdg->ag", x, kernel)], [x, kernel])
        tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME")
        products = [op for op in graph.get_operations() if "Conv2" in op.type or op.type == "Einsum"]
        with tf.device("/cpu:0"):
            tf.matmul(x, x, transpose_b=True)

        rewrite = MixedPrecision("bfloat16", on_gpus=True).rewrite(faster_kernels)
        lowered = rewrite({op: [op.node_def] for op in graph.get_operations()})
    assert list(lowered) == products
    for op, nodes in lowered.items():
        assert [node.op for node in nodes] == ["Cast", "Cast", op.type, "Cast"]


@pytest.mark.parametrize(
    ("cpu", "precision", "is_slow"),
    [
        ("AuthenticAMD avx2", "bfloat16", True),
        ("AuthenticAMD avx512bw avx512_bf16", "bfloat16", False),
        ("AuthenticAMD avx512bw avx512_bf16", "float16", True),
        ("GenuineIntel avx512bw", "bfloat16", True),
        ("GenuineIntel avx512bw avx512_bf16", "bfloat16", True),
        ("GenuineIntel avx512bw avx512_bf16 amx_bf16", "bfloat16", False),
        ("GenuineIntel avx2", "float32", False),
    ],
)
def test_a_note_says_where_the_cpu_would_only_be_slower(cpu, precision, is_slow, monkeypatch, capsys):
    monkeypatch.setattr(processor, "_instruction_sets", lambda: frozenset(cpu.split()))
    mixed_precision._note_once.cache_clear()
    toy.train(1, precision=precision)
    assert (f"--precision={precision} will only be slower" in capsys.readouterr().err) == is_slow


@pytest.mark.parametrize(("capability", "is_slow"), [((7, 5), True), ((8, 0), False)])
def test_a_note_says_where_the_gpus_would_only_be_slower(capability, is_slow, monkeypatch, capsys):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _kind: ["a card"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {"compute_capability": capability})
    mixed_precision._note_once.cache_clear()
    mixed_precision.note_slow_hardware("bfloat16", on_gpus=True)
    assert ("--precision=bfloat16 will only be slower" in capsys.readouterr().err) == is_slow


@pytest.mark.slow
def test_with_onednn_held_to_avx2_the_script_still_runs_and_gets_the_note():
    script = program(
        "import tensorflow as tf; print(tf.Session().run(tf.matmul(tf.random_normal([64, 64]), tf.eye(64)) + 1).shape)"
    )
    command = [sys.executable, "-m", "legacy_towers", "run", "--precision=bfloat16", script]
    done = subprocess.run(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, capture_output=True, text=True)
    assert done.stdout == "(64, 64)\n" and "--precision" in done.stderr
