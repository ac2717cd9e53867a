"""What was written against the first release, or stored with it, keeps working. The recordings were made with it."""

import inspect
import json
import re
import shutil
from functools import reduce

import pytest
from pinned import RECORDED
from processes import program, run

import legacy_towers

RELEASE = RECORDED / "first-release"
SIGNATURES, FLAGS, PRINTED = (
    json.loads((RELEASE / f"{name}.json").read_text()) for name in ("signatures", "flags", "printed")
)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_signature_still_takes_the_same_calls(name):
    parameters = inspect.signature(reduce(getattr, name.split("."), legacy_towers)).parameters
    today = {
        p.name: [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters.values()
    }
    released = SIGNATURES[name]
    assert [today.get(parameter[0]) for parameter in released] == released

    # Positional parameters keep their places, and new ones are optional.
    positional = [parameter[0] for parameter in released if parameter[1] != "KEYWORD_ONLY"]
    assert list(today)[: len(positional)] == positional
    new = today.keys() - {parameter[0] for parameter in released}
    assert [name for name in new if today[name][2] is None] == []


@pytest.mark.parametrize("command", FLAGS)
def test_released_flags_keep_their_names_and_defaults(command):
    words = command.split()
    if command.endswith(".py"):
        words = [program(f"from legacy_towers.commands import drop_in\ndrop_in(*{words})")]
    parts = re.split(r"^  --(?:\[no\])?(\w+): ", run(*words, "--helpfull").out, flags=re.MULTILINE)[1:]
    defaults = [re.search(r"\(default: (.*)\)$", " ".join(text.split())) for text in parts[1::2]]
    today = {name: default and default[1] for name, default in zip(parts[::2], defaults)}
    assert {name: today.get(name, "gone") for name in FLAGS[command]} == FLAGS[command]


def assert_printed(text, lines):
    """Another CPU may round a last digit the other way."""

    def words(text):
        return [float(word) if "." in word else word for word in text.split()]

    assert words(text) == pytest.approx(words(" ".join(lines)), abs=1.1e-3)


@pytest.mark.parametrize("source", PRINTED)
def test_a_released_program_prints_what_it_printed(source):
    launches = [run(RELEASE / "program.py", f"--source={source}", f"--max_steps={steps}") for steps in (3, 6)]
    assert_printed("".join(launch.out for launch in launches), PRINTED[source])


def test_a_run_that_the_release_began_resumes():
    shutil.copytree(RELEASE / "run", "train_dir")
    resumed = run(RELEASE / "program.py", "--max_steps=6")
    assert_printed(resumed.out, PRINTED["arrays"][PRINTED["arrays"].index("begin 3 True True") :])
    assert "changed since" not in resumed.err and "warning" not in resumed.err
