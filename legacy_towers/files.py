"""Writing files whole or not at all, and telling files apart cheaply."""

import errno
import hashlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import Failure, UsageError

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SAMPLES = 16
_SAMPLE_BYTES = 16_384
# pathlib turns `gs://bucket` into `gs:/bucket`, so one slash is enough.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
SCRATCH_PREFIX = ".unfinished-"


def local_path(path: str | os.PathLike[str], argument: str = "a path") -> Path:
    """Every path from a user comes through here: a URL would otherwise become a folder named `gs:`."""
    if path is None:
        raise UsageError(f"{argument} must be a file or folder, not None.")
    text = os.fspath(path)
    if _URL.match(text):
        raise UsageError(
            f"{argument} must be a local file or folder, not the URL {text}. "
            "Mount the bucket (with gcsfuse, say) or copy the files, and name that path."
        )
    try:
        os.stat(text)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise Failure(f"{text}: {error.strerror}.") from None
    return Path(text)


def cache_home() -> Path:
    """Our folder in the user's cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "legacy_towers").absolute()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file in a failure to write it, which the system's own error often does not."""
    try:
        yield
    except OSError as error:
        raise Failure(f"could not write {path}: {error.strerror or error}.") from None


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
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
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path for a file or folder, which becomes `path` if the block succeeds."""
    with scratch_folder(path.parent) as scratch:
        temporary = scratch / path.name
        try:
            yield temporary
            sync(temporary)
            temporary.replace(path)
            sync(path.parent)
        except OSError as error:
            if error.errno in _DISK_FULL:
                error.filename = str(path)
            raise


def write_text(path: Path, text: str) -> None:
    with writing(path), atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_all(file: io.FileIO, data: bytes) -> None:
    """An unbuffered file may take only part of what it is given."""
    rest = memoryview(data)
    with writing(Path(str(file.name))):
        while rest:
            rest = rest[file.write(rest) :]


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
