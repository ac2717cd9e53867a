"""What was written against a release, or stored with it, keeps working. Each release made its own recordings."""

import inspect
import json
import re
import runpy
import shutil
from functools import reduce

import numpy as np
import pytest
from pinned import RECORDED
from processes import ROOT, program, run

import legacy_towers

FIRST = RECORDED / "first-release"  # commit 0947815
SECOND = RECORDED / "second-release"  # commit 562094f


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def in_each_release(name):
    return [
        pytest.param(key, value, id=f"{release.name}-{key}")
        for release in (FIRST, SECOND)
        for key, value in recorded(release, name).items()
    ]


def default_of(parameter):
    if parameter.default is parameter.empty:
        return None
    return "<function>" if inspect.isfunction(parameter.default) else repr(parameter.default)


@pytest.mark.parametrize(("name", "members"), recorded(SECOND, "members").items())
def test_a_released_name_keeps_its_members(name, members):
    assert name in legacy_towers.__all__
    assert [member for member in members if not hasattr(getattr(legacy_towers, name), member)] == []


@pytest.mark.parametrize(("name", "released"), in_each_release("signatures"))
def test_a_released_signature_still_takes_the_same_calls(name, released):
    parameters = inspect.signature(reduce(getattr, name.split("."), legacy_towers)).parameters
    today = {p.name: [p.name, p.kind.name, default_of(p)] for p in parameters.values()}
    assert [today.get(parameter[0]) for parameter in released] == released

    # Positional parameters keep their places, and new ones are optional.
    positional = [parameter[0] for parameter in released if "POSITIONAL" in parameter[1]]
    assert list(today)[: len(positional)] == positional
    new = today.keys() - {parameter[0] for parameter in released}
    assert [name for name in new if today[name][2] is None] == []


@pytest.mark.parametrize(("command", "released"), in_each_release("flags"))
def test_released_flags_keep_their_names_and_defaults(command, released):
    words = command.split()
    if command.startswith("examples/"):
        words[0] = ROOT / words[0]
    elif command.endswith(".py"):
        words = [program(f"from legacy_towers.commands import drop_in\ndrop_in(*{words})")]
    parts = re.split(r"^  --(?:\[no\])?(\w+): ", run(*words, "--helpfull").out, flags=re.MULTILINE)[1:]
    defaults = [re.search(r"\(default: (.*)\)$", " ".join(text.split())) for text in parts[1::2]]
    today = {name: default and default[1] for name, default in zip(parts[::2], defaults)}
    assert {name: today.get(name, "gone") for name in released} == released


@pytest.mark.parametrize("flag", ["--python2", "--nocpu_forms"])
def test_the_released_flags_of_run_are_accepted(flag):
    assert run("run", flag, program("print(1)")).out == "1\n"


def assert_printed(text, lines):
    """Another CPU may round a last digit the other way."""

    def words(text):
        return [float(word) if "." in word else word for word in text.split()]

    assert words(text) == pytest.approx(words(" ".join(lines)), abs=1.1e-3)


@pytest.mark.parametrize("source", recorded(FIRST, "printed"))
def test_the_first_releases_program_prints_what_it_printed(source):
    launches = [run(FIRST / "program.py", f"--source={source}", f"--max_steps={steps}") for steps in (3, 6)]
    assert_printed("".join(launch.out for launch in launches), recorded(FIRST, "printed")[source])


def test_a_run_that_the_first_release_began_resumes():
    shutil.copytree(FIRST / "run", "train_dir")
    resumed = run(FIRST / "program.py", "--max_steps=6")
    whole = recorded(FIRST, "printed")["arrays"]
    assert_printed(resumed.out, whole[whole.index("begin 3 True True") :])
    assert "changed since" not in resumed.err and "warning" not in resumed.err


@pytest.mark.parametrize(
    ("words", "printed"), [(["library.py"], "library"), (["classifier.py", "--max_steps=10", "--width=5"], "begun")]
)
def test_the_second_releases_programs_print_what_they_printed(words, printed):
    assert_printed(run(SECOND / words[0], *words[1:]).out, recorded(SECOND, "printed")[printed])


def test_a_run_of_the_second_release_keeps_its_best_checkpoint_its_patience_and_its_carried_state():
    printed = recorded(SECOND, "printed")
    shutil.copytree(SECOND / "run", "train_dir")
    resumed = run(SECOND / "classifier.py", "--max_steps=40", "--width=5", "--patience=3")
    assert_printed(resumed.out, printed["resumed"])
    assert "stopped early, after step 13" in resumed.err
    assert "changed since" not in resumed.err and "warning" not in resumed.err

    # The width comes from the recorded flags. A later release may report further metrics.
    evaluated = run(SECOND / "classifier.py", "evaluate", "--checkpoint=train_dir/best")
    assert set(printed["evaluate"]) <= set(evaluated.out.splitlines())


@pytest.mark.parametrize("export", ["saved_model", "model.onnx", "model.tflite"])
def test_an_export_of_the_second_release_gives_its_answers(export):
    answers = recorded(SECOND, "printed")["answers"]
    runpy.run_path(SECOND / "classifier.py")["photos"]()
    with legacy_towers.load(SECOND / "exports" / export) as model:
        predicted = model.predict([f"photos/{name}/0.png" for name in ("red", "green", "blue")])
        assert list(model.classes) == ["blue", "green", "red"]
    assert list(predicted["label"]) == answers["label"]
    np.testing.assert_allclose(predicted["scores"], answers["scores"], atol=1e-4)
