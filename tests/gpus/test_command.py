"""legacy-towers gpus, where there is no GPU."""

import os
import re

import pytest
from processes import run
from samples import put

from legacy_towers.gpus.cards import Card, faults

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.slow
def test_the_whole_report():
    report = run("gpus", env=NO_GPU).out
    assert len(re.findall(r"(shared|replicated) on [12] logical devices?: [1-9]", report)) == 4


@pytest.mark.slow
def test_it_checks_what_it_can_and_says_so():
    report = run("gpus", "--notiming", env=NO_GPU).out
    assert "TensorFlow sees no GPU" in report and report.endswith("No GPU was checked. All other checks passed.\n")
    assert re.findall(r"(\w+): at most \S+ apart over 10 steps", report) == ["shared", "replicated"]
    assert not os.listdir()


def test_unseen_cards_and_a_crash_are_reported(home):
    put("bin/nvidia-smi", "#!/bin/sh\necho Tesla V100, 16384 MiB, 535.54\n").chmod(0o755)
    put("bin/sitecustomize.py", "import os\nos.write(2, b'driver trouble')\nos._exit(9)\n")
    env = NO_GPU | {"PATH": f"{home}/bin:{os.environ['PATH']}", "PYTHONPATH": f"{home}/bin"}
    report = run("gpus", "--notiming", env=env, status=1).out
    assert "Tesla V100, 16384 MiB" in report and "FAILED: the driver has cards, but TensorFlow sees none" in report
    assert "exit status 9:\ndriver trouble" in report and report.endswith("2 checks failed.\n")


@pytest.mark.parametrize(
    ("capability", "tensorflow", "cudnn", "fault"),
    [
        ((7, 0), "2.22.0", "9.10.2.21", None),
        ((7, 0), "2.22.0", "9.11.0.98", "cuDNN 9.11 has dropped"),
        ((7, 5), "2.22.0", "9.17.0.1", None),
        ((5, 2), "2.15.1", "8.9.4.25", None),
        ((5, 2), "2.17.1", "8.9.7.29", "has no code for"),
        ((3, 7), "2.15.1", "8.9.4.25", "has no code for"),
    ],
)
def test_cards_against_libraries(capability, tensorflow, cudnn, fault):
    versions = {"TensorFlow": tensorflow, "nvidia-cudnn-cu12": cudnn}
    found = faults([Card("card", capability)] * 2, versions, driver_sees_cards=True)
    assert [fault in line for line in found] == ([True] if fault else [])
