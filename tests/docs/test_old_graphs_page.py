"""docs/old-graphs.md, followed from top to bottom on a run that TensorFlow 1.15 wrote."""

import importlib.util
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from manual import Page, Shell
from PIL import Image
from processes import ROOT

import legacy_towers as lt

pytestmark = pytest.mark.slow

PAGE = Page("docs/old-graphs.md")
VARYING = [r"(?<=\.\d{3})\d+", r"(?<=within )\S+"]  # the last digits depend on the CPU's kernels


@pytest.fixture
def recorded():
    """Lays out the files that the page starts with. Returns some inputs, and 1.15's logits for them."""
    shutil.unpack_archive(ROOT / "tests/recorded/models/runs.tar.xz", "recorded", filter="data")
    shutil.copytree("recorded/tf1.15/slim_wired", "old_run", ignore=shutil.ignore_patterns("*.npz", "*.pb"))
    expected = dict(np.load("recorded/tf1.15/slim_wired/expected.npz"))

    np.save("batch.npy", expected["inputs"])
    Path("samples").mkdir()
    for name, image in zip("abc", expected["inputs"], strict=False):
        Image.fromarray(np.uint8(image * 255)).save(f"samples/{name}.png")
    return expected


def names_after(block, **names):
    exec(block.text, names)
    return names


def test_its_commands_print_what_it_shows_and_its_code_agrees(recorded):
    shell = Shell()
    shell.follow(PAGE.blocks, varying=VARYING)
    assert np.load("outputs.npz")["logits"] == pytest.approx(recorded["logits"], abs=1e-5)
    assert safetensors.numpy.load_file("weights.safetensors").keys() == np.load("weights.npz").keys()

    in_onnxruntime, loading, loading_the_export, _ = (block for block in PAGE.blocks if block.language == "python")
    shell.python(in_onnxruntime)
    by_hand = names_after(in_onnxruntime)
    exported = names_after(loading_the_export, lt=lt)
    assert names_after(loading)["logits"] == pytest.approx(by_hand["logits"], abs=1e-5)
    assert exported["logits"] == pytest.approx(by_hand["logits"], abs=1e-5)
    assert exported["one_input"] == pytest.approx(by_hand["batch"][0], abs=1e-6)


REST_OF_THE_NET = """
def stored(name):
    return torch.tensor(weights[name])


conv.bias.data, linear.bias.data = stored("conv/biases"), stored("head/biases")
norm = [stored(f"norm/{name}") for name in ("moving_mean", "moving_variance", "gamma", "beta")]
x = conv(torch.tensor(np.load("batch.npy")).permute(0, 3, 1, 2))
x = torch.nn.functional.batch_norm(x, *norm, eps=1e-3).relu()
np.save("logits.npy", linear(x.permute(0, 2, 3, 1).flatten(1)).detach().numpy())
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_its_pytorch_layers_give_the_old_logits(recorded):
    commands, code = PAGE.section("The weights alone")
    shell = Shell()
    shell.run(commands.commands[0])
    Path("layers.py").write_text(code.text + REST_OF_THE_NET)
    Shell(fork=False).run("python layers.py")  # in a process that has not loaded TensorFlow
    assert np.load("logits.npy") == pytest.approx(recorded["logits"], abs=1e-5)
