"""--variable_update=replicated against shared variables, on logical devices."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from samples import assert_same_run, metrics, tensors

from legacy_towers import Failure, Hook, Update

_stream = np.random.default_rng(0)
DATA = (np.float32(_stream.normal(size=(64, 6))), np.int32(_stream.integers(4, size=64)))


class Copies(Hook):
    """Reads every device's copy of every variable after each step, and notes those that differ."""

    def build(self, graph):
        ops = tf.get_default_graph().get_operations()
        handles = {op.name: op for op in ops if op.type == "VarHandleOp"}
        copies = {name: name.partition("/")[2] for name in handles if name.startswith("replica_")}
        self.devices = {handles[copy].device for copy in copies}
        self.pairs = {copy: (read(handles[copy]), read(handles[name])) for copy, name in copies.items()}
        self.different = set()

    def after_step(self, run, step):
        values = run.session.run(self.pairs)
        self.different |= {name for name, (copy, first) in values.items() if copy.tobytes() != first.tobytes()}


def read(handle):
    return tf.raw_ops.ReadVariableOp(resource=handle.outputs[0], dtype=handle.get_attr("dtype"))


def cross_entropy(logits, labels):
    return tf.losses.sparse_softmax_cross_entropy(labels, tf.cast(logits, tf.float32))


def net(tower, batch, **normalization):
    """Batch norm, dropout, weight decay, an embedding and a centre loss."""
    features, labels = batch
    with slim.arg_scope([slim.fully_connected], weights_regularizer=slim.l2_regularizer(0.01)):
        hidden = slim.fully_connected(tf.cast(features, tower.dtype), 8, biases_initializer=None, scope="hidden")
        hidden = slim.batch_norm(tf.cast(hidden, tf.float32), decay=0.5, scope="norm", **normalization)
        hidden += tf.nn.embedding_lookup(tf.get_variable("table", [10, 8]), labels)
        logits = slim.fully_connected(slim.dropout(hidden, 0.8), 4, activation_fn=None, scope="logits")
    centres = tf.get_variable("centres", [4, 8], trainable=False)
    offsets = tf.gather(centres, labels) - hidden
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.scatter_sub(centres, labels, 0.1 * offsets))
    return cross_entropy(logits, labels) + tf.reduce_mean(offsets**2) + tf.losses.get_regularization_loss()


def net_that_writes_in_place(tower, batch):
    return net(tower, batch, updates_collections=None, is_training=tf.constant(True) & (tower.step >= 0))


def net_with_loops_and_state(tower, batch):
    features, labels = batch
    weights = tf.get_variable("weights", [6, 6])
    start = tower.state("hidden", tf.zeros_like(features))
    _, hidden = tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.tanh(h @ weights + features)), (0, start))
    tower.set_state("hidden", hidden)
    with tf.device("/cpu:0"):
        extra = tf.get_variable("extra", [6])
    return cross_entropy(hidden * extra if tower.index == 1 else hidden, labels)


def two_losses(tower, batch):
    loss = net(tower, batch)
    return {"first": loss, "second": loss**2}


def momentum(step):
    return tf.train.MomentumOptimizer(tf.train.piecewise_constant(step, [np.int64(2)], [0.05, 0.01]), 0.9)


def by_hand(_step):
    """Reads what it wrote, in a branch, and counts the step up itself."""

    def apply(gradients):
        step = tf.train.get_global_step()
        applied = tf.train.GradientDescentOptimizer(0.1).apply_gradients(gradients, step)
        weights = next(variable for _, variable in gradients if variable.op.name == "logits/weights")
        with tf.control_dependencies([applied]):
            is_even = tf.equal(step.read_value() % 2, 0)
            return tf.cond(is_even, lambda: tf.group(weights.assign(weights * 0.9)), tf.no_op)

    return apply


def decayed_and_clipped(gradients):
    decayed = [g + 0.1 * v if isinstance(g, tf.Tensor) else g for g, v in gradients]
    clipped, _ = tf.clip_by_global_norm(decayed, 0.5)
    return zip(clipped, [variable for _, variable in gradients])


ALTERNATING = [
    Update(momentum, loss="first", scopes=["hidden", "table"], when=lambda step: step % 3 < 2, reduction="sum"),
    Update(toy.adam, loss="second", scopes=["table", "logits"], when=lambda step: step % 3 > 0),
]
CASES = {
    "plain": {},
    "gradient accumulation": {"towers": 5},
    "every tower's UPDATE_OPS": {"update_ops": "all"},
    "the last tower's UPDATE_OPS": {"update_ops": "last"},
    "clipping": {"clip_norm": 0.5},
    "float16": {"precision": "float16"},
    "bfloat16": {"precision": "bfloat16"},
    "only sparse gradients": {"trainable_scopes": ("table",)},
    "several updates": {"loss": two_losses, "optimizer": ALTERNATING},
    "a transform": {"optimizer": Update(toy.sgd, transform=decayed_and_clipped)},
    "a hand-written update": {"optimizer": Update(by_hand, when=lambda step: step != 1)},
    "writes in place": {"loss": net_that_writes_in_place},
    "loops and state": {"loss": net_with_loops_and_state},
}


def train(steps, folder, mode, hooks=(), **changes):
    settings = {"loss": net, "optimizer": momentum, "towers": 3, "batch": 4, "data": DATA, "logical_devices": 3}
    more = {"ema_decay": 0.9, "hooks": hooks}
    toy.train(steps, folder=folder, variable_update=mode, more=more, summary_every=0, **settings | changes)


