"""Which of TensorFlow 1's names we offer, and which ones a file wants. Nothing here runs the user's code."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

from .._tf.originals import Absent
from . import wheels
from .missing import MissingModule
from .names import views_for
from .python2 import syntax
from .python2.evidence import python2_evidence


@dataclass(frozen=True)
class MissingUse:
    """Where a file first uses a TensorFlow name that we do not offer, or cannot check."""

    line: int
    name: str  # in full, such as tensorflow.contrib.rnn.NASCel
    message: str  # names the nearest replacement
    is_certain: bool = True  # False if only 1.15's sources could tell, and they have not been fetched


def first_missing(name: str) -> str | None:
    """The shortest start of a dotted name, such as `tensorflow.contrib.crf.crf_decode`, that we lack."""
    views = views_for(python2=False)
    path, *parts = name.split(".")
    found: object = views.view(path)
    for part in parts:
        # Only modules are checked: an attribute of a class or a value is not ours to offer.
        if not isinstance(found, ModuleType):
            break
        path = f"{path}.{part}"
        if path in views.table:
            found = views.view(path)
        elif hasattr(found, part):
            found = getattr(found, part)
        else:
            try:
                found = views.module(path)
            except MissingModule:
                return path
        if isinstance(found, type) and issubclass(found, Absent):
            return path
    return None


def missing_names(source: bytes, path: str) -> list[MissingUse]:
    """The TensorFlow names in a file that we lack, each at its first use. Raises SyntaxError if it is not Python."""
    evidence = python2_evidence(source)
    tree = syntax.parse(source, path) if evidence and evidence.certain else ast.parse(source, path)

    uses: dict[str, MissingUse] = {}
    for line, name in sorted(set(_tensorflow_names(tree))):
        if use := _judge(line, name):
            uses.setdefault(use.name, use)
    return list(uses.values())


def _judge(line: int, name: str) -> MissingUse | None:
    try:
        with wheels.without_fetching():
            missing = first_missing(name)
            return MissingUse(line, missing, views_for(python2=False).explain_missing(missing)) if missing else None
    except wheels.NotFetched:
        return MissingUse(line, name, "", is_certain=False)


def _tensorflow_names(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Each use of TensorFlow, followed through imports and through assignments such as `slim = tf.contrib.slim`."""
    aliases: dict[str, str] = {}
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.Attribute)]
    for node in sorted(nodes, key=lambda node: node.lineno):
        names = []
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                aliases[alias.asname or top] = alias.name if alias.asname else top
                names.append(alias.name)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                aliases[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                names.append(f"{node.module}.{alias.name}".removesuffix(".*"))
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            aliases[node.targets[0].id] = _dotted(node.value, aliases)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            names.append(_dotted(node, aliases))

        yield from ((node.lineno, name) for name in names if name.startswith("tensorflow."))


def _dotted(node: ast.expr, aliases: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value, aliases)}.{node.attr}"
    return aliases.get(node.id, "") if isinstance(node, ast.Name) else ""
