"""Where each record of a TFRecord file starts, found from the headers alone and cached."""

import hashlib
import os
import struct
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import google_crc32c
import numpy as np

from .. import files, limits
from ..console import progress
from ..errors import Failure

HEADER_BYTES, FOOTER_BYTES = 12, 4
# A smaller file is indexed in a moment, and a cache beside it would only be clutter.
_CACHED_FROM_BYTES = 32 << 20


class CutShort(Failure):
    """The file ends inside a record, as one does whose writer was killed."""


def _checksum(data: bytes) -> bytes:
    """The format's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def _header_for(length: int) -> bytes:
    stated = struct.pack("<Q", length)
    return stated + _checksum(stated)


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


def scan(path: Path, *, longest: int = limits.RECORD_BYTES) -> Iterator[int]:
    """Yields each record's offset. Records are numbered from 0 in messages."""
    size, offset, number = path.stat().st_size, 0, 0
    with path.open("rb", buffering=0) as file:
        while offset < size:
            header = os.pread(file.fileno(), HEADER_BYTES, offset)
            length, where = stated_length(header), f"{path}, record {number}"
            if length is None and len(header) == HEADER_BYTES:
                raise Failure(f"{where}: {_bad_header(header, offset)}")
            if length is not None and length > longest:
                raise Failure(f"{where}: it claims {length} bytes, and the limit is {longest}.")
            if length is None or (end := offset + HEADER_BYTES + length + FOOTER_BYTES) > size:
                raise CutShort(f"{where}: the file is cut short. Copy it again, or keep its first {offset} bytes.")
            yield offset
            offset, number = end, number + 1


def _bad_header(header: bytes, offset: int) -> str:
    if offset:
        return f"its header, at byte {offset}, is corrupt. Copy the file again."
    if header[:2] in (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"):
        return "the file is compressed, and records are read by position. Decompress it first."
    return "this is not a TFRecord file, or its first header is corrupt."


def record_offsets(path: Path, *, cache: bool = True) -> np.ndarray:
    """The offset of every record, from the cache if the file has not changed since."""
    status = path.stat()
    if not status.st_size:
        raise Failure(f"{path} is empty: it has no record 0.")
    places = _cache_places(path) if cache and status.st_size >= _CACHED_FROM_BYTES else []
    identity = f"1 {files.fingerprint(path)} {status.st_mtime_ns}".encode()
    for place in places:
        with suppress(OSError):
            cached = place.read_bytes()
            if cached[:32] == hashlib.sha256(identity + cached[32:]).digest():
                return np.frombuffer(cached, "<i8", offset=32)
    found = array("q")
    with progress(None, f"indexing {path.name}", total=status.st_size, unit="B", unit_scale=True) as bar:
        for offset in scan(path):
            bar.update(offset - (found[-1] if found else 0))
            found.append(offset)
    offsets = np.array(found, "<i8")
    for place in places:
        with suppress(OSError):
            with files.atomic_write(place) as temporary:
                temporary.write_bytes(hashlib.sha256(identity + offsets.tobytes()).digest() + offsets.tobytes())
            break
    return offsets


def _cache_places(path: Path) -> list[Path]:
    """Beside the file or, where that folder is read-only, in the user's cache."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
    return [path.with_name(f".{path.name}.offsets"), home / "legacy_towers" / f"{name}.offsets"]
