"""Runs a notebook's cells in order, in IPython. Their output is printed, and the file is not changed."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._tf import patches
from ..console import note
from ..errors import Failure, require


@dataclass(frozen=True)
class Cell:
    number: int  # among the cells of code, from 1
    source: str
    may_fail: bool


@dataclass(frozen=True)
class Notebook:
    path: Path
    cells: list[Cell]
    is_python2: bool


def read(path: Path) -> Notebook:
    """Takes the formats of IPython 1 to today's Jupyter."""
    require("IPython", "notebook")
    nbformat = require("nbformat", "notebook")
    try:
        # Many a notebook has keys that the format's schema refuses, and Jupyter runs it all the same.
        text = json.dumps(json.loads(path.read_bytes()))
        content = nbformat.convert(nbformat.reader.reads(text), 4)
        kernel = content.metadata.get("kernelspec", {})
        language = content.metadata.get("language_info", {})
        code = [cell for cell in content.cells if cell.cell_type == "code"]
        tags = [cell.get("metadata", {}).get("tags", ()) for cell in code]
        cells = [
            Cell(number, cell.source, "raises-exception" in its_tags)
            for number, (cell, its_tags) in enumerate(zip(code, tags), 1)
            if "skip-execution" not in its_tags
        ]
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError, nbformat.ValidationError) as error:
        raise Failure(f"{path} is not a Jupyter notebook ({str(error).partition(chr(10))[0]}).") from None

    name = str(kernel.get("language") or language.get("name") or "python")
    if not name.lower().startswith("python"):
        raise Failure(f"{path} is a notebook in {name}, not in Python.")
    version = str(language.get("version") or str(kernel.get("name")).removeprefix("python"))
    return Notebook(path.absolute(), cells, is_python2=version.startswith("2"))


def run(notebook: Notebook, arguments: Sequence[str]) -> None:
    """In the notebook's folder, as Jupyter would. It stops at the first cell that fails."""
    patches.WORKING_FOLDER(notebook.path.parent)
    sys.argv = [str(notebook.path), *arguments]
    sys.path.insert(0, os.getcwd())

    shell = _new_shell()
    for cell in notebook.cells:
        result = shell.run_cell(cell.source, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        if isinstance(error, KeyboardInterrupt):
            raise error
        if isinstance(error, SystemExit):
            if cell != notebook.cells[-1]:
                note(f"Cell {cell.number} called sys.exit, so the cells after it were not run.")
            raise error
        if error and not cell.may_fail:
            raise Failure(f"{notebook.path.name}, cell {cell.number}: {type(error).__name__}: {error}")


def _new_shell() -> Any:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Shell(InteractiveShell):
        def enable_gui(self, gui: str | None = None) -> None:
            """`%matplotlib` asks for an event loop, and there is no window."""

        def _showtraceback(self, kind: Any, error: Any, lines: list[str]) -> None:
            if kind is not SystemExit:
                note(self.InteractiveTB.stb2text(lines))

    patches.WARNING_FILTER("ignore", message="To exit: use")
    patches.PLOT_BACKEND.set_default("agg")
    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"colors": "nocolor"}})
    return Shell.instance(config=config)
