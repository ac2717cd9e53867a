"""Each model's step on GPUs that are not there."""

import itertools
import runpy
import sys
from collections import Counter
from functools import partial

import numpy as np
import pinned
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from processes import SCRIPTS

from legacy_towers import Hook, TowerTrainer, Update
from legacy_towers._tf.op_registry import has_gpu_kernels
from legacy_towers.gpus.simulation import SimulatedPlacement, simulated_gpus
from legacy_towers.gpus.traffic import HOST

pytestmark = pytest.mark.skipif(not has_gpu_kernels(), reason="this build of TensorFlow has no GPU kernels")

MODES = ["shared", "replicated"]
FLAGS = {
    "captcha": "--num_gpus={gpus}",
    "capsnet": "--num_gpu={gpus}",
    "crnn": "--n_gpus={gpus} --with_spatial_transform",
    "face": "--num_gpus={gpus} --net=resnet_v1_50",
}


class Planned(Exception):
    pass


@pytest.fixture
def on_simulated_gpus(monkeypatch):
    """Takes a function that would train, and gives the step that it would have built."""

    def stop_before_building(trainer, _steps):
        raise Planned(trainer._plan)

    def build(train, gpus):
        with pytest.raises(Planned) as planned:
            train()
        (plan,) = planned.value.args
        return SimulatedPlacement(plan.step, plan.inputs, simulated_gpus(gpus))

    monkeypatch.setattr(TowerTrainer, "train", stop_before_building)
    return build


def cases():
    """A large graph takes up to a minute to build, so most of those are marked slow."""
    for model, precision, mode, gpus in itertools.product(FLAGS, ["float32", "bfloat16", "float16"], MODES, [2, 8]):
        if gpus == 8:
            is_quick = model == "captcha" and precision == "float32"
        else:
            is_quick = model == "captcha" or (precision, mode) in [("float32", "replicated"), ("float16", "shared")]
        yield pytest.param(model, precision, mode, gpus, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("model", "precision", "mode", "gpus"), list(cases()))
def test_placement(on_simulated_gpus, monkeypatch, model, precision, mode, gpus):
    pinned.write_examples(model, 10)
    flags = [*FLAGS[model].format(gpus=gpus).split(), f"--precision={precision}", f"--variable_update={mode}"]
    monkeypatch.setattr(sys, "argv", [str(SCRIPTS[model]), *flags])
    step = on_simulated_gpus(partial(runpy.run_path, sys.argv[0], run_name="__main__"), gpus)

    traffic = step.traffic
    for device in (HOST, *step.placement.devices[:2]):
        print(f"{device}: {traffic.ops[device]} ops, {traffic.sent[device]:,} out, {traffic.received[device]:,} in")
    assert step.faults() == []
    assert traffic.sent[f"/device:GPU:{gpus - 1}"] >= step.weight_bytes > 5e6


def product(_tower, batch, change=tf.identity):
    weights = tf.get_variable("weights", [1000, 100])
    return tf.reduce_mean(tf.cast(change(batch[0][:, None, None] * weights), tf.float32))


def in_a_branch(x):
    return tf.cond(x[0, 0, 0] > 0, lambda: x + tf.cast(tf.strings.length(tf.as_string(x)), x.dtype), lambda: x)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("change", "op"),
    [
        (lambda x: x + tf.py_func(np.sin, [x[0, 0, 0]], tf.float32), "PyFunc"),
        (lambda x: x + tf.cast(tf.matmul(*[tf.cast(x[0, :2, :2], tf.int64)] * 2), x.dtype)[0, 0], "MatMul"),
        (in_a_branch, "AsString"),
    ],
)
def test_an_op_with_no_gpu_kernel_fails_the_check(on_simulated_gpus, change, op, mode):
    assert on_simulated_gpus(partial(toy.train, 1, product, variable_update=mode), 2).faults() == []
    step = on_simulated_gpus(partial(toy.train, 1, partial(product, change=change), variable_update=mode), 2)
    assert step.faults()[0].startswith("no GPU kernel for") and f"({op})" in step.faults()[0]


@pytest.mark.parametrize("mode", MODES)
def test_activations_that_visit_the_host_fail_the_check(on_simulated_gpus, mode):
    def on_the_host(x):
        with tf.device("/cpu:0"):
            return tf.tanh(x)

    step = on_simulated_gpus(partial(toy.train, 1, partial(product, change=on_the_host), variable_update=mode), 2)
    assert any("/device:GPU:1 moves" in fault for fault in step.faults())


@pytest.mark.parametrize("mode", MODES)
def test_weight_decay_clipping_and_reuse_move_no_more_weights(on_simulated_gpus, mode):
    def decayed(_tower, batch):
        weights = tf.get_variable("weights", [1000, 100], regularizer=tf.nn.l2_loss)
        return tf.reduce_mean(tf.tanh(batch[0][0] * weights) * weights) + tf.losses.get_regularization_loss()

    train = partial(toy.train, 1, decayed, Update(toy.adam), variable_update=mode, clip_norm=1.0)
    assert on_simulated_gpus(train, 4).faults() == []


@pytest.mark.parametrize("mode", MODES)
def test_the_computed_transfers_are_those_that_tensorflow_makes(mode):
    """On logical devices, a Session shows the graph that each runs."""

    class Transfers(Hook):
        def begin(self, run):
            graph = run.session.graph
            uses = graph.get_tensor_by_name("global_step:0").consumers()
            (train,) = [op for op in uses if op.type == "AssignVariableOp" and "Initializer" not in op.inputs[1].name]
            found = tf.RunMetadata()
            run.session.run(train, options=tf.RunOptions(output_partition_graphs=True), run_metadata=found)
            self.sent = Counter()
            for node in (node for part in found.partition_graphs for node in part.node if node.op == "_Send"):
                if "/_" not in node.input[0]:  # not the stand-in for a control input
                    tensor = graph.get_tensor_by_name(node.input[0] + ("" if ":" in node.input[0] else ":0"))
                    self.sent[node.device.partition("task:0")[2]] += tensor.shape.num_elements() * tensor.dtype.size

    def net(_tower, batch):
        hidden = slim.fully_connected(batch[0], 500, normalizer_fn=slim.batch_norm, weights_regularizer=tf.nn.l2_loss)
        return tf.reduce_mean(hidden) + tf.losses.get_regularization_loss()

    hook = Transfers()
    options = {"logical_devices": 3, "variable_update": mode, "data": [np.ones((6, 300), np.float32)] * 2}
    trainer = toy.trainer(net, toy.adam, towers=3, more={"hooks": [hook], "ema_decay": 0.9}, **options)
    step = SimulatedPlacement(
        trainer._plan.step, trainer._plan.inputs, [f"/device:CPU:{number}" for number in (1, 2, 3)]
    )
    trainer.train(1)

    all_reduce = step.weight_bytes * 4 // 3 if mode == "replicated" else 0
    for device, size in step.traffic.sent.items():
        assert hook.sent[device] + (all_reduce if device != HOST else 0) == pytest.approx(size, abs=500)
