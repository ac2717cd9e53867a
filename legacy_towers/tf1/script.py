"""Runs an old script as the main program, with TensorFlow 1's behaviour for the whole process."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType, TracebackType

from .._tf import v1_behaviour
from ..console import note
from ..errors import Failure
from . import deletion
from .imports import OldLoader, tf1_imports
from .libraries import arithmetic
from .python2 import process
from .python2.evidence import is_python2_error
from .source import PASS_PYTHON2

# The frames between the user's lines, which Python would not have shown.
_LAUNCHERS = ("imports.py", "script.py", "source.py", "libraries/ragged.py", "evaluation.py")


def run_as_main(script: Path, arguments: Sequence[str], python2: bool) -> None:
    """Ends as Python would: with the script's own exit status, or with its traceback and status 1."""
    v1_behaviour.for_old_script()
    arithmetic.restore_old_rules()
    deletion.protect_folders()
    if python2:
        process.fetch_byte_strings()

    path = os.path.abspath(script)
    loader = OldLoader("__main__", path, python2)
    module = ModuleType("__main__")
    vars(module).update(__file__=path, __loader__=loader, __cached__=None)

    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    sys.modules["__main__"] = module
    try:
        with tf1_imports(python2):
            loader.exec_module(module)
    except Failure:
        raise
    except Exception as error:
        traceback = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        if not python2 and is_python2_error(error):
            note(f"This may be Python 2. {PASS_PYTHON2}")
        sys.exit(1)


def _without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    here = Path(__file__).parent
    hidden = {str(here / name) for name in _LAUNCHERS}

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
