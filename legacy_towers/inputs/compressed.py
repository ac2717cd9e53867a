"""Decompressed copies of gzip and zlib files, made once, so that records can be read by position."""

import fcntl
import shutil
import zlib
from collections.abc import Iterator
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


def decompressed_copy(path: Path, *, tfrecord: bool) -> Path:
    """The copy in the user's cache, which is made anew if the file has changed."""
    folder = user_cache(path, ".decompressed")
    copy = folder / f"{files.fingerprint(path)}-{path.stat().st_mtime_ns}"
    if copy.exists():
        return copy
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Workers on one machine share the copy: one makes it, and the others wait.
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not copy.exists():
                _clear_old_copies(folder)
                note(f"decompressing {path} once, into {folder}")
                with files.atomic_write(copy) as temporary:
                    _decompress(path, temporary, tfrecord=tfrecord)
    except OSError as error:
        raise Failure(f"could not decompress {path} into {folder}: {error.strerror}. {_ADVICE}") from None
    return copy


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
