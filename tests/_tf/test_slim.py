"""The one repair of tf-slim."""

import ast
import json
import sys
from pathlib import Path

import pytest
from conformance_suite import record_of
from processes import ROOT, program, run

from legacy_towers._tf import slim

BATCH_NORMS = ROOT / "tests/conformance/programs/batch_norms.py.txt"
ON_TENSORFLOW_1 = "\n".join(json.loads(record_of("batch_norms").read_text())["printed"]) + "\n"
IMPORT_IT = """
    sys.path.insert(0, ".")
    with lt.tf1_imports():
        import batch_norms
"""


@pytest.fixture
def old_module():
    Path("batch_norms.py").write_text(BATCH_NORMS.read_text())


def test_batch_norm_is_tensorflow_1s_under_tf1_imports_and_only_for_old_code(old_module):
    modern = """
    import tf_slim
    with tf.Graph().as_default():
        tf_slim.batch_norm(tf.ones([1, 1, 1, 1]), scale=True)
        print(tf.global_variables()[0].op.name)
    """
    assert run(program(IMPORT_IT + modern)).out == ON_TENSORFLOW_1 + "BatchNorm/beta\n"


def test_without_tf_keras_old_code_is_told_how_batch_norm_differs(old_module):
    done = run(program("\n    sys.modules['tf_keras'] = None" + IMPORT_IT))
    assert done.err.count("without tf-keras, slim.batch_norm differs") == 1
    assert done.out.startswith("plain beta gamma")


def test_slim_finds_every_name_that_it_uses_in_the_modules_that_have_lost_some():
    slim.repair_slim()
    slim.repair_metric_learning()

    used = set()
    for name, module in list(sys.modules.items()):
        if name.startswith("tf_slim."):
            for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
                is_moved = isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in slim._MOVED
                if is_moved and node.value.id in vars(module):
                    used.add((name, node.value.id, node.attr))
    assert len(used) > 100
    assert [use for use in used if not hasattr(getattr(sys.modules[use[0]], use[1]), use[2])] == []
