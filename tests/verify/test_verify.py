"""The check against an old graph, on run folders that TensorFlow 1.15 wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import ports
import pytest
import tensorflow.compat.v1 as tf
from processes import program, refusal, run

import legacy_towers as lt
from legacy_towers.towers.randomness import seed_by_name
from legacy_towers.verify import port
from legacy_towers.verify.bridge import Bridge

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


@pytest.fixture
def verify(old_runs):
    return lambda name, **changes: getattr(ports, name)(**changes).verify(old_runs / name)


CORRECT = [
    ("convnet", {}),
    ("convnet", {"style": "prepared"}),
    ("convnet", {"style": "reordered"}),
    ("fed", {}),
    ("fed", {"style": "placeholders"}),
    ("language", {}),
    ("gan", {}),
]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "changes"), CORRECT, ids=str)
def test_a_correct_port_is_the_same(verify, name, changes, seed):
    verdict = verify(name, seed=seed, **changes)
    assert verdict, verdict
    assert verdict.checked and verdict.not_seen
    assert not list(Path().iterdir())


MISTAKES = [
    ("convnet", {"epsilon": 1e-5}, "net", "epsilon 0.001"),
    ("convnet", {"decay": 0.99}, "statistics", "norm1/moving_"),
    ("convnet", {"training": False}, "statistics", "norm1/moving_mean"),
    ("convnet", {"update_ops": "last"}, "statistics", "--update_ops"),
    ("convnet", {"keep": 0.7}, "net", "keep rate of the dropout tower_0/dropout"),
    ("convnet", {"keep": 0.25, "style": "prepared"}, "net", "old 0.75, port 0.25"),
    ("convnet", {"keep": 1.0}, "net", "Only the old graph has the dropout"),
    ("convnet", {"penalty": 0.008}, "loss", "with 0.004"),
    ("convnet", {"reduce_loss": tf.reduce_sum}, "loss", "(Sum)"),
    ("convnet", {"smoothing": 0.1}, "loss", "tower_0/Mean_1"),
    ("convnet", {"reduction": "sum"}, "gradient scale", "2 times"),
    ("convnet", {"clip_norm": 100.0}, "gradient scale", "clips"),
    ("convnet", {"padding": "VALID"}, "net", "padding VALID"),
    ("convnet", {"activation": tf.nn.elu}, "net", "conv2/Relu"),
    ("convnet", {"scale": 256}, "net", "conv1/weights"),
    ("convnet", {"momentum": 0.95}, "optimizer", "momentum: old 0.9, port 0.95"),
    ("convnet", {"nesterov": True}, "optimizer", "use_nesterov"),
    ("convnet", {"rate": 0.055}, "optimizer", "learning rate at step 0: old 0.05, port 0.055"),
    ("convnet", {"decay_steps": 50000}, "schedule", "learning rate at step 40000"),
    ("convnet", {"staircase": False}, "schedule", "learning rate"),
    ("convnet", {"ema": None}, "EMA", "ExponentialMovingAverage"),
    ("convnet", {"ema": 0.9999}, "EMA", "ema_decay"),
    ("convnet", {"ema": lt.Ema(0.999, warm_up=False)}, "EMA", "warm-up"),
    ("convnet", {"scopes": ["conv", "logits"]}, "optimizer", "norm1/gamma"),
    ("fed", {"epsilon": 1e-7}, "optimizer", "Adam's epsilon: old 1e-08, port 1e-07"),
    ("fed", {"beta2": 0.9999}, "optimizer", "beta2"),
    ("fed", {"rule": lambda _step: tf.train.RMSPropOptimizer(0.01)}, "optimizer", "old Adam, port RMSProp"),
    ("fed", {"clip_norm": None}, "gradient scale", "clips"),
    ("fed", {"clip_norm": 40.0}, "gradient scale", "clips"),
    ("fed", {"training": False, "style": "placeholders"}, "net", "norm"),
    ("language", {"keep": 0.6}, "net", "keep rate"),
    ("language", {"forget_bias": 0.0}, "net", "rnn"),
    ("language", {"boundary": 2999}, "schedule", "at step 3000"),
    ("gan", {"spread": 0.5}, "net", "generator/hidden"),
    ("gan", {"beta1": 0.9}, "optimizer", "beta1"),
    ("gan", {"updates": 1}, "optimizer", "generator/hidden/weights"),
]


def mistakes():
    """`make test` has the first mistake with each cause in each program."""
    seen = set()
    for name, changes, cause, words in MISTAKES:
        marks = pytest.mark.slow if (name, cause) in seen else ()
        yield pytest.param(name, changes, cause, words, id=f"{name}-{'-'.join(changes)}", marks=marks)
        seen.add((name, cause))


@pytest.mark.parametrize(("name", "changes", "cause", "words"), list(mistakes()))
def test_a_mistake_is_different_and_is_pointed_at(verify, name, changes, cause, words):
    verdict = verify(name, **changes)
    assert verdict.verdict == "DIFFERENT", verdict
    assert not verdict
    assert verdict.differences[0].cause == cause, verdict
    assert words in str(verdict.differences[0]), verdict


def test_arithmetic_that_the_old_graph_does_not_show_needs_the_users_word(verify):
    verdict = verify("fed", gain=2)
    assert verdict.verdict == "UNDECIDED"
    assert "--verify_feed=points=tower_0/mul" in str(verdict)
    assert verify("fed", gain=2, verify_feed=("points=tower_0/mul",))
    assert verify("fed", gain=2, bridge=Bridge(inputs=lambda batch: batch[0] * 2))


@pytest.mark.parametrize("fed", ["rate=0.02", "keep_prob=0.5"])
def test_what_the_old_loop_fed_can_be_given_and_is_then_checked(verify, fed):
    assert verify("fed", verify_feed=(fed,)).verdict == "DIFFERENT"


def test_given_values_and_train_ops_that_are_right_pass(verify):
    assert verify("fed", verify_feed=("rate=0.01", "keep_prob=0.8"), verify_train_op=("Adam", "update_ops"))


@pytest.mark.slow
@pytest.mark.parametrize("style", ["plain", "placeholders"])
def test_a_port_without_dropout_does_not_pass_for_one_that_was_fed_a_keep_prob_of_one(verify, style):
    verdict = verify("fed", keep=1.0, style=style)
    assert verdict.verdict == "UNDECIDED"
    assert "--verify_feed=keep_prob=" in str(verdict)


def test_an_unknown_train_op_is_answered_with_the_candidates(verify):
    assert "candidates are RMSProp, Adam" in str(verify("gan", verify_train_op=("train",)))


def test_a_repair_is_listed_and_is_no_failure(verify):
    never_updated = {"verify_train_op": ("Adam",)}
    assert verify("fed", **never_updated).verdict == "DIFFERENT"
    verdict = verify("fed", bridge=Bridge(repaired={"Statistics are updated.": "/moving_"}), **never_updated)
    assert verdict
    assert verdict.repaired == ["Statistics are updated."]


def test_a_deterministic_port_is_checked_as_it_would_train(old_runs, monkeypatch):
    graphs = []
    monkeypatch.setattr(port, "seed_by_name", lambda graph, seed: graphs.append(graph) or seed_by_name(graph, seed))
    assert ports.fed(deterministic=True).verify(old_runs / "fed")
    assert not [op for op in graphs[0].get_operations() if op.type.endswith("CrossEntropyWithLogits")]


def test_the_old_sizes_are_taken(verify):
    assert "2 towers of 4 examples" in verify("convnet", towers=1, batch_size=16).paired[0]


def edited_copy(old_runs, edit):
    shutil.copytree(old_runs / "convnet", "old")
    file = Path("old/model.ckpt-4.meta")
    meta = tf.MetaGraphDef.FromString(file.read_bytes())
    edit(meta.graph_def, {node.name: node for node in meta.graph_def.node})
    file.write_bytes(meta.SerializeToString())
    return "old"


def add_write_file(graph):
    for name, text in (("path", str(Path("written").absolute())), ("text", "x")):
        value = tf.AttrValue(tensor=tf.make_tensor_proto(text))
        graph.node.add(name=name, op="Const", attr={"dtype": tf.AttrValue(type=value.tensor.dtype), "value": value})
    graph.node.add(name="write", op="WriteFile", input=["path", "text"])


def test_an_op_that_writes_a_file_is_never_run(old_runs):
    def edit(graph, nodes):
        add_write_file(graph)
        nodes["tower_0/conv2/Relu"].input.append("^write")

    assert ports.convnet().verify(edited_copy(old_runs, edit))
    assert not Path("written").exists()


@pytest.mark.parametrize(("op", "words"), [("MyRelu", "custom op MyRelu"), ("PyFuncStateless", "never run")])
def test_a_step_that_needs_a_custom_op_or_python_is_undecided(old_runs, op, words):
    def edit(_graph, nodes):
        nodes["tower_0/conv2/Relu"].op = op

    verdict = ports.convnet().verify(edited_copy(old_runs, edit))
    assert verdict.verdict == "UNDECIDED"
    assert words in verdict.reasons[0]


def test_a_missing_or_damaged_graph_gets_one_reason(old_runs):
    shutil.copytree(old_runs / "gan", "old")
    file = Path("old/model.ckpt-4.meta")
    whole = file.read_bytes()
    noise = np.random.RandomState(0).bytes(500)
    for content in (b"", whole[:100], whole[: len(whole) // 2], noise, b"text\n"):
        file.write_bytes(content)
        (reason,) = ports.gan().verify("old").reasons
        assert "model.ckpt-4.meta is damaged" in reason
    file.unlink()
    assert "no old/model.ckpt-4.meta" in ports.gan().verify("old").reasons[0]
    assert "no checkpoint at absent" in ports.gan().verify("absent").reasons[0]


SCRIPT = """
    import ports

    def main(flags):
        print("a banner")
        try:
            ports.convnet(towers=flags.num_gpus, batch_size=flags.batch_size, momentum={momentum}).train(3)
        except SystemExit:
            pass

    lt.run_script(main)
"""


def test_the_flag_holds_in_a_script_that_does_not_pass_it_on(old_runs):
    script = program(SCRIPT.format(momentum=0.9))
    process = run(script, f"--verify={old_runs / 'convnet'}", "--json")
    assert json.loads(process.out)["verdict"] == "SAME"
    assert "--num_gpus=2" in process.err and "--batch_size=4" in process.err
    assert "--num_gpus=2 --batch_size=4 took the place" in json.loads(process.out)["paired"][-1]
    assert list(Path().iterdir()) == [script]

    script = program(SCRIPT.format(momentum=0.5))
    assert "DIFFERENT" in run(script, f"--verify={old_runs / 'convnet'}", status=1).out


def test_a_script_that_trains_nothing_does_not_exit_0():
    script = program("lt.run_script(lambda flags: sys.exit(0))")
    assert run(script, "--verify=old", status=1).out.startswith("UNDECIDED")
    assert "--verify needs" in refusal(script, "--verify=", status=2)
    assert "only with --verify" in refusal(script, "--json", status=2)
