"""The one place where a process applies the settings of `run`."""

import sys

from .. import runtime
from .._tf import patches
from ..tf1 import deletion, imports, installed
from ..tf1.libraries import arithmetic
from . import children, runners, sent_functions, watched
from .first_import import on_first_import
from .settings import RunSettings

# These import TensorFlow, and `start_tensorflow1` could not use one that was half imported.
_NEEDING_TENSORFLOW = ("tensorflow", "tf_slim", "tf_keras", "keras")


def prepare(settings: RunSettings, *, postpone_tensorflow: bool) -> None:
    """Makes this process one of the job's. If postponed, TensorFlow is set up when something first imports it."""
    children.pass_on(settings)
    if settings.verify:
        watched.protect_old_run(settings)
    if postpone_tensorflow:
        search_path = list(sys.path)
        on_first_import(_needs_tensorflow, lambda: _start_late(settings, search_path))
    else:
        start_tensorflow1(settings)

    arithmetic.restore_old_rules()
    deletion.protect_folders(children.job_start())
    installed.mark_as_old(settings.old_packages)
    runners.adapt(settings.dialect)
    sent_functions.adapt(settings.dialect)
    imports.make_process_old(settings.dialect)


def start_tensorflow1(settings: RunSettings) -> None:
    """Imports TensorFlow, and gives it TensorFlow 1's behaviour for the rest of the process."""
    runtime.start_tensorflow()
    from .._tf import v1_behaviour
    from ..tf1.python2 import process
    from .sessions import set_up_sessions

    set_up_sessions(settings)
    v1_behaviour.for_old_script()
    imports.adapt_tensorflow(settings.dialect)
    arithmetic.restore_old_rules()
    deletion.protect_from_tensorflow()
    if settings.python2:
        process.fetch_byte_strings()
    if settings.verify:
        watched.stop_before_training(settings)


def _needs_tensorflow(module: str) -> bool:
    is_ours = module.startswith("legacy_towers.")
    is_light = module.startswith(("legacy_towers.tf1.", "legacy_towers.launchers."))
    return module in _NEEDING_TENSORFLOW or (is_ours and not is_light)


def _start_late(settings: RunSettings, search_path: list[str]) -> None:
    """The program is already running. Its modules must not hide those that today's TensorFlow imports."""
    programs_path = sys.path
    programs_level = patches.tensorflow_logger.level
    sys.path = search_path
    try:
        start_tensorflow1(settings)
    finally:
        sys.path = programs_path
    patches.LOG_LEVEL(programs_level)
