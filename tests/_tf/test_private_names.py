"""A new TensorFlow may change any private name, so all that we use are in one package."""

import ast
import re

from package_source import modules

# tf1/names has tables of the names that old code uses, and tf1/contrib stands in for a part of TensorFlow itself.
ALLOWED = ("_tf/", "tf1/names/", "tf1/contrib/")
PRIVATE_MODULE = re.compile(r"(tensorflow\.(python|core|compiler|tsl)|(tf_)?keras\.src)\b")
PYTHONS_OWN = {"_Unpickler", "_asdict", "_exit", "_fields", "_getframe", "_make", "_replace"}
THE_OLD_CRNNS = {"_infer"}


def others():
    return [module for module in modules() if not module[0].startswith(ALLOWED)]


def test_private_modules_are_named_only_in_tf():
    found = set()
    for path, tree, imported in others():
        texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
        found |= {(path, name) for name in (*imported.values(), *map(str, texts)) if PRIVATE_MODULE.match(name)}
    assert found == set()


def test_private_attributes_are_used_only_in_tf():
    """An attribute is ours if one of our classes or functions has that name, or a class of ours defines it."""
    nodes = [(path, node) for path, tree, _ in others() for node in ast.walk(tree)]
    ours = {name for _, node in nodes if isinstance(node, ast.ClassDef) for name in defined_in(node)}
    ours |= {node.name for _, node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    found = {(path, name) for path, node in nodes if (name := private_attribute(node))}
    assert {(path, name) for path, name in found if name not in ours | PYTHONS_OWN | THE_OLD_CRNNS} == set()


def defined_in(definition):
    for node in ast.walk(definition):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def private_attribute(node):
    name = ""
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
        name = node.attr
    elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
        name = getattr(node.args[1], "value", "")
    return name if isinstance(name, str) and re.fullmatch(r"_[A-Za-z]\w*", name) else ""
