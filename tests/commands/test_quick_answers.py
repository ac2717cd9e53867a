"""Help, usage errors and the comparison of text files never import TensorFlow."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from processes import ROOT, SCRIPTS

from legacy_towers.commands.usage import SUBCOMMANDS
from legacy_towers.recipes import MODELS, spec_of

DROP_INS = [path for model in MODELS for name in spec_of(model).drop_ins for path in ROOT.glob(f"[md]*/**/{name}")]


def run(*words, status=0):
    """In a new process, where importing TensorFlow ends the process. Returns what it printed."""
    Path("tripwire").mkdir(exist_ok=True)
    Path("tripwire/tensorflow.py").write_text("import os; os._exit(99)")
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(["tripwire", str(ROOT)])}
    program = [] if str(words[0]).endswith(".py") else ["-m", "legacy_towers"]
    ended = subprocess.run([sys.executable, *program, *words], env=env, capture_output=True, text=True)
    assert ended.returncode == status, (words, ended.stderr)
    return ended.stdout + ended.stderr


def test_training_trips_the_wire():
    run("train", "captcha", status=99)


def test_help_of_the_subcommands():
    for words in ([], *([name] for name in SUBCOMMANDS)):
        shown = run(*words, "--help")
        assert shown.startswith(" ".join(["example: legacy-towers", *words])) and "usage: legacy-towers" in shown


@pytest.mark.parametrize("model", SCRIPTS)
def test_help_of_a_model(model):
    assert "--model_code" in run("evaluate", model, "--helpfull")
    assert "--model_code" in run(SCRIPTS[model], "--help")


@pytest.mark.slow
def test_help_of_every_command_and_drop_in():
    assert len(DROP_INS) == sum(len(spec_of(model).drop_ins) for model in MODELS)
    commands = [[name, model] for name, text in SUBCOMMANDS.items() if text.startswith("MODEL") for model in MODELS]
    for words in (*commands, *([path] for path in DROP_INS)):
        shown = run(*words, "--help")
        assert shown.startswith("example: ") and "usage: " in shown
        example = shlex.split(shown.splitlines()[0])[1:]
        # An example that is accepted gets as far as TensorFlow. `scripts` needs none.
        run(*example[1:], status=0 if words[0] == "scripts" else 99)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("trian", "Did you mean train?"),
        ("train face --bogus", "bogus"),
        ("train captcha --batch_size=0", "at least 1"),
        ("train capsnet --patience=2", "--validate_every"),
        ("train crnn --norestore --restore_step=3", "contradict"),
        ("prepare crnn", "--annotations"),
        ("evaluate face --mistakes_sheet=a.jpg", ".png"),
        ("predict captcha a.png --outputs=scores", "--format=json"),
        ("export capsnet a.onnx", "--format=onnx"),
        ("inspect a b", "stray"),
        ("run --python3 a.py", "--python3"),
    ],
)
def test_usage_errors(command, cause):
    assert cause in run(*command.split(), status=2)


def test_a_users_program():
    Path("mine.py").write_text("import legacy_towers as lt\nlt.run_script(print, inference=print)")
    assert run("mine.py", "--help").startswith(f"example: {sys.executable} mine.py --num_gpus=2")
    assert "--embeddings" in run("mine.py", "predict", "--help")
    assert "at least 1" in run("mine.py", "--num_gpus=0", status=2)
    assert "at least 1" in run("mine.py", "evaluate", "--num_gpus=0", status=2)
    assert "--verify" in run("mine.py", "--json", status=2)


def test_comparing_text_files():
    Path("run").mkdir()
    Path("run/metrics.jsonl").write_text("".join(json.dumps({"step": n, "loss": 9 - n}) + "\n" for n in range(5)))
    Path("losses.csv").write_text("step,loss\n" + "".join(f"{n},{9 - n}\n" for n in range(5)))
    log = ROOT / "tests/recorded/logs/captcha.log"
    assert json.loads(run("compare", "run", "losses.csv", "--json"))["same"]
    assert json.loads(run("compare", log, log, "--json"))["same"]
