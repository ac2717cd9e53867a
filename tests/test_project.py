"""The project's own shape: what importing it does, and docs that stay true."""

import doctest
import inspect
import re
import runpy
import subprocess
import sys

import pytest
from processes import ROOT

import legacy_towers


def test_importing_changes_nothing_global():
    check = """
import tensorflow as tf, tf_slim, os
from absl import flags
before = set(flags.FLAGS), dict(os.environ)
from legacy_towers import *
assert before == (set(flags.FLAGS), dict(os.environ)) and tf.executing_eagerly()
"""
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_flag_reference_is_current():
    page = runpy.run_path(ROOT / "docs/write_flags.py")["page"]
    assert (ROOT / "docs/flags.md").read_text() == page(), "run: python docs/write_flags.py"


@pytest.mark.parametrize("name", legacy_towers.__all__)
def test_the_api_reference_names_every_export_and_argument(name):
    sections = re.split(r"^## ", (ROOT / "docs/api.md").read_text(), flags=re.MULTILINE)[1:]
    documented = {word: section for section in sections for word in re.findall(r"`(\w+)`", section.splitlines()[0])}
    assert documented.keys() == set(legacy_towers.__all__)
    thing = getattr(legacy_towers, name)
    if name not in ("Options", "ScriptFlags", "Failure", "UnusableExample"):  # flags.md has the first two's fields
        words = [*inspect.signature(thing).parameters, *(vars(thing) if inspect.isclass(thing) else ())]
        assert [w for w in words if w[0] != "_" and not re.search(rf"\b{w}\b", documented[name])] == []


def test_docstring_examples():
    assert doctest.testmod(inspect.getmodule(legacy_towers.compare_curves)) == (0, 1)


def test_keras_is_imported_only_once_it_is_used():
    check = """
import sys
from legacy_towers import runtime
runtime.start_tensorflow()
import tensorflow as tf, legacy_towers.training.trainer
assert "keras" not in sys.modules
from tensorflow.keras.optimizers import SGD
assert SGD is tf.keras.optimizers.SGD
"""
    subprocess.run([sys.executable, "-c", check], check=True)
