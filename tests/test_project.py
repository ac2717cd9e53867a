"""The project's own shape: the direction of imports, and docs that stay true."""

import ast
import doctest
import inspect
import re
import runpy
import subprocess
import sys

import pytest
from processes import ROOT

import legacy_towers
from legacy_towers.recipes import MODELS

PACKAGE = ROOT / "legacy_towers"
# Each may import those before it.
LAYERS = ["cpu", "inputs", "checkpoints", "curves", "training", "script", "recipes", "commands", "__main__", "__init__"]


def imports(path):
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(package[: len(package) + 1 - node.level]) if node.level else []
            yield from (base + (node.module.split(".") if node.module else []) + [alias.name] for alias in node.names)


def test_imports_point_one_way():
    def rank(name):
        return LAYERS.index(name) if name in LAYERS else -1

    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts
        for name in imports(path):
            if name[0] == "legacy_towers":
                assert rank(name[1]) <= rank(own[0]), f"{path} imports {name}"
                assert not set(name[2:3]) & set(MODELS) - set(own), f"{path} knows the model {name[2]}"
            private = name[0] == "tensorflow" and name[1:2] in (["python"], ["core"])
            assert not private or own == ("compat",), f"{path} imports {name}"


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
    if name not in ("Options", "ScriptFlags", "Failure"):  # flags.md has the first two's fields
        words = [*inspect.signature(thing).parameters, *(vars(thing) if inspect.isclass(thing) else ())]
        assert [w for w in words if w[0] != "_" and not re.search(rf"\b{w}\b", documented[name])] == []


def test_docstring_examples():
    assert doctest.testmod(inspect.getmodule(legacy_towers.compare_curves)) == (0, 1)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("models/*/*.md"), ROOT / "data/README.md"]:
        for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page} links to {target}"
