"""Runs an old script or module as the main program."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from ..console import note
from ..errors import Failure
from ..tf1.imports import OldLoader, old_imports
from ..tf1.python2.evidence import is_python2_error
from ..tf1.source import PASS_PYTHON2
from .settings import RunSettings

# The frames between the user's lines, which Python would not have shown.
_HIDDEN = ("tf1/imports.py", "tf1/source.py", "tf1/libraries/ragged.py", "tf1/evaluation.py", "launchers/program.py")


def run_script(script: Path, arguments: Sequence[str], settings: RunSettings) -> None:
    path = os.path.abspath(script)
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    with _as_old_program(settings):
        _run_as_main(OldLoader("__main__", path, settings.dialect), __file__=path)


def run_module(name: str, arguments: Sequence[str], settings: RunSettings) -> None:
    sys.argv = ["-m", *arguments]
    sys.path.insert(0, os.getcwd())
    with _as_old_program(settings):
        spec = _find_main(name)
        sys.argv[0] = spec.origin or name
        _run_as_main(spec.loader, __file__=spec.origin, __spec__=spec, __package__=spec.parent)


def _find_main(name: str) -> ModuleSpec:
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise Failure(f"there is no module {name}.")
    return spec if spec.submodule_search_locations is None else _find_main(f"{name}.__main__")


def _run_as_main(loader: Any, **attributes: Any) -> None:
    module = ModuleType("__main__")
    vars(module).update(attributes, __loader__=loader, __cached__=None)
    sys.modules["__main__"] = module
    if isinstance(loader, OldLoader):
        loader.exec_module(module)
    else:
        exec(loader.get_code(attributes["__spec__"].name), vars(module))


@contextmanager
def _as_old_program(settings: RunSettings) -> Iterator[None]:
    """Ends as Python would: with the program's own exit status, or with its traceback and status 1."""
    try:
        with old_imports(settings.dialect):
            yield
    except Failure:
        raise
    except Exception as error:
        traceback = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        if not settings.python2 and is_python2_error(error):
            note(f"This may be Python 2. {PASS_PYTHON2}")
        sys.exit(1)


def _without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    package = Path(__file__).parent.parent
    hidden = {contextlib.__file__, *(str(package / name) for name in _HIDDEN)}

    entries = []
    while entry:
        file = entry.tb_frame.f_code.co_filename
        if file not in hidden and not file.startswith("<frozen importlib"):
            entries.append(entry)
        entry = entry.tb_next

    kept = None
    for entry in reversed(entries):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept
