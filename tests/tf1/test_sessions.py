"""Sessions and saved graphs under `legacy-towers run`, against what the same programs gave on TensorFlow 1.15."""

import json
from pathlib import Path

import numpy as np
import pytest
from processes import run

PROGRAMS = Path(__file__).parent / "programs"
RECORDED = Path(__file__).parent / "recorded"


@pytest.mark.parametrize("flags", [[], pytest.param(["--nocpu_kernels"], marks=pytest.mark.slow)])
def test_rewriting_a_sessions_graph_changes_no_result(flags):
    run("run", *flags, PROGRAMS / "sessions.py.txt", "results.json")
    ours = json.loads(Path("results.json").read_text())
    for case, recorded in json.loads((RECORDED / "sessions.json").read_text()).items():
        np.testing.assert_allclose(ours[case], recorded, rtol=1e-4, err_msg=case)


def test_a_saved_graph_with_batch_norm_imports_and_keeps_its_other_shapes():
    process = run("run", PROGRAMS / "saved_graph.py.txt", "load", RECORDED / "saved_graph.meta")
    np.testing.assert_allclose(
        np.loadtxt(process.out.splitlines()), np.loadtxt(RECORDED / "saved_graph.txt"), rtol=1e-4
    )
