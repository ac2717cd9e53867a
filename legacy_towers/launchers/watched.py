"""The side of `run --verify` that is in the program's own processes. watcher.py is the other."""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ..tf1 import overlay
from .settings import RunSettings

# In the scratch folder: the stored step, the id of the process that stored it, and the watcher's lock.
STEP = "step"
PROCESS = "process"
WATCHER = "watcher"


def protect_old_run(settings: RunSettings) -> None:
    """For each Python process of the program, as it starts."""
    overlay.redirect_python(overlay.Overlay(Path(settings.scratch or ""), Path(settings.verify or "")))


def stop_before_training(settings: RunSettings) -> None:
    """For each of them that imports TensorFlow."""
    from ..verify.script.capture import stop_at_first_step

    scratch = Path(settings.scratch or "")

    def hand_over(folder: Path) -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # a script may have put anything there
                stream.flush()
        (folder / PROCESS).write_text(str(os.getpid()))
        with suppress(OSError):  # another worker was quicker
            folder.rename(scratch / STEP)

        # To exit would let a shell script go on. The lock is free only if the watching process has died.
        with suppress(OSError), open(scratch / WATCHER) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        os._exit(1)

    overlay.redirect_tensorflow()
    stop_at_first_step(scratch, hand_over)
