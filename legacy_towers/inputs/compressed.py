"""Decompressed copies of gzip and zlib files, made once, so that records can be read by position."""

import fcntl
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

from .. import files
from ..console import note
from ..errors import Failure
from .record_index import HEADER_BYTES, stated_length, user_cache

_READ_BYTES = 1 << 20
_WRITE_BYTES = 16 << 20
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_ADVICE = "Free some space, or set XDG_CACHE_HOME to a folder on another disk."


class DecompressedCopies:
    """The copies of one data set's files, in the user's cache. One line says that some are being made."""

    def __init__(self, name: str, *, tfrecord: bool) -> None:
        self._name = name
        self._tfrecord = tfrecord
        self._note_once = cache(note)

    def of(self, path: Path) -> Path:
        """The file's copy, which is made anew if either has changed."""
        folder = user_cache(path, ".decompressed")
        identity = f"{files.fingerprint(path)}-{path.stat().st_mtime_ns}"
        if copy := _sound_copy(folder, identity):
            return copy
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Workers on one machine share the copy: one makes it, and the others wait.
            with (folder / "lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                return _sound_copy(folder, identity) or self._make(path, folder / identity)
        except OSError as error:
            raise Failure(f"could not decompress {path} into {folder}: {error.strerror}. {_ADVICE}") from None

    def _make(self, path: Path, copy: Path) -> Path:
        _clear_old_copies(copy.parent)
        self._note_once(f"decompressing {self._name} once, into {copy.parents[1]}")
        with files.atomic_write(copy) as temporary:
            _decompress(path, temporary, tfrecord=self._tfrecord)
        return copy.rename(f"{copy}-{files.fingerprint(copy)}")


def _sound_copy(folder: Path, identity: str) -> Path | None:
    """A copy's name ends in its own fingerprint, since one that is cut between two records looks whole."""
    with suppress(OSError):
        for copy in folder.glob(f"{identity}-*"):
            if copy.name.endswith(files.fingerprint(copy)):
                return copy
    return None


def _clear_old_copies(folder: Path) -> None:
    files.clear_scratch(folder)
    for path in folder.iterdir():
        if path.name != "lock":
            path.unlink()


def _decompress(path: Path, target: Path, *, tfrecord: bool) -> None:
    compressed_size = path.stat().st_size
    with path.open("rb") as source, target.open("wb") as output:
        for chunk in _chunks(source, path):
            starts_file = not output.tell() and len(chunk) >= HEADER_BYTES
            if tfrecord and starts_file and stated_length(chunk) is None:
                raise Failure(f"{path}, record 0: it is compressed, but what it holds is not a TFRecord file.")

            # The ratio so far tells early whether the rest will fit.
            expected_size = (output.tell() + len(chunk)) * compressed_size // source.tell()
            room = output.tell() + shutil.disk_usage(target.parent).free
            if expected_size > room:
                raise Failure(
                    f"{path} needs about {expected_size:,} bytes decompressed, and {target.parents[2]} "
                    f"has room for {room:,}. {_ADVICE}"
                )
            output.write(chunk)


def _chunks(source: IO[bytes], path: Path) -> Iterator[bytes]:
    """Yields pieces of bounded size. Files that were joined with `cat` hold several streams."""
    pending = source.read(_READ_BYTES)
    while pending:
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        while not stream.eof:
            try:
                chunk = stream.decompress(pending, _WRITE_BYTES)
            except zlib.error as error:
                raise Failure(f"{path}: its compressed data is corrupt ({error}). Copy the file again.") from None
            if not (chunk or pending or stream.eof):
                raise Failure(f"{path}: its compressed data is cut short. Copy the file again.")
            yield chunk
            if not stream.eof:
                pending = stream.unconsumed_tail or source.read(_READ_BYTES)
        pending = stream.unused_data or source.read(_READ_BYTES)
