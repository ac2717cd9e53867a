"""What validation leaves in a run folder: validation.jsonl, with one line for each, and the best checkpoint."""

import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from .. import files
from ..checkpoints import find
from . import description as descriptions
from . import names
from .checkpoint_store import CheckpointStore, finish_interrupted_saves
from .metrics import length_before

_START = b'{"step": '
_LAST_FIELD = "improved"
# In the folder's description, which tells it from one that a user named alike.
_MARK = "holds_best_checkpoint"


def is_ours(path: Path) -> bool:
    """Users keep their validation data under this name too."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        line = file.readline(1 << 20)
    return not line or (line.startswith(_START) and f'"{_LAST_FIELD}": '.encode() in line)


def trim(path: Path, first_step: int) -> None:
    """Drops the lines from that step on."""
    with files.writing(path):
        os.truncate(path, length_before(path, first_step))


def append(path: Path, step: int, metrics: Mapping[str, float], improved: bool) -> None:
    # JSON has no NaN.
    values = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
    row = {"step": step} | values | {"step": step, _LAST_FIELD: improved}
    with files.writing(path), path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")
        file.flush()
        os.fsync(file.fileno())


class BestCheckpoint:
    """A copy in a folder of its own, where pruning does not reach.

    The run's own checkpoints record which is the best. This folder follows them, and is repaired after a crash.

    Args:
        run_folder: Its lock covers this folder too.
        prefix: That of the run's checkpoints.
        set_aside: Moves files out of harm's way.
    """

    def __init__(self, run_folder: Path, prefix: Path, set_aside: Callable[[list[Path]], None]) -> None:
        self.folder = names.best(run_folder)
        self._run_prefix = prefix
        self._prefix = self.folder / prefix.name
        self._set_aside = set_aside
        if self._is_ours():
            finish_interrupted_saves(self.folder)
            files.clear_scratch(self.folder)

    def keep(self, number: int, description: descriptions.Description) -> None:
        """Copies the run's checkpoint of that number, in place of the best so far."""
        is_used = bool(find.in_folder(self.folder)) if self.folder.is_dir() else self.folder.exists()
        if is_used and not self._is_ours():
            self._set_aside([self.folder])

        # With a description beside it, the copy opens as the run's own checkpoints do.
        descriptions.write(self.folder, description | {_MARK: True})
        self._store().copy(Path(f"{self._run_prefix}-{number}"))

    def recover(self, number: int, description: descriptions.Description) -> bool:
        """Makes sure of the checkpoint that a resumed run recorded as its best. False if it no longer exists."""
        kept = self._numbers(self._prefix) if self._is_ours() else []
        if kept[:1] == [number]:
            self._store().prune()
            return True
        if number not in self._numbers(self._run_prefix) or any(other > number for other in kept):
            return False
        self.keep(number, description)
        return True

    def rewind_to(self, step: int) -> None:
        """Sets the folder aside if its checkpoint is from that step on."""
        kept = find.in_folder(self.folder) if self._is_ours() else []
        if any((find.number_of(path) or 0) >= step for path in kept):
            self._set_aside([self.folder])

    def _store(self) -> CheckpointStore:
        return CheckpointStore(self._prefix, keep=1, hourly=False, set_aside=self._set_aside)

    def _is_ours(self) -> bool:
        return _MARK in descriptions.read(self.folder)

    @staticmethod
    def _numbers(prefix: Path) -> list[int]:
        """Those of the whole checkpoints, newest first."""
        return [find.number_of(path) or 0 for path in find.series(prefix) if not find.missing_files(path)]
