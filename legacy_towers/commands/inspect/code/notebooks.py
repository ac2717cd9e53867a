"""A notebook's code cells, read as one Python file."""

import ast
import json
import re
from pathlib import Path
from typing import Any

from ....errors import Failure
from ....tf1 import outline
from ....tf1.python2.evidence import Evidence, python2_evidence
from .sources import Source

# IPython's own lines: `%magic`, `!command`, `name = !command` and `name?`.
_IPYTHON_LINE = re.compile(
    r"^([ \t]*)(?:(?:\w+ *= *)?[%!](?:.*\\\n)*.*|\?.*|[\w.]+\?+|(?:cd|ls|pip|pwd)\b[^=(\n]*)$", re.M
)
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture|prun)")


def read_notebook(path: Path) -> Source:
    cells, is_python2 = _load(path)
    body: list[ast.stmt] = []
    starts: list[int] = []
    signs = [Evidence(1, "its kernel is Python 2", certain=True)] if is_python2 else []
    line = 1
    for number, text in enumerate(cells, 1):
        tree, sign = _parse_cell(text, f"{path}, cell {number},")
        body += ast.increment_lineno(tree, line - 1).body
        signs += [Evidence(sign.line + line - 1, sign.what, sign.certain)] if sign else []
        starts.append(line)
        line += text.count("\n") + 1

    strongest = max(signs, key=lambda sign: sign.certain, default=None)
    return Source(path, ast.Module(body, []), strongest, starts)


def _parse_cell(text: str, name: str) -> tuple[ast.Module, Evidence | None]:
    """A line that starts with % may also be the rest of an expression, so the cell is first tried as it is."""
    source = text.encode(errors="replace")
    try:
        tree = outline.parse_source(source, name)
    except Failure:
        plain = _IPYTHON_LINE.sub(lambda found: f"{found[1]}pass" + "\n" * found[0].count("\n"), text)
        source = plain.lstrip(" \t").encode(errors="replace")
        tree = outline.parse_source(source, name)
    return tree, python2_evidence(source)


def _load(path: Path) -> tuple[list[str], bool]:
    """The text of each code cell, which is empty if it is not Python, and whether the kernel is Python 2."""
    try:
        notebook = json.loads(path.read_bytes())
        sheets = notebook.get("worksheets", [notebook])  # format 3 had several
        cells = [_python_of(cell) for sheet in sheets for cell in sheet["cells"] if cell["cell_type"] == "code"]

        about = notebook.get("metadata", {})
        version = about.get("language_info", {}).get("version") or about.get("kernelspec", {}).get("name")
        return cells, str(version).removeprefix("python").startswith("2")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Failure(f"{path} cannot be read as a notebook.") from None


def _python_of(cell: dict[str, Any]) -> str:
    text = "".join(cell.get("source", cell.get("input", "")))
    return "" if _OTHER_LANGUAGE.match(text) else text
