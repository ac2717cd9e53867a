"""`run --verify`: the program runs in a process group of its own, which is ended at its first training step.

This process only watches. It reads the old run first, and compares last, on a TensorFlow that nothing has patched.
"""

import fcntl
import os
import select
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from .. import runtime
from .._tf import patches
from ..checkpoints import find
from ..console import note, say
from ..tf1 import overlay
from .settings import RunSettings
from .snapshot import put_back_afterwards
from .watched import PROCESS, STEP, WATCHER


def fork_if_verifying(settings: RunSettings) -> RunSettings:
    """Returns only in the process that is to run the program, with its settings. This one exits with the verdict."""
    if not settings.verify:
        return settings
    old_run = Path(settings.verify)
    folder = (old_run if old_run.is_dir() else old_run.parent).resolve()
    scratch = Path(tempfile.mkdtemp(prefix="legacy-towers-verify-")).resolve()

    # A fork is safe only before TensorFlow has run, so a second launch is made ready too.
    jobs = []
    for name in ("fresh", "resuming"):
        job = _Job(scratch / name, folder)
        if not job.pid:
            if settings.json:
                os.dup2(2, 1)
            return replace(settings, verify=str(folder), scratch=str(job.scratch))
        jobs.append(job)

    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        for job in jobs:
            stack.callback(job.end)
        for number in (signal.SIGTERM, signal.SIGHUP):
            patches.SIGNAL_HANDLER(number, lambda number, _frame: sys.exit(128 + number))
        is_same = _verify(settings, folder, *jobs)
    sys.exit(0 if is_same else 1)


def _verify(settings: RunSettings, folder: Path, fresh: "_Job", resuming: "_Job") -> bool:
    runtime.start_tensorflow()
    from ..verify.script.check import ScriptCheck, in_a_scripts_words
    from ..verify.verdict import UNDECIDED, Undecided, Verdict

    path = Path(settings.verify or "")
    try:
        check = ScriptCheck(path, settings.verify_train_op, settings.verify_feed)
        path = check.checkpoint

        # A script that found its own run finished would not train, so at first it finds none to resume.
        with put_back_afterwards(folder, fresh.scratch.parent):
            fresh.overlay.hide(folder / find.STATE_FILE)
            job = fresh.run()
            if not job.step.exists() and job.overlay.was_asked_for_hidden_file():
                note("the script did not train from a fresh start, so it is started again and may resume.")
                job = resuming.run()
        if not job.step.exists():
            ending = f"failed with exit status {job.status}" if job.status else "ended"
            raise Undecided(f"The script {ending} before any training step, so there was no step to check.")
        note("the script has built its training step, which is now compared with the old one")
        verdict = check.verdict(job.step)
    except Undecided as reason:
        verdict = Verdict(UNDECIDED, str(path), reasons=[str(reason)])
    say(in_a_scripts_words(verdict.as_json() if settings.json else str(verdict)))
    return bool(verdict)


class _Job:
    """A fork that waits until `run` lets it go on. Its `pid` is 0 in the fork itself."""

    def __init__(self, scratch: Path, protected: Path) -> None:
        scratch.mkdir()
        self.scratch = scratch
        self.step = scratch / STEP
        self.overlay = overlay.Overlay(scratch, protected)
        self.status: int | None = None

        waiting, self._go = os.pipe()
        self._ended, alive = os.pipe()
        self.pid = os.fork()
        if self.pid:
            os.close(waiting)
            os.close(alive)
            return

        # A shell's background jobs inherit `alive`, so it stays open until the last of them ends.
        os.close(self._go)
        os.set_inheritable(alive, True)
        os.setsid()
        if not os.read(waiting, 1):
            os._exit(0)

    def run(self) -> "_Job":
        """Until a step has been stored, or the program has ended."""
        with open(self.scratch / WATCHER, "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                self.overlay.begin()
                os.write(self._go, b"!")
                while not self.step.exists() and not self._has_ended():
                    pass
            finally:
                self.end()
        return self

    def end(self) -> None:
        """Kills the program, since its own clean-up might save a model that was never trained."""
        if not self.pid:
            return
        groups = {self.pid}
        with suppress(OSError):
            trainer = int((self.step / PROCESS).read_text())
            if os.getsid(trainer) == self.pid:  # as under `timeout`, which makes a group of its own
                groups.add(os.getpgid(trainer))
        for group in groups:
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)  # it may not have its group yet
            os.waitpid(self.pid, 0)
        self.pid = 0

    def _has_ended(self) -> bool:
        is_closed = bool(select.select([self._ended], [], [], 0.05)[0])
        if self.status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.status = os.waitstatus_to_exitcode(status) if pid else None
        if is_closed and self.status is None:
            select.select([], [], [], 0.05)
        return is_closed and self.status is not None
