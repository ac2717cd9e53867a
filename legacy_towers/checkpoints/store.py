"""A series of checkpoints: written atomically and durably, and pruned only where they are ours."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from .. import files
from ..console import warn
from ..errors import Failure
from ..tf1 import compat
from . import find
from .read import Tensors

_LEDGER = "own-checkpoints.json"
_HOUR = 3600


def write_bundle(prefix: Path, tensors: Tensors) -> None:
    """Writes the V2 format, which TensorFlow 1's Saver reads too."""
    with compat.eager_on_cpu():
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=list(tensors),
            shape_and_slices=[""] * len(tensors),
            tensors=[tf.constant(value) for value in tensors.values()],
        )


def finish_interrupted_saves(folder: Path) -> None:
    """A kill between a save's renames leaves its data in place, and its index alone in the scratch folder."""
    for index in list(folder.glob(f"{files.SCRATCH_PREFIX}*/*.index")):
        target = folder / index.name
        left, moved = (find.files_of(find.prefix_of(file)) for file in (index, target))
        if left == [index] and moved and target not in moved:
            index.replace(target)


class Store:
    """The checkpoints named PREFIX-NUMBER.

    Args:
        prefix: Their folder and name.
        keep: How many of our own to keep; 0 keeps all.
        hourly: Also keep one for each hour of training.
        set_aside: Moves files out of harm's way.
    """

    def __init__(self, prefix: Path, *, keep: int, hourly: bool, set_aside: Callable[[list[Path]], None]) -> None:
        self._prefix, self._keep, self._hourly, self._set_aside = prefix, keep, hourly, set_aside
        self._folder = prefix.parent
        self._own = self._read_ledger()
        marks = [entry["hour_began"] for entry in self._own.values()]
        self._hour_began = max(marks, default=time.time())

    def save(self, tensors: Tensors, number: int) -> None:
        target = self._folder / f"{self._prefix.name}-{number}"
        try:
            with files.scratch_folder(self._folder) as scratch:
                write_bundle(scratch / target.name, tensors)
                parts = find.files_of(scratch / target.name)
                for part in parts:
                    files.sync(part)
                # A legacy name can run ahead of its stored step, and so be reached a second time.
                self._set_aside(find.files_of(target))
                self._claim(target.name)
                for part in reversed(parts):
                    part.replace(self._folder / part.name)
                    files.sync(self._folder)
            self._prune()
        except (tf.errors.OpError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.message.split("; ")[-1]
            raise Failure(
                f"could not save {target}: {cause}. Earlier checkpoints are untouched; "
                "make room, and the same command resumes (leave out any --norestore or --restore_step)."
            ) from None

    def rewind_to(self, checkpoint: Path | None) -> list[Path]:
        """Sets aside every later checkpoint, or all of them. Returns those that it moved."""
        present = find.series(self._prefix)
        later = present[: present.index(checkpoint)] if checkpoint else present
        if later:
            self._set_aside([file for path in later for file in find.files_of(path)])
            self._write_state(present[len(later) :])
        self._forget_absent()
        return later

    def _claim(self, name: str) -> None:
        now = time.time()
        hourly = self._hourly and now - self._hour_began >= _HOUR
        if hourly:
            self._hour_began = now
        self._own[name] = {"hourly": hourly, "hour_began": self._hour_began}
        self._write_ledger()

    def _prune(self) -> None:
        present = find.series(self._prefix)
        ours = [path for path in present if path.name in self._own]
        doomed = [p for p in ours[self._keep :] if not self._own[p.name]["hourly"]] if self._keep else []
        self._write_state([path for path in present if path not in doomed])
        for path in doomed:
            for file in find.files_of(path):
                file.unlink()
        self._forget_absent()

    def _write_state(self, newest_first: list[Path]) -> None:
        """The `checkpoint` file that old evaluation scripts read, with bare names so that it can move."""
        state = self._folder / "checkpoint"
        if not newest_first:
            self._set_aside([state] if state.is_file() else [])
            return
        names = [json.dumps(path.name, ensure_ascii=False) for path in newest_first]
        lines = [f"model_checkpoint_path: {names[0]}"]
        lines += [f"all_model_checkpoint_paths: {name}" for name in reversed(names)]
        files.write_text(state, "\n".join(lines) + "\n")

    def _forget_absent(self) -> None:
        present = {find.prefix_of(file).name for file in self._folder.iterdir()}
        if not present.issuperset(self._own):
            self._own = {name: entry for name, entry in self._own.items() if name in present}
            self._write_ledger()

    def _read_ledger(self) -> dict[str, dict[str, Any]]:
        path = self._folder / _LEDGER
        try:
            entries = json.loads(path.read_bytes()) if path.exists() else {}
            return {name: {"hourly": e["hourly"], "hour_began": float(e["hour_began"])} for name, e in entries.items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            warn(f"{path} cannot be read, so no earlier checkpoint will be pruned.")
            return {}

    def _write_ledger(self) -> None:
        files.write_text(self._folder / _LEDGER, json.dumps(self._own, indent=1) + "\n")
