"""Where each record of a TFRecord file starts, found from the headers alone and cached."""

import hashlib
import os
import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

import google_crc32c
import numpy as np

from .. import files, limits
from ..console import progress
from ..errors import Failure

HEADER_BYTES = 12
FOOTER_BYTES = 4
_DIGEST_BYTES = 32
_MASK_DELTA = 0xA282EAD8
_GZIP_AND_ZLIB = (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
# A smaller file is indexed in a moment, and a cache beside it would only be clutter.
_CACHED_FROM_BYTES = 32 << 20
_may_write_cache = ContextVar("may_write_cache", default=True)


class CutShort(Failure):
    """The file ends inside a record, as one does whose writer was killed."""


def _checksum(data: bytes | memoryview) -> bytes:
    """The format's masked CRC-32C."""
    crc = google_crc32c.value(data)
    rotated = (crc >> 15) | (crc << 17)
    return struct.pack("<I", (rotated + _MASK_DELTA) & 0xFFFFFFFF)


@lru_cache(maxsize=4096)
def _header_for(length: int) -> bytes:
    stated = struct.pack("<Q", length)
    return stated + _checksum(stated)


def framed(record: bytes) -> bytes:
    """The record as a file holds it, between its header and its checksum."""
    return _header_for(len(record)) + record + _checksum(record)


def unframed(frame: memoryview) -> memoryview | None:
    """The record between a header and a checksum, or None if either is wrong."""
    record = frame[HEADER_BYTES:-FOOTER_BYTES]
    is_sound = frame[:HEADER_BYTES] == _header_for(len(record)) and frame[-FOOTER_BYTES:] == _checksum(record)
    return record if is_sound else None


def read_record(path: Path, offset: int, *, longest: int = limits.RECORD_BYTES) -> bytes | None:
    """The record there, or None if it is damaged. TensorFlow's own reader takes milliseconds to seek."""
    with path.open("rb") as file:
        file.seek(offset)
        length = stated_length(file.read(HEADER_BYTES))
        if length is None or length > longest:
            return None
        record = file.read(length)
        return record if file.read(FOOTER_BYTES) == _checksum(record) else None


def stated_length(header: bytes) -> int | None:
    """The length that a record header states, or None where the bytes are not such a header."""
    length = int.from_bytes(header[:8], "little")
    return length if header[:HEADER_BYTES] == _header_for(length) else None


def is_compressed(head: bytes) -> bool:
    """Whether a file that starts so is gzip or zlib. A record's length can begin with the same two bytes."""
    return head.startswith(_GZIP_AND_ZLIB) and stated_length(head) is None


def scan(path: Path, *, longest: int = limits.RECORD_BYTES, source: Path | None = None) -> Iterator[int]:
    """Yields each record's offset. Messages number records from 0, and name the `source` of a decompressed copy."""
    size = path.stat().st_size
    offset = 0
    number = 0
    with path.open("rb", buffering=0) as file:
        while offset < size:
            where = f"{source or path}, record {number}"
            header = os.pread(file.fileno(), HEADER_BYTES, offset)
            length = stated_length(header)
            if length is None and len(header) == HEADER_BYTES:
                raise Failure(f"{where}: {_bad_header(header, offset, remedy(source or path, path))}")
            if length is not None and length > longest:
                raise Failure(f"{where}: it claims {length} bytes, and the limit is {longest}.")

            end = offset + HEADER_BYTES + (length or 0) + FOOTER_BYTES
            if end > size:
                salvage = "" if source else f", or keep its first {offset} bytes"
                raise CutShort(f"{where}: the file is cut short. Copy it again{salvage}.")
            yield offset
            offset = end
            number += 1


def remedy(path: Path, uncompressed: Path) -> str:
    """What to do about a damaged record. The fault may lie in our copy, and not in the user's file."""
    if path == uncompressed:
        return "Copy the file again."
    return f"Delete its decompressed copy, {uncompressed}; if that does not help, copy the file again."


def _bad_header(header: bytes, offset: int, advice: str) -> str:
    if offset:
        return f"its header, at byte {offset}, is corrupt. {advice}"
    if is_compressed(header):
        return "the file is compressed, and records are read by position. Decompress it first."
    return "this is not a TFRecord file, or its first header is corrupt."


@contextmanager
def cache_left_alone() -> Iterator[None]:
    """Files that are opened inside are indexed in memory only, for a command that promises to write nothing."""
    before = _may_write_cache.set(False)
    try:
        yield
    finally:
        _may_write_cache.reset(before)


def record_offsets(path: Path, *, cache: bool = True, source: Path | None = None) -> np.ndarray:
    """The offset of every record, from the cache if the file has not changed since."""
    status = path.stat()
    places = _cache_places(path) if cache and status.st_size >= _CACHED_FROM_BYTES else []
    identity = f"1 {files.fingerprint(path)} {status.st_mtime_ns}".encode()

    # A cache file is a digest of the identity and the offsets, followed by the offsets.
    for place in places:
        with suppress(OSError):
            cached = place.read_bytes()
            if cached[:_DIGEST_BYTES] == hashlib.sha256(identity + cached[_DIGEST_BYTES:]).digest():
                return np.frombuffer(cached, "<i8", offset=_DIGEST_BYTES)

    offsets = _scan_with_progress(path, source)

    # The first place that can be written takes the cache.
    digest = hashlib.sha256(identity + offsets.tobytes()).digest()
    for place in places if _may_write_cache.get() else ():
        with suppress(OSError):
            with files.atomic_write(place) as temporary:
                temporary.write_bytes(digest + offsets.tobytes())
            break
    return offsets


def _scan_with_progress(path: Path, source: Path | None) -> np.ndarray:
    offsets = array("q")
    previous = 0
    label = f"indexing {(source or path).name}"
    # Each of many small shards must not flash a bar of its own.
    with progress(None, label, total=path.stat().st_size, unit="B", unit_scale=True, delay=1) as bar:
        for offset in scan(path, source=source):
            offsets.append(offset)
            bar.update(offset - previous)
            previous = offset
    return np.array(offsets, "<i8")


def user_cache(path: Path, ending: str) -> Path:
    """Where the user's cache keeps something that was derived from a file."""
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
    return files.cache_home() / f"{name}{ending}"


def _cache_places(path: Path) -> list[Path]:
    """Beside the file or, where that folder is read-only, in the user's cache."""
    return [path.with_name(f".{path.name}.offsets"), user_cache(path, ".offsets")]
