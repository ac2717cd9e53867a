"""Under `run --verify`, a script's changes to the old run's folder go to a scratch folder instead.

The scratch folder has each changed file under its whole path, and a mark for each that was removed. So every process
of a job sees the same. Checkpoints and summaries go there wherever the script puts them.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from functools import partial, wraps
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._tf import patches

Function = Callable[..., Any]
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ASKED = "asked"
_START = "start"


def is_shared(folder: Path) -> bool:
    """Whether a run's folder holds much else, such as the code and the data."""
    others = (Path.cwd(), Path(tempfile.gettempdir()).resolve(), Path(os.path.expanduser("~")).resolve())
    return any(other.is_relative_to(folder) for other in others)


def is_tensorflows(file: Path) -> bool:
    """Whether it is named as a Saver's or a summary writer's files are."""
    parts = (".meta", ".index", ".data-", ".ckpt", ".tfevents.")
    return file.name == "checkpoint" or any(part in file.name for part in parts)


class _Thread(threading.local):
    is_inside = False  # the overlay's own calls go to the real files
    is_saving = False


class Overlay:
    """`protected` is the old run's folder. Paths are given back as they came unless they are redirected."""

    def __init__(self, scratch: Path, protected: Path) -> None:
        self._scratch = scratch
        self._files = scratch / "files"
        self._marks = scratch / "removed"
        self._protected = protected
        self._is_shared = is_shared(protected)

    def begin(self) -> None:
        """Once for a job, before its first process runs."""
        (self._scratch / _START).touch()

    def hide(self, path: Path) -> None:
        self._marks.mkdir(parents=True, exist_ok=True)
        self._mark(path).touch()

    def was_asked_for_hidden_file(self) -> bool:
        return (self._scratch / _ASKED).exists()

    def for_reading(self, given: Any) -> Any:
        path = self._resolved(given)
        if path is None:
            return given
        shadow = self._shadow(path)
        if shadow.is_file() or (shadow.is_dir() and not path.exists()):
            return _like(given, shadow)
        if self._is_removed(path):
            if path.name == "checkpoint":
                (self._scratch / _ASKED).touch()
            return _like(given, shadow)
        return given

    def for_writing(self, given: Any, *, keep: bool = False) -> Any:
        """With `keep`, the writer goes on from what the file holds."""
        path = self._resolved(given)
        if path is None:
            return given
        if not self._is_guarded(path):
            if self._shadow(path.parent).is_dir():  # a summary writer made the folder, and the script relies on it
                path.parent.mkdir(parents=True, exist_ok=True)
            return given
        shadow = self._shadow(path)
        if _thread.is_saving or os.path.isdir(self.for_reading(path.parent)):
            shadow.parent.mkdir(parents=True, exist_ok=True)
        if keep and path.exists() and not shadow.exists() and not self._is_removed(path):
            shadow.mkdir() if path.is_dir() else shutil.copyfile(path, shadow)
        return _like(given, shadow)

    def remove(self, given: Any, *, recursively: bool) -> bool:
        """Returns whether the overlay has taken care of it."""
        path = self._resolved(given, follow=False)
        if path is None or not (self._is_guarded(path) or (recursively and self._protected.is_relative_to(path))):
            return False
        if not os.path.lexists(self.for_reading(path)):
            return False
        shadow = self._shadow(path)
        if shadow.is_dir():
            shutil.rmtree(shadow)
        shadow.unlink(missing_ok=True)
        self.hide(path)
        return True

    def rename(self, source: Any, target: Any) -> bool:
        """Returns whether the overlay has taken care of it."""
        paths = [self._resolved(path, follow=False) for path in (source, target)]
        if not any(path and (self._is_guarded(path) or self._protected.is_relative_to(path)) for path in paths):
            return False
        origin, destination = os.fsdecode(self.for_reading(source)), os.fsdecode(self.for_writing(target))
        if os.path.isdir(origin):
            shutil.copytree(origin, destination, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copyfile(origin, destination)
        if not self.remove(source, recursively=True):
            (shutil.rmtree if os.path.isdir(origin) else os.remove)(origin)
        return True

    def _is_guarded(self, path: Path) -> bool:
        if _thread.is_saving or self._shadow(path).is_file() or self._is_removed(path):
            return True
        if self._is_shared:
            return path.parent == self._protected and (is_tensorflows(path) or self._was_there(path))
        return path.is_relative_to(self._protected)

    def _was_there(self, file: Path) -> bool:
        """Whether it is older than the job. A file that the job has made stays where C++ code can read it."""
        return file.is_file() and file.stat().st_ctime_ns < (self._scratch / _START).stat().st_ctime_ns

    def _is_removed(self, path: Path) -> bool:
        return any(self._mark(place).exists() for place in (path, *path.parents))

    def _mark(self, path: Path) -> Path:
        return self._marks / sha256(os.fsencode(path)).hexdigest()

    def _shadow(self, path: Path) -> Path:
        return self._files.joinpath(*path.parts[1:])

    def _resolved(self, given: Any, *, follow: bool = True) -> Path | None:
        """None for what is no local path, or is in the scratch folder already."""
        if not isinstance(given, str | bytes | os.PathLike):
            return None
        name = os.fsdecode(given).removeprefix("file://")
        if not name or "://" in name or "\0" in name:
            return None
        path = Path(os.path.realpath(name))
        if os.path.islink(name):
            link = Path(name).parent.resolve() / Path(name).name
            path = path if follow and not link.is_relative_to(self._protected) else link
        return None if path.is_relative_to(self._scratch) else path


_thread = _Thread()
_overlay: Overlay | None = None


def removes(path: Any, *, recursively: bool) -> bool:
    """Removes a file or a folder from the overlay. False if there is none, or the path is no concern of it."""
    return bool(_ask(Overlay.remove, path, otherwise=False, recursively=recursively))


def redirect_python(overlay: Overlay) -> None:
    """For the rest of the process. It must come before old code is loaded, which copies the builtins."""
    global _overlay
    _overlay = overlay
    patches.OVERLAID_OPEN.apply(_opening)
    patches.OVERLAID_OS_OPEN.apply(_opening_by_flags)
    patches.OVERLAID_READS.apply(_reading)
    patches.OVERLAID_CHANGES.apply(_changing)
    patches.OVERLAID_MKDIR.apply(_making_folder)
    patches.OVERLAID_REMOVALS.apply(_removing)
    patches.OVERLAID_RMTREE.apply(partial(_removing, recursively=True))
    patches.OVERLAID_RENAMES.apply(_renaming)


def redirect_tensorflow() -> None:
    patches.OVERLAID_GFILE_OPEN.apply(_opening)
    patches.OVERLAID_GFILE_READS.apply(_reading)
    patches.OVERLAID_GFILE_MKDIR.apply(_making_folder)
    patches.OVERLAID_GFILE_REMOVALS.apply(_removing)
    patches.OVERLAID_GFILE_RENAMES.apply(_renaming)
    patches.OVERLAID_GFILE_COPIES.apply(_copying)
    patches.OVERLAID_SAVER.apply(lambda save: _saving(save, 2, "save_path"))
    patches.OVERLAID_RESTORE.apply(_restoring)
    patches.OVERLAID_OBJECT_SAVER.apply(lambda save: _saving(save, 1, "file_prefix"))
    patches.OVERLAID_GRAPHS.apply(lambda write: _saving(write, 1, "logdir"))
    patches.OVERLAID_EVENTS.apply(lambda start: _saving(start, 1, "logdir"))
    patches.OVERLAID_SESSION_EVENTS.apply(lambda start: _saving(start, 2, "logdir"))
    patches.OVERLAID_SUMMARY_OPS.apply(lambda create: _saving(create, 1, "logdir"))
    if find_spec("h5py"):
        patches.OVERLAID_HDF5.apply(_opening_hdf5)


def _ask(method: Function, *arguments: Any, otherwise: Any, **options: Any) -> Any:
    if _overlay is None or _thread.is_inside:
        return otherwise
    _thread.is_inside = True
    try:
        return method(_overlay, *arguments, **options)
    finally:
        _thread.is_inside = False


def _for_reading(path: Any) -> Any:
    return _ask(Overlay.for_reading, path, otherwise=path)


def _for_writing(path: Any, *, keep: bool = False) -> Any:
    return _ask(Overlay.for_writing, path, otherwise=path, keep=keep)


def _for_mode(path: Any, mode: str | bytes) -> Any:
    letters = set(os.fsdecode(mode))
    return _for_writing(path, keep="w" not in letters) if letters & set("wax+") else _for_reading(path)


def _like(given: Any, path: Path) -> str | bytes:
    return os.fsencode(path) if isinstance(given, bytes) else str(path)


def _opening(open_file: Function) -> Function:
    return lambda file, mode="r", *more, **options: open_file(_for_mode(file, mode), mode, *more, **options)


def _opening_hdf5(start: Function) -> Function:
    return lambda file, name, mode="r", *more, **options: start(
        file, _for_mode(name, mode or "a"), mode, *more, **options
    )


def _opening_by_flags(open_file: Function) -> Function:
    def open_overlaid(path: Any, flags: int, *more: Any, **options: Any) -> int:
        if options.get("dir_fd") is None:
            path = _for_writing(path, keep=not flags & os.O_TRUNC) if flags & _WRITING_FLAGS else _for_reading(path)
        return open_file(path, flags, *more, **options)

    return open_overlaid


def _reading(read: Function) -> Function:
    def read_overlaid(path: Any = ".", *more: Any, **options: Any) -> Any:
        return read(_for_reading(path) if options.get("dir_fd") is None else path, *more, **options)

    return read_overlaid


def _changing(change: Function) -> Function:
    def change_overlaid(path: Any, *more: Any, **options: Any) -> Any:
        return change(_for_writing(path, keep=True) if options.get("dir_fd") is None else path, *more, **options)

    return change_overlaid


def _making_folder(make: Function) -> Function:
    def make_overlaid(path: Any, *more: Any, **options: Any) -> Any:
        is_plain = options.get("dir_fd") is not None or os.path.exists(path)
        return make(_for_reading(path) if is_plain else _for_writing(path), *more, **options)

    return make_overlaid


def _removing(remove: Function, *, recursively: bool = False) -> Function:
    def remove_overlaid(path: Any, *more: Any, **options: Any) -> None:
        if options.get("dir_fd") is not None:
            remove(path, *more, **options)
        elif not removes(path, recursively=recursively):
            remove(_for_reading(path), *more, **options)

    return remove_overlaid


def _renaming(rename: Function) -> Function:
    def rename_overlaid(src: Any, dst: Any, *more: Any, **options: Any) -> None:
        if any(options.values()) or not _ask(Overlay.rename, src, dst, otherwise=False):
            rename(src, dst, *more, **options)

    return rename_overlaid


def _copying(copy: Function) -> Function:
    return lambda source, target, *more: copy(_for_reading(source), _for_writing(target), *more)


def _restoring(restore: Function) -> Function:
    def restore_overlaid(saver: Any, sess: Any, save_path: Any) -> Any:
        index = f"{save_path}.index"
        found = _for_reading(index)
        return restore(saver, sess, save_path if found is index else found.removesuffix(".index"))

    return restore_overlaid


def _saving(save: Function, position: int, keyword: str) -> Function:
    """That argument is a path. Nothing that the function writes or deletes is real, such as an earlier checkpoint."""

    @wraps(save)
    def save_overlaid(*arguments: Any, **options: Any) -> Any:
        was_saving, _thread.is_saving = _thread.is_saving, True
        try:
            if keyword in options:
                options[keyword] = _for_writing(options[keyword])
            elif position < len(arguments):
                arguments = (*arguments[:position], _for_writing(arguments[position]), *arguments[position + 1 :])
            return save(*arguments, **options)
        finally:
            _thread.is_saving = was_saving

    return save_overlaid
