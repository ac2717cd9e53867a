"""`lt.load`, the commands and a user's script open a checkpoint in one way."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from processes import program, refusal, run

import legacy_towers as lt
from legacy_towers.checkpoints.read import read_newest
from legacy_towers.checkpoints.write import write_bundle
from legacy_towers.inference.net import Net
from legacy_towers.inference.trained import class_names_tensor
from legacy_towers.recipes import recipe_of

# A user's model with the classes a and b. Its one weight is the logits, and old checkpoints call it "old".
DESCRIBE = """
from dataclasses import dataclass, replace

@dataclass(frozen=True, kw_only=True)
class Flags(lt.ScriptFlags):
    alphabet: str = lt.flag("ab", "The classes.")

def migrate(checkpoint):
    return replace(checkpoint, tensors={name.replace("old", "w"): x for name, x in checkpoint.tensors.items()})

def describe(flags):
    return lt.Inference(
        lambda x: x + tf.get_variable("w", [2]),
        preprocess=lambda rgb: tf.zeros([2]),
        classes=list(flags.alphabet),
        checkpoint_policy=lt.CheckpointPolicy(strict=True, migrate=migrate),
    )
"""
LOAD = """
import sys
flags = dict(word.removeprefix("--").partition("=")[::2] for word in sys.argv[1:])
try:
    print("a.png", *lt.load("old", {}, **flags).predict("a.png")["label"], sep="\\t")
except lt.Failure as failure:
    sys.exit(f"error: {{failure}}")
"""


def captcha_weights():
    """All zeros but the last bias, which favours the second character."""
    kind = recipe_of("captcha")
    net = Net(kind(kind.spec.settings_type(alphabet="ab")).inference())
    weights = {name: np.zeros(variable.shape, np.float32) for name, variable in net.variables.items()}
    return weights | {name: np.float32([0, 1] * 5) for name, value in weights.items() if value.shape == (10,)}


WAYS = {
    "script": lambda: [program(DESCRIBE + "lt.run_script(print, Flags, inference=describe)"), "predict", "a.png"],
    "load": lambda: [program(DESCRIBE + LOAD.format("describe"))],
    "command": lambda: ["predict", "captcha", "a.png"],
    "load ours": lambda: [program(LOAD.format("model='captcha'"))],
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_checks_the_classes_and_refuses_unused_weights_until_they_are_allowed(way):
    weights = {"old": np.float32([0, 1])} if way in ("script", "load") else captcha_weights()
    write_bundle(Path("old/net-0"), weights | class_names_tensor("ab") | {"spare": np.float32([1])})
    Image.new("RGB", (128, 48)).save("a.png")
    command = WAYS[way]()
    if "predict" in command:
        command.append("--checkpoint=old")

    allow = "--allow_unused_tensors=true"
    assert "this one does not use spare" in refusal(*command, "--alphabet=ab")
    assert "their order differs" in refusal(*command, "--alphabet=ba", allow)
    assert set(run(*command, "--alphabet=ab", allow).out.split()[1]) == {"b"}


def test_a_recipes_policy_migrates_as_a_users_does():
    def migrate(checkpoint):
        return replace(checkpoint, tensors={name.removeprefix("old/"): x for name, x in checkpoint.tensors.items()})

    class Renamed(recipe_of("captcha")):
        checkpoint_policy = lt.CheckpointPolicy(migrate=migrate)

    write_bundle(Path("old/net-0"), {f"old/{name}": value for name, value in captcha_weights().items()})
    recipe = Renamed(Renamed.spec.settings_type(alphabet="ab"))
    with recipe.trained(read_newest(Path("old"))).open() as model:
        assert model.predict(np.zeros([48, 128], np.uint8))["label"].tolist() == ["bbbbb"]


def test_evaluate_finds_a_step_that_is_not_called_global_step():
    write_bundle(Path("old/net-500"), {"w": np.float32([0, 1]), "iteration": np.array(500)})
    script = program("""
        held_out = (np.zeros([2, 2], "f"), np.array([1, 1]))
        net = lambda x: x + tf.get_variable("w", [2])
        lt.run_script(print, inference=lambda _: lt.Inference(net, input_spec=tf.TensorSpec([2]), validation=held_out))
    """)
    process = run(script, "evaluate", "--checkpoint=old", "--json")
    assert json.loads(process.out)["step"] == 500
    assert "at step 500" in process.err and "does not use" not in process.err
