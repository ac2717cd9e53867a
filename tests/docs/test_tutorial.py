"""docs/tutorial.md, followed from top to bottom in a folder that holds only a copy of the examples."""

import shutil
from pathlib import Path

import pytest
from manual import Page, Shell
from PIL import Image
from processes import ROOT, run
from samples import contents

PAGE = Page("docs/tutorial.md")
EXAMPLE = ROOT / "examples/tutorial"
FAILING = ("python train.py", "--learning_rate=0.03")
VARYING = [
    r"(?<=loss = )[\d.]+",
    r"(?<=loss )0\.0\d+",
    r"(?<=^loss: )0\.0\d+",
    r"(?<=0\.9)\d{3}\b",  # accuracies and confidences
    r"(?<=^correct: 29)\d",
    r"(?<=worst error is ).*",
    # What `import tensorflow` prints.
    r"^(WARNING: All log messages|[IWE]\d{4} |\d{4}-\d\d-\d\d |To enable the following instructions).*",
]


def test_the_code_shown_is_the_ports():
    port = (EXAMPLE / "port.py").read_text()
    assert [block.text for block in PAGE.section("4. Port it", "python") if block.text not in port] == []


@pytest.mark.parametrize("fork", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["forked", "in bash"])
def test_its_commands_print_what_it_shows(fork, monkeypatch):
    shutil.copytree(EXAMPLE, "examples/tutorial")
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    shell = Shell(fork=fork, skip=["pip install"], env={"CUDA_VISIBLE_DEVICES": ""})

    shell.follow(PAGE.blocks, varying=VARYING, status=lambda block: int(any(part in block.text for part in FAILING)))
    (loading,) = PAGE.section("9. Predict", "python")
    shell.python(loading, varying=VARYING)

    assert contents(Path("my_tutorial/old_run")) == contents(EXAMPLE / "old_run")
    with Image.open("my_tutorial/curves.png") as drawn, Image.open(ROOT / "docs/tutorial.png") as shown:
        assert drawn.size == shown.size


@pytest.mark.slow
def test_the_usual_slips_are_explained():
    def port(*words, status=0):
        return run("port.py", *words, status=status, as_typed=True).out

    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    assert "No --checkpoint was given" in port("predict", "pictures", status=1)

    again = port("--train_dir=old_run", "--init_checkpoint=old_run/initial.ckpt")
    assert "--init_checkpoint is not used" in again and "name a new run folder" in again

    port("--train_dir=shuffled", "--init_checkpoint=old_run/initial.ckpt", "--shuffle")
    assert "this is a weak check" in run("compare", "old_run", "shuffled").out
    assert "DIFFERENT" in run("compare", "old_run", "shuffled", "--method=steps", status=1).out

    model = Path("shapes.py")
    model.write_text(model.read_text().replace(" + tf.losses.get_regularization_loss()", ""))
    assert "such as weight decay" in port("--verify=old_run", status=1)
