"""Each program in programs/, probe by probe, against its record."""

import json
import os
from pathlib import Path

import pytest
from conformance_suite import PROGRAMS, complaint, is_python2, read_reports, record_of, version_of
from processes import ROOT, run

ROWS = [line for line in (ROOT / "docs/compatibility.md").read_text().splitlines() if line.startswith("|")]
SLOW = {"audio", "before_1", "compiled_ops", "decoders", "keras_alone", "translator_towers", "version_1_1"}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] if n in SLOW else []) for n in PROGRAMS])
def test_program_gives_what_it_gave_on_tensorflow_1(name):
    report = Path(".report").resolve()
    flags = ["--python2"] if is_python2(name) else []
    flags.append(f"--tensorflow={version_of(name)}")
    done = run(
        "run", *flags, PROGRAMS[name], env={"PROBES_REPORT": str(report), "PROBES_ONLY": os.getenv("PROBES_ONLY", "")}
    )

    reports = read_reports(report, done.out)
    recorded = json.loads(record_of(name).read_text())
    assert list(reports) == [probe for probe in recorded if os.getenv("PROBES_ONLY", "") in probe]

    complaints = {probe: complaint(reports[probe], recorded[probe], ROWS) for probe in reports}
    wrong = [f"{probe}: {text}" for probe, text in complaints.items() if text]
    if wrong:
        pytest.fail(f"{len(wrong)} of {len(reports)} probes\n\n" + "\n\n".join(wrong), pytrace=False)


@pytest.mark.parametrize(
    ("ours", "differs", "expected"),
    [
        ({"a": [1, 2.0001]}, None, ""),
        ({"a": [1, 2.001]}, None, "['a'][1] is 2.001, and was 2.0"),
        ({"a": [1, float("nan")]}, None, "['a'][1] is nan, and was 2.0"),
        ({"a": [1.0, 2.0]}, None, "['a'][0] is 1.0, and was 1"),
        ({"a": [1]}, None, "['a'] is [1], and was [1, 2.0]"),
        ({"a": [1, 3.0]}, "Seeds", ""),
        ({"a": [1, 2.0]}, "Seeds", "it is marked as a known difference, but agrees"),
        ({"a": [1, 3.0]}, "Sets", "no row of a table in docs/compatibility.md says 'Sets'"),
    ],
)
def test_a_probe_must_agree_or_differ_as_documented(ours, differs, expected):
    report = {"value": ours, "differs": differs, "tolerance": 1e-4}
    assert complaint(report, {"a": [1, 2.0]}, ["| Seeds | Other numbers |"]) == expected
