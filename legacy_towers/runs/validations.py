"""Writing validation.jsonl: one line per validation, each once."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path

from .. import files
from .metrics import length_before

_START = b'{"step": '
_LAST_FIELD = "improved"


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
