"""The four models use only what a user's model can."""

import ast
from importlib.util import resolve_name

import pytest
from processes import ROOT

import legacy_towers
from legacy_towers.recipes import MODELS

CORE = {"towers", "training", "distributed", "runs", "checkpoints"}


def private_imports(source, package):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            found += [f"{module}.{alias.name}" for alias in node.names]

    from_the_core = [name for name in found if name.startswith("legacy_towers.") and name.split(".")[1] in CORE]
    return [name for name in from_the_core if name.rpartition(".")[2] not in legacy_towers.__all__]


@pytest.mark.parametrize("model", MODELS)
def test_a_model_imports_only_public_names_from_the_core(model):
    files = list((ROOT / "legacy_towers/recipes" / model).glob("*.py"))
    assert files
    for file in files:
        assert private_imports(file.read_text(), f"legacy_towers.recipes.{model}") == [], file


@pytest.mark.parametrize(
    "source",
    [
        "from ...runs import description",
        "from ... import checkpoints",
        "import legacy_towers.towers.ema",
        "def f():\n from ...towers.variables import by_name",
    ],
)
def test_every_spelling_of_a_private_import_is_found(source):
    assert private_imports(source, "legacy_towers.recipes.face")
