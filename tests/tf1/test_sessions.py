"""Sessions and saved graphs under `legacy-towers run`, against what the same programs gave on TensorFlow 1.15."""

from pathlib import Path

import numpy as np
from processes import ROOT, run

PROGRAMS = ROOT / "tests/conformance/programs"
RECORDED = ROOT / "tests/conformance/recorded"


def test_a_saved_graph_with_batch_norm_imports_and_keeps_its_other_shapes():
    process = run("run", PROGRAMS / "saved_graph.py.txt", "load", RECORDED / "saved_graph.meta")
    np.testing.assert_allclose(
        np.loadtxt(process.out.splitlines()), np.loadtxt(RECORDED / "saved_graph.txt"), rtol=1e-4
    )


def test_a_variable_starts_from_a_resource_variables_initialized_value():
    Path("old.py").write_text("""
import tensorflow as tf
w = tf.get_variable("w", initializer=3.0, use_resource=True)
twice = tf.Variable(w.initialized_value() * 2)
session = tf.Session()
session.run(twice.initializer)
print(session.run(twice))
w.load(5.0, session)
session.run(twice.initializer)
print(session.run(twice))
""")
    assert run("run", "old.py").out.split() == ["6.0", "10.0"]
