"""Sessions and saved graphs under `legacy-towers run`, against what the same programs gave on TensorFlow 1.15."""

import numpy as np
from processes import ROOT, run

PROGRAMS = ROOT / "tests/conformance/programs"
RECORDED = ROOT / "tests/conformance/recorded"


def test_a_saved_graph_with_batch_norm_imports_and_keeps_its_other_shapes():
    process = run("run", PROGRAMS / "saved_graph.py.txt", "load", RECORDED / "saved_graph.meta")
    np.testing.assert_allclose(
        np.loadtxt(process.out.splitlines()), np.loadtxt(RECORDED / "saved_graph.txt"), rtol=1e-4
    )
