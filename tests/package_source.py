"""The package's own source, parsed, for the tests that keep its shape."""

import ast
from functools import cache
from importlib.util import resolve_name

from processes import ROOT

PACKAGE = ROOT / "legacy_towers"


@cache
def modules():
    """Each file's path in the package, its syntax tree, and the dotted name of each thing that it imports."""
    found = []
    for file in sorted(PACKAGE.rglob("*.py")):
        tree = ast.parse(file.read_text())
        package = ".".join(file.parent.relative_to(ROOT).parts)
        found.append((file.relative_to(PACKAGE).as_posix(), tree, dict(_imports(tree, package))))
    return found


def dotted_name(node, names):
    """The full name of an expression that starts from an import, or else ""."""
    if isinstance(node, ast.Attribute):
        start = dotted_name(node.value, names)
        return start and f"{start}.{node.attr}"
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "vars" and node.args:
        return dotted_name(node.args[0], names)
    return names.get(node.id, "") if isinstance(node, ast.Name) else ""


def _imports(tree, package):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((alias.asname or alias.name, f"{module}.{alias.name}") for alias in node.names)
