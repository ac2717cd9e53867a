"""Writing files whole or not at all, and telling files apart cheaply."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import Failure

_SAMPLES, _SAMPLE_BYTES = 16, 16_384
SCRATCH_PREFIX = ".unfinished-"


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder for unfinished output, on the same disk as its destination."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as scratch:
        yield Path(scratch)


def clear_scratch(parent: Path) -> None:
    """Removes what a killed process left unfinished. Only the holder of the folder's lock may."""
    for scratch in parent.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yields a draft path for a file or folder, which becomes `path` if the block succeeds."""
    with scratch_folder(path.parent) as scratch:
        draft = scratch / path.name
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)


def write_whole(path: Path, text: str) -> None:
    with whole(path) as draft:
        draft.write_text(text, encoding="utf-8")


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise Failure(f"{path} already exists. Move it away, or name another output.")


def fingerprint(*paths: Path) -> str:
    """A digest of the files' sizes and of evenly spread samples, so its cost ignores their size."""
    digest = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        digest.update(str(size).encode())
        with path.open("rb") as file:
            for sample in range(_SAMPLES):
                file.seek(max(size - _SAMPLE_BYTES, 0) * sample // (_SAMPLES - 1))
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
