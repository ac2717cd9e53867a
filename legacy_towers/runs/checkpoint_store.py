"""A run's series of checkpoints: written atomically and durably, and pruned only where they are ours."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import tensorflow.compat.v1 as tf

from .. import files
from ..checkpoints import find
from ..checkpoints.write import Stored, write_bundle
from ..console import warn
from ..errors import Failure, cause_of_file_error
from . import names

_HOUR = 3600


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
            raise Failure(
                f"could not save {target}: {cause_of_file_error(error)}. Earlier checkpoints are untouched; "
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
        path = self._folder / find.STATE_FILE
        if newest_first:
            find.write_state_file(self._folder, newest_first)
        elif path.is_file():
            self._set_aside([path])


@dataclass(frozen=True)
class _Entry:
    hourly: bool
    hour_began: float
    # Of its index, which has every tensor's checksum. An older run folder may not record it.
    digest: str | None = None


class Ledger:
    """own-checkpoints.json: the checkpoints that we wrote in a folder. No other is ever pruned."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = names.own_checkpoints(folder)
        self._entries = self._read()
        self._hour_began = max((entry.hour_began for entry in self._entries.values()), default=time.time())

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def add(self, checkpoint: Path, *, hourly: bool) -> None:
        """Lists a checkpoint that is about to be moved into the folder. With `hourly`, one per hour is kept."""
        now = time.time()
        is_hourly = hourly and now - self._hour_began >= _HOUR
        if is_hourly:
            self._hour_began = now
        self._entries[checkpoint.name] = _Entry(is_hourly, self._hour_began, _digest(checkpoint))
        self._write()

    def wrote(self, checkpoint: Path) -> bool:
        """False also for another run's checkpoint that was copied over one of ours."""
        entry = self._entries.get(checkpoint.name)
        return entry is not None and entry.digest in (None, _digest(checkpoint))

    def may_prune(self, checkpoint: Path) -> bool:
        return not self._entries[checkpoint.name].hourly and self.wrote(checkpoint)

    def forget_absent(self) -> None:
        present = {find.prefix_of(file).name for file in self._folder.iterdir()}
        if not present.issuperset(self._entries):
            self._entries = {name: entry for name, entry in self._entries.items() if name in present}
            self._write()

    def _read(self) -> dict[str, _Entry]:
        try:
            rows = json.loads(self._path.read_bytes()) if self._path.exists() else {}
            return {
                name: _Entry(row["hourly"], float(row["hour_began"]), row.get("digest")) for name, row in rows.items()
            }
        except (ValueError, KeyError, TypeError, AttributeError):
            warn(f"{self._path} cannot be read, so no earlier checkpoint will be pruned.")
            return {}

    def _write(self) -> None:
        rows = {name: asdict(entry) for name, entry in self._entries.items()}
        files.write_text(self._path, json.dumps(rows, indent=1) + "\n")


def _digest(checkpoint: Path) -> str:
    index = Path(f"{checkpoint}.index")
    return hashlib.sha256(index.read_bytes()).hexdigest()[:16] if index.is_file() else ""
