"""What a file of old code defines, read without running it, and digests that tell whether it was edited.

A digest is of the syntax alone. Comments, docstrings, layout, line endings and Python's version do not change it.
"""

import ast
import hashlib
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Failure
from .python2 import syntax
from .python2.evidence import python2_evidence

# The name of the part that holds all that is outside functions.
TOP_LEVEL = "its top level"

_NOT_SYNTAX = ("ctx", "kind", "type_comment", "type_ignores")


@dataclass(frozen=True)
class Constant:
    """A value that a file gives to a name: by assignment, as a flag's default, or as an argument."""

    value: Any
    is_literal: bool
    digest: str


@dataclass(frozen=True)
class Outline:
    """One file.

    Attributes:
        constants: Those that were asked for.
        parts: The digest of each function and method, and of the top level. The constants' values are left out.
    """

    constants: dict[str, Constant]
    parts: dict[str, str]


def parse(path: Path) -> ast.Module:
    return parse_source(path.read_bytes(), str(path))


def parse_source(source: bytes, name: str) -> ast.Module:
    """Reads either Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return ast.parse(source, name)
            except SyntaxError:
                if not python2_evidence(source):
                    raise
                return syntax.parse(source, name)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise Failure(f"{name} cannot be read as Python: {error}.") from None


def defined_names(tree: ast.Module) -> set[str]:
    """Its functions, classes, variables and flags."""
    nodes = list(ast.walk(tree))
    definitions = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    settings = {name for node in nodes for name, _ in _settings(node)}
    return definitions | stored | imported | settings


def outline(tree: ast.Module, constant_names: Collection[str]) -> Outline:
    places: dict[str, list[ast.AST]] = {}
    for node in ast.walk(tree):
        for name, place in [*_settings(node), *_arguments(node)]:
            if name in constant_names:
                places.setdefault(name, []).append(place)

    constants = {name: _constant(name, found) for name, found in places.items()}
    left_out = {place for found in places.values() for place in found}
    parts = {name: _digest(name, nodes, left_out) for name, nodes in _parts(tree).items()}
    return Outline(constants, parts)


def _settings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """`NAME = value`, `self.name = value`, and the default of an argparse or TensorFlow flag."""
    if isinstance(node, ast.Assign) and len(node.targets) == 1:
        yield _last_name(node.targets[0]), node.value
    if not isinstance(node, ast.Call) or not node.args or not isinstance(node.args[0], ast.Constant):
        return

    function = _last_name(node.func)
    name = str(node.args[0].value).lstrip("-")
    if function == "add_argument":
        yield from ((name, keyword) for keyword in node.keywords if keyword.arg == "default")
    elif function.startswith("DEFINE_") and len(node.args) > 1:
        yield name, node.args[1]


def _arguments(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """A call's first argument goes by the function's name, as `f()`. A literal keyword argument goes by `name=`."""
    if not isinstance(node, ast.Call):
        return
    if node.args:
        yield f"{_last_name(node.func)}()", node.args[0]
    for keyword in node.keywords:
        if isinstance(keyword.value, ast.Constant):
            yield f"{keyword.arg}=", keyword


def _last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _constant(name: str, places: list[ast.AST]) -> Constant:
    """Of a name that is given two values, only running the file tells which one counts."""
    values: list[Any] = [place.value if isinstance(place, ast.keyword) else place for place in places]
    digest = _digest(name, values, ())
    if len({_spell(value, ()) for value in values}) > 1:
        return Constant(None, False, digest)
    try:
        return Constant(ast.literal_eval(values[0]), True, digest)
    except (ValueError, TypeError):
        return Constant(None, False, digest)


def _parts(tree: ast.Module) -> dict[str, list[Any]]:
    parts: dict[str, list[Any]] = {TOP_LEVEL: []}
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef):
            parts.setdefault(statement.name, []).append(statement)
        elif isinstance(statement, ast.ClassDef):
            parts[TOP_LEVEL] += [statement.name, *statement.bases, *statement.decorator_list]
            for member in statement.body:
                name = f"{statement.name}.{member.name}" if isinstance(member, ast.FunctionDef) else TOP_LEVEL
                parts.setdefault(name, []).append(member)
        else:
            parts[TOP_LEVEL].append(statement)
    return parts


def _digest(name: str, nodes: list[Any], left_out: Collection[ast.AST]) -> str:
    spelling = f"{name} {_spell(nodes, left_out)}"
    return hashlib.sha256(spelling.encode()).hexdigest()[:10]


def _spell(node: Any, left_out: Collection[ast.AST]) -> str:
    """Unlike `ast.dump`, it omits empty fields, which each version of Python adds to."""
    if isinstance(node, list):
        items = [_spell(item, left_out) for item in node]
        return ",".join(filter(None, items))
    if not isinstance(node, ast.AST):
        return "" if node is None else ascii(node)

    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or node in left_out:
        return ""
    fields = {name: _spell(value, left_out) for name, value in ast.iter_fields(node) if name not in _NOT_SYNTAX}
    filled = [f"{name}={text}" for name, text in sorted(fields.items()) if text]
    return f"{type(node).__name__}({';'.join(filled)})"
