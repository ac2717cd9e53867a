"""metrics.jsonl: one line a step, each step once."""

import json
import mmap
import os
from pathlib import Path

from ..training.hooks import Step


def is_foreign(path: Path) -> bool:
    """Whether some other program wrote a file of this name."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        return b'"tower_losses"' not in file.read(200)


def length_before(path: Path, step: int) -> int:
    """The bytes of the file that describe earlier steps. It reads only the lines after them."""
    if not step or not path.exists() or not path.stat().st_size:
        return 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        while end:
            start = text.rfind(b"\n", 0, end - 1) + 1
            try:
                if json.loads(text[start:end])["step"] < step:
                    break
            except (ValueError, KeyError, TypeError):
                pass  # torn by a crash
            end = start
        return end


class MetricsFile:
    def __init__(self, path: Path, length: int) -> None:
        self._file = path.open("ab", buffering=0)
        self._file.truncate(length)

    def append(self, step: Step) -> None:
        row = {
            "step": step.number,
            "loss": step.loss,
            "tower_losses": step.tower_losses,
            "learning_rate": step.learning_rate,
            "seconds": step.seconds,
        }
        line = json.dumps(row).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._file.name) from None

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
