"""Lets old code delete folders, such as its run folder, without losing what was there before the launch.

Such files are first moved into a hidden folder, which listings then leave out. The rest is really deleted.
"""

import ctypes
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, AnyStr

from .._tf import patches
from ..console import note
from ..errors import OLD_CODE, Failure
from . import overlay
from .missing import located

_Path = str | bytes | os.PathLike[str]

SET_ASIDE = ".legacy-towers-set-aside"

# A file's times lag the clock by up to one tick of the kernel.
_SECONDS_PER_TICK = 0.01
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800

# As it is before `protect_folders` hides the hidden folder from it.
_listdir = os.listdir
_statx = getattr(ctypes.CDLL(None), "statx", None)


class _Launch:
    """Tells what this launch has made from what it found, and sets the latter aside."""

    def __init__(self, start: float) -> None:
        self.start = start
        self.working_folder = Path.cwd()
        self.own_folders: set[Path] = set()
        self._places = [self.working_folder]
        time.sleep(_SECONDS_PER_TICK if time.time() < start + _SECONDS_PER_TICK else 0)

    def set_aside_older_files(self, name: str) -> None:
        """Leaves only what may be deleted. A link is moved, and never followed."""
        given = Path(name)
        path = given.parent.resolve() / given.name if given.is_symlink() else given.resolve()

        parts = _children(path) if _is_folder(path) else [path]
        older = [found for part in parts for found in self._older_parts(part)]
        if older:
            try:
                self._move(name, path, older)
            except OSError as error:
                message = f"{name} cannot be set aside ({error.strerror or error}), so it is not deleted."
                raise Failure(located(f"{message} Move or delete it yourself.")) from None
        self.own_folders.add(path)

    def _older_parts(self, path: Path) -> list[Path]:
        """The path itself if this launch made nothing in it, or else the parts of it of which that is true."""
        if path.name == SET_ASIDE:
            return [path]
        if not _is_folder(path):
            return [] if self._has_made(path) else [path]

        children = _children(path)
        older = [found for child in children for found in self._older_parts(child)]
        # If the working folder moved, the script would go on inside what was set aside.
        return [path] if older and older == children and not _holds_working_folder(path) else older

    def _has_made(self, file: Path) -> bool:
        made = _creation_time(file)
        if made is None and self.own_folders.intersection(file.parents):
            with suppress(FileNotFoundError):
                made = file.lstat().st_mtime
        return made is not None and self.start <= made <= time.time()

    def _move(self, name: str, path: Path, older: list[Path]) -> None:
        place = self._place_for(path, stays=_is_dot(name))
        older = [part for part in older if part != place / SET_ASIDE]
        if not older:
            return

        (place / SET_ASIDE).mkdir(exist_ok=True)
        aside = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=place / SET_ASIDE))
        top = place if path.is_relative_to(place) else path.parent
        note(f"the script deletes {name}, so its older files are set aside in {aside / path.relative_to(top)}")
        for part in older:
            target = aside / part.relative_to(top)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.move(part, target)
            except FileNotFoundError:
                if os.path.lexists(part):  # if not, another worker was quicker
                    raise

    def _place_for(self, path: Path, *, stays: bool) -> Path:
        """The folder that holds the hidden one. Scripts list a deleted folder's parent, so that is a late choice."""
        above = list(path.parents)
        in_use = [place for place in self._places if not place.is_relative_to(path) or (stays and place == path)]
        device = (path if _is_folder(path) else path.parent).stat().st_dev

        for place in (*in_use, *above[1:2], *above):
            if os.access(place, os.W_OK) and place.stat().st_dev == device:
                if place not in self._places:
                    self._places.append(place)
                return place
        return path  # such as a mount point, which cannot itself be deleted


_launch: _Launch | None = None


def protect_folders(start: float) -> None:
    """Switches setting aside on for the rest of the process, for the files that are older than `start`."""
    global _launch
    _launch = _Launch(start)
    patches.MKDIR.apply(lambda mkdir: partial(_make_folder, mkdir))
    patches.LISTDIR.apply(_hiding_set_aside)
    patches.SCANDIR.apply(lambda scandir: lambda path=None: _Entries(scandir(path)))


def protect_from_tensorflow() -> None:
    """The same for `tf.gfile`. All of its spellings of a deletion end in one function."""
    patches.GFILE_LIST.apply(_hiding_set_aside)
    patches.GFILE_GLOB.apply(lambda glob: partial(_match, glob))
    patches.GFILE_DELETE.apply(lambda delete: partial(_delete_recursively, delete))


