"""Old-style programs, whose probes must give under `legacy-towers run` what they gave on TensorFlow 1.15.

    TF1_PYTHON=... TF1_PYTHON2=... python tests/conformance_suite.py NAME...

records the named programs. TF1_PYTHON has TensorFlow 1.15.5; TF1_PYTHON2 is Python 2.7, for the `.py2.txt` programs.
A program such as `NAME.tf0.12.py2.txt` is for an older version, so TF1_PYTHON2 must then have that version.
"""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "conformance"
PROGRAMS = {path.name.split(".")[0]: path for path in sorted(FOLDER.glob("programs/*.txt"))}


def is_python2(name):
    return PROGRAMS[name].name.endswith(".py2.txt")


def version_of(name):
    older = re.search(r"\.tf(\d\.\d+)\.", PROGRAMS[name].name)
    return older[1] if older else "1.15"


def record_of(name):
    return FOLDER / "recorded" / f"{name}.json"


def read_reports(path, printed):
    """A program that has no probes is judged by what it prints."""
    if not Path(path).exists():
        return {"printed": {"value": printed.splitlines(), "differs": None, "tolerance": 0}}

    reports = [json.loads(line) for line in Path(path).read_text().splitlines()]
    by_name = {report["name"]: report for report in reports}
    assert len(by_name) == len(reports), "two probes have one name"
    return by_name


def differences(ours, recorded, tolerance, place=""):
    """Says where two values differ. Only floats may be merely close, and 1 is not 1.0."""
    kinds = {type(ours), type(recorded)}
    if kinds == {dict} and ours.keys() == recorded.keys():
        for key in recorded:
            yield from differences(ours[key], recorded[key], tolerance, f"{place}[{key!r}]")
    elif kinds == {list} and len(ours) == len(recorded):
        for index, pair in enumerate(zip(ours, recorded)):
            yield from differences(*pair, tolerance, f"{place}[{index}]")
    elif kinds == {float} and math.isclose(ours, recorded, rel_tol=tolerance, abs_tol=tolerance / 10):
        pass
    elif repr(ours) != repr(recorded):
        yield f"{place} is {ours!r:.400}, and was {recorded!r:.400}"


def complaint(report, recorded, documented_rows):
    """What is wrong with one probe, if anything."""
    if "crash" in report:
        return report["crash"]

    found = list(differences(report["value"], recorded, report["tolerance"]))
    if not report["differs"]:
        return "\n".join(found[:3])
    if not any(report["differs"] in row for row in documented_rows):
        return f"no row of a table in docs/compatibility.md says {report['differs']!r}"
    return "" if found else "it is marked as a known difference, but agrees"


def record(name):
    python = os.environ["TF1_PYTHON2" if is_python2(name) else "TF1_PYTHON"]
    if version_of(name) != "1.15":
        check = f"import tensorflow as tf; assert tf.__version__.startswith('{version_of(name)}.')"
        subprocess.check_call([python, "-c", check])

    with tempfile.TemporaryDirectory() as folder:
        env = {"HOME": folder, "LC_ALL": "C.UTF-8", "PROBES_RECORDING": "1", "PROBES_REPORT": f"{folder}/.report"}
        printed = subprocess.check_output([python, "-B", PROGRAMS[name]], cwd=folder, env=env, text=True)
        reports = read_reports(env["PROBES_REPORT"], printed)

    crashes = [f"{probe}: {report['crash']}" for probe, report in reports.items() if "crash" in report]
    if crashes:
        sys.exit("\n".join(crashes))

    values = {probe: json.dumps(report["value"], sort_keys=True) for probe, report in reports.items()}
    lines = [f"{json.dumps(probe)}: {value}" for probe, value in values.items()]
    record_of(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        record(name)
