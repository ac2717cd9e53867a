"""Undoing what the overlay cannot stop: the changes that a shell, `rm` or C++ code makes to the old run's folder."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ..console import listing, note, warn
from ..tf1.overlay import is_shared, is_tensorflows

_MOST_FILES = 5000
_MOST_BYTES_COPIED = 2**28
_MOST_FILES_HELD = 200


@contextmanager
def put_back_afterwards(folder: Path, scratch: Path) -> Iterator[None]:
    with ExitStack() as stack:
        snapshot = _Snapshot(folder, Path(tempfile.mkdtemp(dir=scratch)), stack)
        try:
            yield
        finally:
            snapshot.put_back()


class _Snapshot:
    """Small files are copied. Large ones are held open, so they can still be read once they have been deleted."""

    def __init__(self, folder: Path, scratch: Path, stack: ExitStack) -> None:
        self._folder = folder
        self._is_shared = is_shared(folder)
        self._entries = set(folder.iterdir())
        self._copies: dict[Path, Path] = {}
        self._held: dict[Path, BinaryIO] = {}

        files = filter(is_tensorflows, self._entries) if self._is_shared else _files_under(folder)
        self._states = {file: state for file in islice(files, _MOST_FILES) if (state := _state(file))}
        room = _MOST_BYTES_COPIED
        for file, state in sorted(self._states.items(), key=lambda pair: pair[1].st_size):
            room -= state.st_size
            with suppress(OSError):
                if room >= 0:
                    self._copies[file] = shutil.copyfile(file, scratch / str(len(self._copies)))
                elif len(self._held) < _MOST_FILES_HELD:
                    self._held[file] = stack.enter_context(file.open("rb"))

    def put_back(self) -> None:
        self._move_out([file for file in self._written() if file not in self._entries or self._is_kept(file)])
        lost = [file for file in self._states if not os.path.lexists(file) and self._is_kept(file)]
        for file in lost:
            self._restore(file)
        if lost:
            note(f"the script deleted or changed {self._names(lost)}, and the old files have been put back.")

        changed = [*self._written(), *(file for file in self._states if not file.exists())]
        if changed:
            warn(f"the script deleted or changed {self._names(changed)}, and no copy had been kept.")

    def _written(self) -> list[Path]:
        """The new and changed files, but for those that a run which is still training, or this command, writes."""
        if self._is_shared or not self._folder.is_dir():
            return []
        states = {file: _state(file) for file in self._folder.iterdir() if not is_tensorflows(file)}
        return [
            file
            for file, state in states.items()
            if state and _version(state) != _version(self._states.get(file)) and not _is_our_output(state)
        ]

    def _is_kept(self, file: Path) -> bool:
        held = self._held.get(file)
        return file in self._copies or bool(held and _version(os.fstat(held.fileno())) == _version(self._states[file]))

    def _move_out(self, files: list[Path]) -> None:
        """They are not deleted, since another program may have written them."""
        if files:
            aside = tempfile.mkdtemp(prefix="legacy-towers-written-")
            for file in files:
                shutil.move(file, aside)
            note(f"what was written to {self._names(files)} during the check has been moved to {aside}")

    def _restore(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with self._held.get(file) or self._copies[file].open("rb") as kept, file.open("wb") as restored:
            shutil.copyfileobj(kept, restored)
        state = self._states[file]
        file.chmod(state.st_mode)
        os.utime(file, ns=(state.st_atime_ns, state.st_mtime_ns))

    def _names(self, files: list[Path]) -> str:
        return f"{listing(sorted(str(file.relative_to(self._folder)) for file in files), 3)} in {self._folder}"


def _files_under(folder: Path) -> Iterator[Path]:
    """The folder's own come first."""
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _state(file: Path) -> os.stat_result | None:
    """None for all but a plain file."""
    with suppress(OSError):
        if file.is_file() and not file.is_symlink():
            return file.stat()
    return None


def _version(state: os.stat_result | None) -> tuple[int, int] | None:
    return (state.st_size, state.st_mtime_ns) if state else None


def _is_our_output(state: os.stat_result) -> bool:
    return any(os.path.samestat(state, os.fstat(descriptor)) for descriptor in (1, 2))
