"""The list of process-wide patches is whole and true, and fits the installed TensorFlow."""

import ast
import json
import mmap
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
import tensorflow as tf
from package_source import dotted_name, modules
from processes import ROOT, run

from legacy_towers._tf import patches
from legacy_towers._tf.patches import By


def of_kind(kind):
    return [patch for patch in patches.ALL if isinstance(patch, kind)]


@pytest.mark.parametrize("patch", of_kind(patches.Attributes), ids=lambda patch: patch.targets[0])
def test_every_patched_attribute_exists(patch):
    if patch in (patches.CLOUDPICKLE, patches.JOBLIB_CLOUDPICKLE):  # joblib uses one or the other
        pytest.importorskip(*patch.modules())
    places = list(patch.places())
    assert isinstance(patch, patches.Additions) or [name for holder, name in places if not hasattr(holder, name)] == []


def test_a_patch_whose_target_has_gone_fails(monkeypatch):
    monkeypatch.setattr(patches, "ALL", [])
    with pytest.raises(AttributeError, match="no_such_name"):
        patches.Attributes(By.RUN, "json:no_such_name").apply(lambda original: None)


def test_every_setting_exists():
    assert all(callable(resolve_name(setting.targets[0])) for setting in of_kind(patches.Setting))


def test_tensorflow_still_reads_every_variable():
    variables = [variable for variable in of_kind(patches.Variable) if variable.by != By.RUN]
    # Grappler puts the name of each of its lists together from parts.
    unread = {re.sub(r"(?<=REWRITE_)\w+", "", variable.targets[0]).encode() for variable in variables}
    folder = Path(tf.__file__).parent
    for path in (folder / "__init__.py", *sorted(folder.glob("libtensorflow*"), reverse=True)):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            unread = {name for name in unread if content.find(name) < 0}
    assert unread == set()


def test_every_patch_is_applied_somewhere_and_named_in_the_docs():
    used = {dotted_name(node, names) for _, tree, names in modules() for node in ast.walk(tree)}
    listed = [name for name, value in vars(patches).items() if isinstance(value, patches.Patch)]
    assert len(listed) == len(patches.ALL)
    assert [name for name in listed if f"legacy_towers._tf.patches.{name}" not in used] == []

    page = (ROOT / "docs/architecture.md").read_text()
    section = page.partition("## Process-wide changes")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"`([A-Z][A-Z_0-9]+)`(?=[^|]*\|$)", section, re.MULTILINE)) == sorted(listed)


_SETTERS = re.compile(
    r"os\.(environ\.(setdefault|update|pop)|putenv|register_at_fork|chdir|umask)|warnings\.filterwarnings|signal\.signal"
    r"|gc\.(set_\w+|freeze|disable)|numpy\.(seterr|set_printoptions)|logging\.(basicConfig|disable)|sys\.set\w+"
    r"|tensorflow\.compat\.v\d\.(config\.(\w+\.)?set_\w+|(config\.experimental\.)?(en|dis)able_\w+)"
)
# A script's own state, which we set up for it. The docs list these too.
_OUTSIDE_THE_LIST = {"sys.argv", "sys.path", "sys.meta_path", "sys.modules", "absl.flags.FLAGS"}


def changed_by(node, names):
    """The dotted name of what a piece of code changes in another library, if it does."""
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store | ast.Del):
        return dotted_name(node, names)
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store | ast.Del):
        return dotted_name(node.value, names)
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "setattr":
        return dotted_name(node.args[0], names)
    if isinstance(node, ast.Call) and _SETTERS.fullmatch(dotted_name(node.func, names)):
        return dotted_name(node.func, names)
    return ""


def test_no_code_goes_round_the_list():
    found = set()
    for path, tree, names in modules():
        changed = {changed_by(node, names) for node in ast.walk(tree)} - {""}
        if path != "_tf/patches.py":
            found |= {(path, name) for name in changed - _OUTSIDE_THE_LIST if not name.startswith("legacy_towers")}
    assert found == set()


WATCH = """
import json, sys, types
import numpy as np, tensorflow.compat.v1 as tf, tf_keras, tf_slim, toy, legacy_towers as lt
from legacy_towers._tf import patches
from legacy_towers.commands import run

def functions():
    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType and not name.startswith(("legacy_towers", "__m")):
            classes = [value for value in vars(module).values() if type(value) is type]
            for holder in (module, *classes):
                yield from (((holder, key), value) for key, value in vars(holder).items())

def is_ours(value):
    made_in = getattr(value, "__code__", None) or getattr(getattr(value, "func", None), "__code__", None)
    return "legacy_towers" in (made_in.co_filename if made_in else type(value).__module__)

before = dict(functions())
applied_before = set(patches.APPLIED)
{action}
changed = {{place for place, value in functions() if value is not before.get(place, value) and is_ours(value)}}
applied = patches.APPLIED - applied_before
listed = {{place for patch in applied if isinstance(patch, patches.Attributes) for place in patch.places()}}
print(json.dumps([len(changed), list(map(str, changed - listed)), [patch.by.value for patch in applied]]))
"""


@pytest.mark.parametrize(
    ("action", "appliers"),
    [
        ("with lt.tf1_imports(): pass", By.OLD_CODE),
        ("open('old.py', 'w').close(); run.run(['old.py'])", By.COMMANDS | By.OLD_CODE | By.RUN),
        ("toy.train(1, deterministic=True)", By.MODELS | By.TRAINING),
    ],
    ids=["tf1_imports", "run", "training"],
)
def test_what_a_process_finds_changed_is_what_the_list_says(action, appliers):
    Path("watch.py").write_text(WATCH.format(action=action))
    changed, unlisted, applied_by = json.loads(run("watch.py").out.splitlines()[-1])
    assert changed > 5 and unlisted == []
    assert all(By(value) & appliers for value in applied_by)