def assert_close(first, second, tolerance=1e-5):
    losses = [[row["tower_losses"] for row in metrics(folder)] for folder in (first, second)]
    np.testing.assert_allclose(*losses, rtol=tolerance)
    expected = tensors(first)
    found = tensors(second)
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


def assert_modes_agree(steps, hooks=(), tolerance=1e-5, **changes):
    copies = Copies()
    train(steps, "shared", "shared", hooks, **changes)
    train(steps, "replicated", "replicated", [*hooks, copies], **changes)
    assert_close("shared", "replicated", tolerance)
    assert copies.devices == {"/device:CPU:2", "/device:CPU:3"} and not copies.different
    return copies


@pytest.mark.parametrize("case", CASES)
def test_it_trains_as_shared_variables_do(case):
    assert_modes_agree(6, tolerance=2e-3 if "float16" in case else 1e-5, **CASES[case])


@pytest.mark.parametrize("case", ["loops and state", "a hand-written update"])
def test_with_v1_control_flow(case):
    tf.disable_control_flow_v2()
    try:
        assert_modes_agree(4, **CASES[case])
    finally:
        tf.enable_control_flow_v2()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["every tower's UPDATE_OPS", "several updates", "loops and state"])
def test_shared_variables_give_the_same_bits_from_another_device(case):
    train(4, "apart", "shared", **CASES[case])
    train(4, "together", "shared", **CASES[case] | {"logical_devices": 0})
    assert_same_run("apart", "together")


@pytest.mark.slow
def test_the_copies_are_identical_through_100_steps():
    copies = assert_modes_agree(100, tolerance=1e-3, optimizer=toy.adam)
    wanted = {"hidden/weights", "hidden/weights/Adam_1", "beta1_power", "table", "centres"}
    assert {f"replica_2/{name}" for name in wanted} <= copies.pairs.keys()


def test_a_python_function_in_the_update_runs_once_for_all_copies():
    calls = []

    def add_noise(gradient):
        calls.append(1)
        return gradient + np.float32(np.random.default_rng().normal())

    def transform(gradients):
        return [(tf.reshape(tf.py_func(add_noise, [g], tf.float32), v.shape), v) for g, v in gradients]

    copies = Copies()
    train(3, "run", "replicated", [copies], optimizer=Update(toy.sgd, scopes=["hidden"], transform=transform))
    assert len(calls) == 3 and copies.pairs and not copies.different


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["begin", "fetches", "fetched", "after_step"])
def test_every_copy_gets_a_hooks_change(moment):
    class Halve(Hook):
        def build(self, graph):
            weights = tf.get_variable("logits/weights")
            self.halve = weights.assign(weights / 2)

        def run_at(self, now, run):
            if now == moment:
                run.session.run(self.halve)

        def begin(self, run):
            self.run_at("begin", run)

        def fetches(self, run, number):
            self.run_at("fetches", run)
            return self.halve if moment == "fetched" else ()

        def after_step(self, run, step):
            self.run_at("after_step", run)

    assert_modes_agree(3, [Halve()])


def test_a_hook_can_fetch_the_gradients_by_themselves():
    class Gradient(Hook):
        def build(self, graph):
            self.gradient = graph.gradients[0][0]

        def after_step(self, run, step):
            self.value = run.session.run(self.gradient)

    hook = Gradient()
    toy.train(1, toy.slope, logical_devices=2, variable_update="replicated", more={"hooks": [hook]})
    assert hook.value == 1


def test_a_run_resumes_exactly_and_can_change_mode():
    train(8, "unbroken", "replicated")
    train(3, "resumed", "replicated")
    train(8, "resumed", "replicated")
    assert_same_run("resumed", "unbroken")
    for steps, mode in [(2, "shared"), (5, "replicated"), (8, "shared")]:
        train(steps, "changing", mode)
    assert_close("changing", "unbroken")


def test_a_step_that_is_not_finite_changes_no_copy():
    def overflowing(tower, batch):
        return toy.line(tower, batch) * (1e35 if tower.index == 2 else 1.0)

    copies = Copies()
    train(3, "run", "replicated", [copies], loss=overflowing, data=(toy.X, toy.Y), precision="float16")
    assert tensors("run")["w"] == 1 and copies.pairs and not copies.different


def test_an_error_on_one_device_ends_the_step_and_keeps_its_message():
    def failing(tower, batch):
        with tf.control_dependencies([tf.Assert((tower.step < 2) | (tower.index != 1), ["no good"])]):
            return toy.line(tower, batch)

    with pytest.raises(tf.errors.InvalidArgumentError, match="no good"):
        toy.train(4, failing, logical_devices=2, variable_update="replicated")


def test_inputs_that_end_are_named_and_the_steps_before_are_saved():
    def inputs(_share):
        return tf.data.Dataset.from_tensor_slices((toy.X, toy.Y)).batch(2)

    with pytest.raises(Failure, match="the inputs ended at step 2"):
        toy.train(4, inputs=inputs, logical_devices=2, variable_update="replicated")
    assert tensors("run")["global_step"] == 2


@pytest.mark.parametrize(
    ("devices", "mode", "suggested"), [(4, "shared", True), (2, "shared", False), (4, "replicated", False)]
)
def test_it_is_suggested_for_many_devices(capsys, devices, mode, suggested):
    toy.train(1, towers=4, batch=1, logical_devices=devices, variable_update=mode)
    assert ("--variable_update=replicated" in capsys.readouterr().err) == suggested