def rmtree(path: _Path, ignore_errors: bool = False, onerror: Any = None, **options: Any) -> None:
    """`shutil.rmtree`, which itself refuses a link or a file."""
    if _launch and os.path.isdir(path) and not os.path.islink(path) and options.get("dir_fd") is None:
        _delete(os.fsdecode(path), ignore_errors, onerror, **options)
    else:
        shutil.rmtree(path, ignore_errors, onerror, **options)


def _delete_recursively(tensorflows_own: Callable[[bytes], None], path: bytes) -> None:
    """TensorFlow's own would follow links, and empty the folders that they lead to."""
    import tensorflow.compat.v1 as tf

    name = os.fsdecode(path).removeprefix("file://")
    if "://" in name and not name.startswith("ram://") and _is_called_by_old_code():
        raise Failure(located(f"{name} cannot be set aside, so it is not deleted. Delete it yourself, or mount it."))
    if "://" in name or not os.path.exists(name):
        tensorflows_own(path)
        return

    try:
        _delete(name)
    except PermissionError as error:
        raise tf.errors.PermissionDeniedError(None, None, str(error)) from None
    except OSError as error:
        raise tf.errors.FailedPreconditionError(None, None, str(error)) from None


def _delete(name: str, ignore_errors: bool = False, onerror: Any = None, **options: Any) -> None:
    assert _launch
    if overlay.removes(name, recursively=True):
        return
    was_folder = _is_folder(Path(name))
    _launch.set_aside_older_files(name)
    if was_folder:
        shutil.rmtree(name, ignore_errors or _is_dot(name), onerror, **options)
    else:
        Path(name).unlink(missing_ok=True)


def _is_called_by_old_code() -> bool:
    """Directly, but for TensorFlow's spellings of the deletion, which call each other."""
    frame = sys._getframe(1)
    while frame.f_back and "delete_recursively" in frame.f_code.co_name:
        frame = frame.f_back
    return OLD_CODE in frame.f_builtins


def _is_dot(name: str) -> bool:
    """A folder that is called "." can only be emptied."""
    return os.path.basename(name.rstrip("/")) == "."


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _children(folder: Path) -> list[Path]:
    """Whatever cannot be listed cannot be deleted either."""
    try:
        return [folder / name for name in _listdir(folder)]
    except (FileNotFoundError, PermissionError):
        return []


def _holds_working_folder(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return Path.cwd().is_relative_to(folder)
    return False


def _creation_time(file: Path) -> float | None:
    """None where the file system keeps none. Python has it on macOS, and on Linux it is in `struct statx`."""
    if _statx is None:
        return getattr(file.lstat(), "st_birthtime", None)
    answer = (ctypes.c_uint32 * 64)()
    failed = _statx(_AT_FDCWD, os.fsencode(file), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer)
    if failed or not answer[0] & _STATX_BTIME:
        return None
    return ctypes.c_int64.from_buffer(answer, 80).value + ctypes.c_uint32.from_buffer(answer, 88).value / 1e9


def _make_folder(mkdir: Callable[..., None], path: _Path, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    """`os.mkdir`, noted for the file systems that keep no creation times."""
    mkdir(path, mode, dir_fd=dir_fd)
    if _launch and dir_fd is None:
        _launch.own_folders.add(Path(os.fsdecode(path)).resolve())


def _hiding_set_aside(listdir: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    return lambda path=None: _without_set_aside(listdir(path))


def _without_set_aside(paths: list[AnyStr]) -> list[AnyStr]:
    return [path for path in paths if SET_ASIDE not in os.fsdecode(path)]


def _match(glob: Callable[[bytes], list[bytes]], pattern: bytes) -> list[bytes]:
    """A Saver finds a checkpoint this way, so one that was set aside is found if its folder is named."""
    paths = glob(pattern)
    return paths if SET_ASIDE in os.fsdecode(pattern) else _without_set_aside(paths)


class _Entries:
    """What `os.scandir` returns, without the hidden folder."""

    _HIDDEN = (SET_ASIDE, os.fsencode(SET_ASIDE))

    def __init__(self, entries: Any) -> None:
        self._entries = entries
        self.close = entries.close

    def __iter__(self) -> Iterator[os.DirEntry[Any]]:
        return self

    def __next__(self) -> os.DirEntry[Any]:
        entry = next(self._entries)
        return next(self._entries) if entry.name in self._HIDDEN else entry

    def __enter__(self) -> "_Entries":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
