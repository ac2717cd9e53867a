"""`--cpu_kernels`, and its older name `--cpu_forms`."""

import json
from dataclasses import dataclass

import pytest

from legacy_towers import Options, ScriptFlags, flag
from legacy_towers.commands.command_line import CommandLine
from legacy_towers.options import trainers_options
from legacy_towers.runs import description


@pytest.mark.parametrize("name", ["cpu_kernels", "cpu_forms"])
def test_either_name_sets_both(name):
    typed = CommandLine([f"--no{name}"], Options, usage="").settings(Options)
    assert typed == Options(**{name: False})
    assert (typed.cpu_kernels, typed.cpu_forms) == (False, False)


def test_a_programs_own_flag_of_the_new_name_stays_its_own():
    @dataclass(frozen=True, kw_only=True)
    class Theirs(ScriptFlags):
        cpu_kernels: int = flag(0, "How many.")

    assert trainers_options(Theirs()).cpu_kernels is True
    assert Theirs(cpu_kernels=4, cpu_forms=False).cpu_kernels == 4
    assert trainers_options(Theirs(cpu_kernels=4, cpu_forms=False)).cpu_kernels is False


@pytest.mark.parametrize("was_on", [True, False])
def test_a_run_recorded_under_the_older_name_reports_only_a_true_change(was_on, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 1, "flags": {"cpu_forms": was_on}}))
    before = description.read(tmp_path)
    same, other = (description.describe(Options(cpu_kernels=is_on)) for is_on in (was_on, not was_on))
    assert description.changes(before, same) == {}
    assert description.changes(before, other) == {"--cpu_kernels": (was_on, not was_on)}
