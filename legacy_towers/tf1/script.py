"""Runs an old script as the main program, with TensorFlow 1's behaviour for the whole process."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cache, wraps
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession

from .._tf import notices, patches
from ..console import counted, note
from ..errors import Failure
from . import deletion
from .imports import OldLoader, tf1_imports
from .python2.evidence import is_python2_error
from .source import PASS_PYTHON2

# The frames between the user's lines, which Python would not have shown.
_LAUNCHERS = ("imports.py", "script.py", "source.py")


def run_as_main(script: Path, arguments: Sequence[str], python2: bool) -> None:
    """Ends as Python would: with the script's own exit status, or with its traceback and status 1."""
    _behave_as_tensorflow_1()
    deletion.protect_folders()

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


def _behave_as_tensorflow_1() -> None:
    notices.log_all_but_notices()
    patches.V1_BEHAVIOUR()
    _place_softly()


def _place_softly() -> None:
    """Makes every session, a Supervisor's too, run an op on another device where the one it names is absent."""
    start = BaseSession.__init__

    @wraps(start)
    def start_softly(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
        soft = tf.ConfigProto()
        if config is not None:
            soft.CopyFrom(config)
        soft.allow_soft_placement = True
        start(session, target, graph, soft)
        _move_from_absent_devices(session)

    BaseSession.__init__ = start_softly


def _move_from_absent_devices(session: Any) -> None:
    """Soft placement alone gives up where a queue or variable and the op that uses it name different devices."""
    if session.sess_str:  # asking a cluster for its devices would wait for every task
        return
    present = Counter(device.device_type for device in session.list_devices())

    gpus_wanted = 0
    for operation in session.graph.get_operations():
        spec = tf.DeviceSpec.from_string(operation.device)
        index = spec.device_index or 0
        if spec.device_type not in ("CPU", "GPU") or index < present[spec.device_type]:
            continue
        if spec.device_type == "GPU":
            gpus_wanted = max(gpus_wanted, index + 1)

        # CPUs can be absent too: "/cpu" inside "/gpu:1" names CPU 1.
        kind = spec.device_type if present[spec.device_type] else "CPU"
        operation._set_device(spec.replace(device_type=kind, device_index=index % present[kind]))

    if gpus_wanted:
        asked = counted(gpus_wanted, "GPU")
        _note_once(f"the script asks for {asked} and has {present['GPU']}, so its ops share the devices.")


_note_once = cache(note)
