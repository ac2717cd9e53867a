"""Runs an old script as the main program, with TensorFlow 1's behaviour for the whole process."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cache, wraps
from pathlib import Path
from traceback import walk_stack
from types import ModuleType, TracebackType
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.util import deprecation, module_wrapper

from ..console import counted, note
from ..errors import Failure
from . import deletion
from .imports import OldLoader, tf1_imports
from .python2.evidence import is_python2_error
from .slim import use_core_batch_norm
from .source import PASS_PYTHON2

# The frames between the owner's lines, which Python would not have shown.
_LAUNCHERS = ("imports.py", "methods.py", "script.py", "source.py")
_LOGGING_MODULES = (__name__, "logging", "tensorflow.python.platform.tf_logging")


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
    # The script's own warnings are shown. Being told that TensorFlow 1 is deprecated helps no one here.
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    module_wrapper._PER_MODULE_WARNING_LIMIT = 0
    logger = logging.getLogger("tensorflow")
    logger.setLevel(logging.NOTSET)
    logger.addFilter(lambda record: not _is_tensorflows_deprecation(record))

    tf.disable_v2_behavior()
    use_core_batch_norm()
    _place_softly()


def _is_tensorflows_deprecation(record: logging.LogRecord) -> bool:
    """Scripts write to TensorFlow's logger too, so this looks at who called it."""
    message = str(record.msg)
    if " is deprecated" not in message and "Instructions for" not in message:
        return False
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    caller = next((module for module in modules if module not in _LOGGING_MODULES), "")
    return caller.partition(".")[0] in ("tensorflow", "tf_keras", "tf_slim")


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
