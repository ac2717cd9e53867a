"""Runs commands and scripts as real processes, forked from one that has already imported TensorFlow."""

import ctypes
import multiprocessing
import os
import resource
import runpy
import sys
import tempfile
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = {
    "captcha": ROOT / "models/captcha/captcha_multi_gpu_train.py",
    "capsnet": ROOT / "models/capsnet/distributed_train.py",
    "face": ROOT / "models/face/multi_gpu_train.py",
    "crnn": ROOT / "models/crnn/train_multi_gpus.py",
}
PATIENCE = 900

os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["preload"])


def _child(words, cwd, outputs, env, file_limit, memory_room, network, as_typed):
    os.chdir(cwd)
    if "--python2" in words:  # or `run` would start this process's own command again
        os.environ["PYTHONHASHSEED"] = "0"
    os.environ.update(env)
    for descriptor, path in zip((1, 2), outputs):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    if as_typed:
        os.dup2(1, 2)
        sys.stdout.reconfigure(line_buffering=True)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    if memory_room:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + memory_room,) * 2)
    if network:
        assert ctypes.CDLL(None).setns(os.open(network, os.O_RDONLY), 0) == 0
    if words[0].endswith(".py"):
        sys.argv = words
        if as_typed:
            sys.path.insert(0, str(Path(words[0]).resolve().parent))
        runpy.run_path(words[0], run_name="__main__")
    else:
        sys.argv = ["legacy-towers", *words]
        runpy.run_module("legacy_towers", run_name="__main__")


class Process:
    """`legacy-towers WORDS`, or a script if the first word is one.

    With `as_typed`, `out` has both streams in the order that a terminal shows, and a script finds the files beside it.
    """

    def __init__(self, *words, cwd=".", env=(), file_limit=None, memory_room=None, network=None, as_typed=False):
        self._scratch = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._scratch.name, name) for name in ("out", "err")]
        for path in self._outputs:
            path.touch()
        arguments = [str(word) for word in words], Path(cwd).resolve(), self._outputs, dict(env)
        options = file_limit, memory_room, network, as_typed
        self._process = _forks.Process(target=_child, args=(*arguments, *options), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    out = property(lambda self: self._outputs[0].read_text())
    err = property(lambda self: self._outputs[1].read_text())
    status = property(lambda self: self._process.exitcode)

    def signal(self, number):
        if self.status is None:
            os.kill(self.pid, number)

    def wait_until(self, condition, patience=PATIENCE):
        """Returns whether the condition came true while the process lived."""
        deadline = time.monotonic() + patience
        while not condition():
            if self.status is not None:
                return False
            assert time.monotonic() < deadline, self.err
            time.sleep(0.002)
        return True

    def join(self):
        self._process.join(PATIENCE)
        if self.status is None:
            self._process.kill()
        return self

    def wait(self, status=0):
        self.join()
        assert status is None or self.status == status, f"exit status {self.status}\n{self.out}\n{self.err}"
        assert "Traceback" not in self.err, self.err
        return self


def run(*words, status=0, **options):
    return Process(*words, **options).wait(status)


def refusal(*words, status=1, **options):
    """The one message of a command that must fail."""
    (message,) = [line for line in run(*words, status=status, **options).err.splitlines() if line.startswith("error: ")]
    return message


def program(body, name="program.py"):
    """Writes a user's script, which may use `toy`, and returns its path."""
    preamble = "import os, signal, sys\nimport numpy as np, tensorflow.compat.v1 as tf, legacy_towers as lt, toy\n"
    Path(name).write_text(preamble + textwrap.dedent(body))
    return Path(name)
