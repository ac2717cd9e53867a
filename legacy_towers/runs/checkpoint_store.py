"""A run's series of checkpoints: written atomically and durably, and pruned only where they are ours."""

import shutil
from collections.abc import Callable
from pathlib import Path

import tensorflow.compat.v1 as tf

from .. import files
from ..checkpoints import find, state_file
from ..checkpoints.write import Stored, write_bundle
from ..errors import Failure
from .ledger import Ledger


def finish_interrupted_saves(folder: Path) -> None:
    """A kill between a save's renames leaves its data in place, and its index alone in the scratch folder."""
    for index in list(folder.glob(f"{files.SCRATCH_PREFIX}*/*.index")):
        target = folder / index.name
        left_behind = find.files_of(find.prefix_of(index))
        moved = find.files_of(find.prefix_of(target))
        if left_behind == [index] and moved and target not in moved:
            index.replace(target)


class CheckpointStore:
    """The checkpoints named PREFIX-NUMBER.

    Args:
        prefix: Their folder and name.
        keep: How many of our own to keep; 0 keeps all.
        hourly: Also keep one for each hour of training.
        set_aside: Moves files out of harm's way.
    """

    def __init__(self, prefix: Path, *, keep: int, hourly: bool, set_aside: Callable[[list[Path]], None]) -> None:
        self._prefix = prefix
        self._folder = prefix.parent
        self._keep = keep
        self._hourly = hourly
        self._set_aside = set_aside
        self._ledger = Ledger(self._folder)

    def save(self, tensors: Stored, number: int) -> None:
        self._add(f"{self._prefix.name}-{number}", lambda path: write_bundle(path, tensors))

    def copy(self, checkpoint: Path) -> None:
        """Adds a checkpoint of the same prefix from another folder."""

        def copy_files(path: Path) -> None:
            for file in find.files_of(checkpoint):
                shutil.copyfile(file, path.parent / file.name)

        self._add(checkpoint.name, copy_files)

    def rewind_to(self, checkpoint: Path | None) -> list[Path]:
        """Sets aside every later checkpoint, or all of them. Returns those that it moved."""
        present = find.series(self._prefix)
        later = present[: present.index(checkpoint)] if checkpoint in present else present
        if later:
            files_of = find.files_by_checkpoint(self._folder)
            self._set_aside([file for path in later for file in files_of[path]])
            self._write_state(present[len(later) :])
        self._ledger.forget_absent()
        return later

    def _add(self, name: str, write: Callable[[Path], None]) -> None:
        target = self._folder / name
        try:
            self._write(target, write)
            self.prune()
        except (tf.errors.OpError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.message.split("; ")[-1]
            raise Failure(
                f"could not save {target}: {cause}. Earlier checkpoints are untouched; "
                "make room, and the same command resumes (leave out any --norestore or --restore_step)."
            ) from None

    def _write(self, target: Path, write: Callable[[Path], None]) -> None:
        with files.scratch_folder(self._folder) as scratch:
            write(scratch / target.name)
            parts = find.files_of(scratch / target.name)
            for part in parts:
                files.sync(part)

            # A legacy name can run ahead of its stored step, and so be reached a second time.
            self._set_aside(find.files_of(target))
            self._ledger.add(scratch / target.name, hourly=self._hourly)

            # The index goes last, since it is what makes the checkpoint count.
            for part in reversed(parts):
                part.replace(self._folder / part.name)
                files.sync(self._folder)

    def prune(self) -> None:
        present = find.series(self._prefix)
        ours = [path for path in present if path.name in self._ledger]
        surplus = ours[self._keep :] if self._keep else []
        doomed = {path for path in surplus if self._ledger.may_prune(path)}

        # The `checkpoint` file goes first, so that it never names a checkpoint that is gone.
        self._write_state([path for path in present if path not in doomed])
        files_of = find.files_by_checkpoint(self._folder)
        for path in doomed:
            for file in files_of[path]:
                file.unlink()
        self._ledger.forget_absent()

    def _write_state(self, newest_first: list[Path]) -> None:
        path = self._folder / state_file.NAME
        if newest_first:
            state_file.write(self._folder, newest_first)
        elif path.is_file():
            self._set_aside([path])
