"""Sets aside the folders that old code deletes recursively, as many scripts do to their run folder at start-up.

Only old code is given these functions, so a library's own deletions are left alone.
"""

import itertools
import os
import shutil
import tempfile
import time
from functools import wraps
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import note
from ..errors import Failure
from .missing import located


class _Guard:
    def __init__(self) -> None:
        self.active = False
        self.temporary: set[Path] = set()


_guard = _Guard()


def protect_folders() -> None:
    """Switches setting aside on, for the rest of the process.

    A folder is temporary if `tempfile` made it. Being under /tmp is not enough: many scripts keep their runs there.
    """
    make_folder = tempfile.mkdtemp

    @wraps(make_folder)
    def mkdtemp(*arguments: Any, **options: Any) -> Any:
        path = make_folder(*arguments, **options)
        _guard.temporary.add(Path(os.fsdecode(path)).resolve())
        return path

    vars(tempfile)["mkdtemp"] = mkdtemp
    _guard.active = True


def rmtree(path: Any, ignore_errors: bool = False, onerror: Any = None, **options: Any) -> None:
    """`shutil.rmtree`, which itself refuses a link or a file."""
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    if not (is_folder and _set_aside(os.fsdecode(path))):
        shutil.rmtree(path, ignore_errors, onerror, **options)


def delete_recursively(dirname: Any) -> None:
    name = os.fsdecode(dirname).removeprefix("file://")
    if _guard.active and "://" in name:
        raise Failure(located(f"{name} cannot be set aside, so it is not deleted. Delete it yourself, or mount it."))
    if not (os.path.exists(name) and _set_aside(name)):
        tf.gfile.DeleteRecursively(dirname)


def gfile_rmtree(path: Any) -> None:
    """`tf.io.gfile.rmtree`, whose argument has another name."""
    delete_recursively(path)


def _set_aside(name: str) -> bool:
    """Renames what would be deleted. Returns False if there is nothing to keep."""
    if not _guard.active:
        return False

    real = Path(name).resolve()
    is_link = Path(name).is_symlink()
    is_empty = real.is_dir() and not is_link and not any(real.iterdir())
    if is_empty or _guard.temporary.intersection([real, *real.parents]):
        return False

    path = Path(name).absolute() if is_link else real
    aside = _free_name(path)
    try:
        # The working folder stays where it is, or the script would go on inside the one set aside.
        if Path.cwd() == path:
            aside.mkdir()
            for child in list(path.iterdir()):
                child.rename(aside / child.name)
        else:
            path.rename(aside)
    except OSError as error:
        message = f"{name} cannot be set aside ({error.strerror}), so it is not deleted. Name a folder inside it."
        raise Failure(located(message)) from None

    note(f"the script deletes {name}, so it is set aside as {aside}")
    return True


def _free_name(path: Path) -> Path:
    stem = f"{path}.set-aside-{time.strftime('%Y%m%d-%H%M%S')}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
