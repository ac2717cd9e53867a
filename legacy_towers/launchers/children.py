"""Makes each Python process that a job starts go through `python.py`, with the job's settings.

A folder of small scripts named `python`, `python2` and so on comes first on PATH, and `sys.executable` is one of them.
The folder is on PYTHONPATH too, where its `sitecustomize` catches a process that was started by the real Python's path.
"""

import hashlib
import os
import shlex
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._tf import patches
from ..errors import Failure
from ..files import cache_home
from .settings import RunSettings

_PYTHON2_NAMES = ("python2", "python2.7")
_PYTHON3_NAMES = ("python3", *(f"python3.{minor}" for minor in (4, 5, 6, 7, sys.version_info.minor)))
PYTHON_NAMES = ("python", *_PYTHON2_NAMES, *_PYTHON3_NAMES)

_FOLDER_PREFIX = "legacy-towers-job-"
_PYTHON = sys.executable
_LAUNCHER = str(Path(__file__).with_name("python.py"))

# Any Python that the job starts reads this, so it is valid Python 2 too.
_SITECUSTOMIZE = """\
import os, sys

here = os.path.dirname(__file__)
if (sys.prefix, sys.version) == {python!a} and sys.orig_argv and {launcher!a} not in sys.orig_argv:
    os.execv(os.path.join(here, "python"), sys.orig_argv)

# Make way for the module of this name that this one hides, if there is one.
sys.path[:] = [folder for folder in sys.path if folder != here]
this = sys.modules.pop("sitecustomize")
import sitecustomize
"""


def python_command(settings: RunSettings) -> list[str]:
    """What stands for the word `python`."""
    return [_PYTHON, _LAUNCHER, settings.to_json()]


def begin_job() -> None:
    """Notes the time, so that every process of the job agrees on which files are older than it."""
    patches.JOB_START.set(repr(time.time()))


def job_start() -> float:
    return float(patches.JOB_START.set_default(repr(time.time())))


def fix_order_of_sets(settings: RunSettings) -> None:
    """Python 2 hashed a string alike in every launch. Python 3 must be told so as it starts, so it starts again."""
    if settings.python2 and not os.environ.get("PYTHONHASHSEED"):
        patches.HASH_SEED.set("0")
        os.execv(_PYTHON, [_PYTHON, *sys.orig_argv[1:]])


def pass_on(settings: RunSettings) -> None:
    """From now on, the processes that this one starts inherit the settings."""
    folder = _folder_with(_files_for(settings), Path(settings.scratch or cache_home()))
    patches.PATH.set(os.pathsep.join([str(folder), *_outside_jobs(os.environ.get("PATH", os.defpath))]))
    patches.PYTHON_PATH.set(os.pathsep.join([str(folder), *_outside_jobs(os.environ.get("PYTHONPATH", ""))]))

    python = str(folder / "python")
    patches.EXECUTABLE.apply(lambda _: python)
    if "multiprocessing.spawn" in sys.modules:  # it read `sys.executable` when it was imported
        patches.SPAWNED_EXECUTABLE(python)


def environment_outside_jobs() -> dict[str, str]:
    """For a process that is not to inherit the settings."""
    names = os.environ.keys() & {"PATH", "PYTHONPATH"}
    return {**os.environ, **{name: os.pathsep.join(_outside_jobs(os.environ[name])) for name in names}}


def _outside_jobs(search_path: str) -> list[str]:
    folders = search_path.split(os.pathsep) if search_path else []
    return [folder for folder in folders if not os.path.basename(folder).startswith(_FOLDER_PREFIX)]


def _files_for(settings: RunSettings) -> dict[str, str]:
    python = python_command(settings)
    python2 = python_command(replace(settings, python2=True))
    python3 = python_command(replace(settings, python2=False))
    commands = {
        "python": python,
        **dict.fromkeys(_PYTHON2_NAMES, python2),
        **dict.fromkeys(_PYTHON3_NAMES, python3),
        # `PYTHONPATH=. pytest` would miss `sitecustomize`.
        **dict.fromkeys(["pytest", "py.test"], [*python, "-m", "pytest"]),
    }
    files = {name: f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n' for name, command in commands.items()}
    files["sitecustomize.py"] = _SITECUSTOMIZE.format(python=(sys.prefix, sys.version), launcher=_LAUNCHER)
    return files


def _folder_with(files: dict[str, str], home: Path) -> Path:
    """It is kept, because a process that the job leaves in the background may still start others."""
    digest = hashlib.sha256(ascii(files).encode()).hexdigest()[:16]
    folder = home / "launchers" / f"{_FOLDER_PREFIX}{digest}"
    if not folder.is_dir():
        with suppress(OSError):  # the cache is read-only, or another worker was quicker
            folder.parent.mkdir(parents=True, exist_ok=True)
            _write(files, folder.parent).rename(folder)
    if _can_launch(folder):
        return folder

    inherited = Path(os.environ.get("PATH", "").partition(os.pathsep)[0])
    is_the_same = inherited.name.startswith(f"{_FOLDER_PREFIX}{digest}")
    spare = inherited if is_the_same else _write(files, None, digest)
    if not _can_launch(spare):
        raise Failure(f"programs cannot be run from {folder.parent}. Set XDG_CACHE_HOME to a folder where they can.")
    return spare


def _write(files: dict[str, str], parent: Path | None, digest: str = "") -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"{_FOLDER_PREFIX}{digest}", dir=parent))
    for name, text in files.items():
        (folder / name).write_bytes(os.fsencode(text))
        (folder / name).chmod(0o755)
    return folder


def _can_launch(folder: Path) -> bool:
    is_usable = os.access(folder / "python", os.X_OK) and os.pathsep not in str(folder)
    return is_usable and folder.stat().st_uid in (0, os.geteuid())  # one user's scripts are not run by another
