"""The list of the checkpoints that we wrote in a folder. No other is ever pruned."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import files
from ..checkpoints import find
from ..console import warn
from . import names

_HOUR = 3600


@dataclass(frozen=True)
class _Entry:
    hourly: bool
    hour_began: float
    # Of its index, which has every tensor's checksum. The first release did not record it.
    digest: str | None = None


class Ledger:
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
            return {name: _entry_from(row) for name, row in rows.items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            warn(f"{self._path} cannot be read, so no earlier checkpoint will be pruned.")
            return {}

    def _write(self) -> None:
        rows = {name: asdict(entry) for name, entry in self._entries.items()}
        files.write_text(self._path, json.dumps(rows, indent=1) + "\n")


def _entry_from(row: dict[str, Any]) -> _Entry:
    return _Entry(row["hourly"], float(row["hour_began"]), row.get("digest"))


def _digest(checkpoint: Path) -> str:
    index = Path(f"{checkpoint}.index")
    return hashlib.sha256(index.read_bytes()).hexdigest()[:16] if index.is_file() else ""
