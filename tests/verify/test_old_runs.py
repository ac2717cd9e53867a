"""Planted mistakes and correct rewrites of five old scripts. No mistake is SAME, and every SAME resumes in full."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import old_run_ports as ports
import pytest
import tensorflow.compat.v1 as tf
from processes import ROOT
from samples import assert_same_run, tensors

import legacy_towers as lt

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

STEPS_DONE = 12


@pytest.fixture(scope="module")
def old_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old_runs")
    shutil.unpack_archive(ROOT / "tests/recorded/old-runs/tf1.15.tar.xz", folder, filter="data")
    return folder


def case(script, *more, quick=False, **changes):
    name = "-".join([script, *changes])
    return pytest.param(script, changes, *more, id=name, marks=() if quick else pytest.mark.slow)


MISTAKES = [
    case("resnet", shortcut=0.0),
    case("resnet", late_relu=False),
    case("resnet", decay=1e-3),
    case("resnet", decay_on_gamma=True),
    case("resnet", keep=0.9),
    case("resnet", norm_decay=0.99),
    case("resnet", pool=tf.reduce_max),
    case("resnet", boundaries=(8000, 12001)),
    case("resnet", warm_up=True),
    case("resnet", update_ops="all"),
    case("tagger", masked=False),
    case("tagger", per_word=False),
    case("tagger", use_lengths=False),
    case("tagger", swap_directions=True),
    case("tagger", accumulator=0.01),
    case("tagger", embedding_rate=0.01),
    case("tagger", clip_apart=True),
    case("tagger", clip_norm=10.0),
    case("gan", real_target=1.0),
    case("gan", leak=0.1),
    case("gan", low=0.0),
    case("gan", rates=(0.04, 0.01)),
    case("gan", minimax=True),
    case("tutorial", used=(0, 1, 2, 2, 3), quick=True),
    case("tutorial", halve_every=5000, quick=True),
    case("tutorial", dampened=True),
    case("tutorial", built_in=True, halve_every=501),
    case("characters", carried=False),
    case("characters", crossed=True),
    case("characters", shift=0),
    case("characters", clip_each_tower=False),
    case("characters", rho=0.9),
]


@pytest.mark.parametrize(("script", "changes"), MISTAKES)
def test_a_planted_mistake_is_never_the_same(old_runs, script, changes):
    verdict = getattr(ports, script)(**changes).verify(old_runs / script)
    assert not verdict, str(verdict)


# For each rewrite, the substitutions that turn the old tensors' names into those of the port's variables.
UNSCOPED = {"^net/net/": "net/", r"^net/(beta\d_power)": r"\1", "^net/Variable$": "global_step"}
TAGGER = {"/opt": "/Adam", "^train/": ""}
SWAPPED_POWERS = {"power$": "power_new", "power_1$": "power", "power_new$": "power_1"}
CARRIED = {r"^tower_(\d)/c$": r"legacy_towers/state/\1/lstm/0", r"^tower_(\d)/h$": r"legacy_towers/state/\1/lstm/1"}


def tutorial_names(counter, slot):
    weights = [f"{kind}{layer}" for layer in range(4) for kind in "wb"]
    names = [*weights, counter, *(f"{weight}/{slot}" for weight in weights)]
    return {f"^Variable{f'_{number}' if number else ''}$": name for number, name in enumerate(names)}


REWRITES = [
    case("resnet", UNSCOPED, quick=True),
    case("resnet", UNSCOPED | {"^net/": "resnet/"}, scope="resnet"),
    case("resnet", UNSCOPED | {"^net/": ""}, scope="", policy=lt.CheckpointPolicy(renames={"": "net/"})),
    case("tagger", TAGGER),
    case("tagger", TAGGER, shuffled_batch=True),
    case("gan", {}),
    case("gan", SWAPPED_POWERS, critic_first=True, quick=True),
    case("tutorial", tutorial_names("updates", "velocity"), quick=True),
    case("tutorial", tutorial_names("global_step", "Momentum"), built_in=True),
    case("characters", CARRIED),
    case("characters", CARRIED | {"^(?=rnn|softmax)": "model/"}, scope="model"),
]


class FirstValues(lt.Hook):
    """Keeps what every variable holds before the first step."""

    def begin(self, run):
        self.step = run.first_step
        variables = run.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        self.values = run.session.run({variable.op.name: variable for variable in variables})


def assert_restored(first, old_run, substitutions):
    expected = {"global_step": STEPS_DONE}
    for name, value in tensors(next(old_run.glob("*.index")).with_suffix("")).items():
        for pattern, replacement in substitutions.items():
            name = re.sub(pattern, replacement, name)
        expected[name] = value
    expected |= {name: True for name in first.values if name.endswith("/is_set")}

    assert first.step == STEPS_DONE
    assert first.values.keys() == expected.keys()
    assert [name for name in expected if not np.array_equal(first.values[name], expected[name])] == []


@pytest.mark.parametrize(("script", "changes", "substitutions"), REWRITES)
def test_a_correct_rewrite_is_the_same_and_resumes_with_every_tensor(old_runs, script, changes, substitutions):
    shutil.copytree(old_runs / script, "run")
    first = FirstValues()
    port = getattr(ports, script)(hooks=[first], **changes)
    verdict = port.verify("run")
    assert verdict, str(verdict)

    port.train(STEPS_DONE + 1)
    assert_restored(first, old_runs / script, substitutions)


@pytest.mark.parametrize(("script", "changes"), [case("gan", critic_first=True), case("tutorial", quick=True)])
def test_our_own_checkpoint_in_an_old_folder_is_not_paired_again(old_runs, script, changes):
    for folder, launches in (("unbroken", [2]), ("resumed", [1, 2])):
        shutil.copytree(old_runs / script, "run")
        for steps in launches:
            getattr(ports, script)(**changes).train(STEPS_DONE + steps)
        Path("run").rename(folder)
    assert_same_run("resumed", "unbroken")


@pytest.mark.slow
def test_the_graph_of_an_earlier_checkpoint_serves_for_one_saved_without(old_runs):
    shutil.copytree(old_runs / "gan", "run")
    for file in list(Path("run").iterdir()):
        shutil.copy(file, str(file).replace("-11", "-0"))
    Path("run/model.ckpt-11.meta").unlink()
    first = FirstValues()
    ports.gan(critic_first=True, hooks=[first]).train(STEPS_DONE + 1)
    assert_restored(first, old_runs / "gan", SWAPPED_POWERS)


@pytest.mark.slow
def test_slots_made_inside_a_scope_resume_without_the_old_graph_too(old_runs, capsys):
    shutil.copytree(old_runs / "resnet", "run")
    Path("run/model.ckpt-11.meta").write_text("not a graph")
    first = FirstValues()
    ports.resnet(hooks=[first]).train(STEPS_DONE + 1)
    assert_restored(first, old_runs / "resnet", UNSCOPED)
    assert "names alone" in capsys.readouterr().err


def test_weights_of_one_shape_resume_by_the_order_of_their_use_and_say_so(old_runs, capsys):
    shutil.copytree(old_runs / "tutorial", "run")
    first = FirstValues()
    ports.tutorial(used=(0, 2, 1, 3), hooks=[first]).train(STEPS_DONE + 1)
    assert np.array_equal(first.values["w2"], tensors("run/model.ckpt-2")["Variable_2"])
    assert "--verify checks that pairing" in capsys.readouterr().err


def test_a_warm_start_goes_by_names_alone(old_runs):
    port = ports.tutorial(used=(0, 2, 1, 3), init_checkpoint=str(old_runs / "tutorial"))
    with pytest.raises(lt.Failure, match="the file lacks b0.* does not use Variable"):
        port.train(1)


def test_weights_that_do_not_pair_are_neither_checked_nor_resumed(old_runs):
    shutil.copytree(old_runs / "tutorial", "run")
    port = ports.tutorial(used=(0, 1, 3))
    assert "renames" in port.verify("run").reasons[0]
    with pytest.raises(lt.Failure, match="does not fit this net"):
        port.train(STEPS_DONE + 1)


@pytest.mark.slow
def test_another_optimizer_does_not_take_slots_of_the_same_shapes(old_runs):
    shutil.copytree(old_runs / "characters", "run")
    first = FirstValues()
    ports.characters(rule=tf.train.AdamOptimizer, hooks=[first]).train(STEPS_DONE + 1)
    assert not first.values["softmax/kernel/Adam"].any() and not first.values["softmax/kernel/Adam_1"].any()


def halve(checkpoint):
    return replace(checkpoint, tensors={name: value / 2 for name, value in checkpoint.tensors.items()})


@pytest.mark.parametrize(
    ("script", "changes"),
    [
        case("gan", policy=lt.CheckpointPolicy(migrate=halve)),
        case("tutorial", policy=lt.CheckpointPolicy(step_variable="iteration"), quick=True),
    ],
)
def test_a_right_step_that_would_resume_with_other_values_is_undecided(old_runs, script, changes):
    verdict = getattr(ports, script)(**changes).verify(old_runs / script)
    assert verdict.verdict == "UNDECIDED"
    assert "esuming" in verdict.reasons[0]
