"""Telling the image files that TensorFlow decodes to Pillow's very pixels: small JPEGs and PNGs with no extras."""

import os
import re
import struct
import zlib

from .. import limits

# A larger file spends its time in Pillow's decoder, which does not hold the GIL.
_LARGEST_BYTES = 256 << 10

_JFIF = re.compile(rb"\xff\xd8\xff\xe0\x00\x10JFIF\0")
_AFTER_JFIF = 20
_BASELINE_FRAME = 0xFFC0
_QUANTIZATION = 0xFFDB
_SCAN = 0xFFDA
_END_OF_IMAGE = b"\xff\xd9"
_HUFFMAN_RESTARTS_AND_COMMENT = (0xFFC4, 0xFFDD, 0xFFFE)
# Eight bits, the height and the width; then grey, or colour as 4:4:4, 4:2:2 or 4:2:0.
_FRAME = re.compile(rb"\x08(..)(..)(?:\x01.[\x11\x22].|\x03.[\x11\x21\x22]..\x11..\x11.)", re.DOTALL)
_EIGHT_BIT_TABLES = re.compile(rb"(?:[\0-\x03].{64})+", re.DOTALL)
_MARKER_AFTER_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7]")

# The width and the height; then eight bits of grey or RGB, not interlaced.
_PNG = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR(....)(....)\x08[\0\x02]\0\0\0", re.DOTALL)
_FIRST_CHUNK = 8
_CHUNK_ORDER = re.compile(rb"IHDR(?:pHYs|gAMA|cHRM|sRGB|tIME)*(?:IDAT)+IEND")
_CHUNK_LENGTHS = {b"pHYs": 9, b"gAMA": 4, b"cHRM": 32, b"sRGB": 1, b"tIME": 7, b"IEND": 0}


def read_if_plain(path: str) -> bytes | None:
    """The file's bytes, or None for a file that Pillow must judge."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            size = os.fstat(descriptor).st_size
            data = os.read(descriptor, size) if size <= min(_LARGEST_BYTES, limits.IMAGE_BYTES) else b""
        finally:
            os.close(descriptor)
        pixels = _jpeg_pixels(data) or _png_pixels(data)
    except (OSError, struct.error):
        return None
    return data if 0 < pixels <= limits.IMAGE_PIXELS else None


def _jpeg_pixels(data: bytes) -> int:
    """The pixel count of a whole baseline JPEG. 0 for any other file, and for one with metadata such as EXIF."""
    if not _JFIF.match(data):
        return 0

    # Every segment up to the scan must be of a plain kind.
    frame = None
    marker = 0
    end = _AFTER_JFIF
    while marker != _SCAN:
        marker, length = struct.unpack_from(">HH", data, end)
        start = end + 4
        end += 2 + length
        if marker == _BASELINE_FRAME and not frame:
            frame = _FRAME.fullmatch(data, start, end)
            is_plain = bool(frame)
        elif marker == _QUANTIZATION:
            is_plain = bool(_EIGHT_BIT_TABLES.fullmatch(data, start, end))
        else:
            is_plain = marker == _SCAN or marker in _HUFFMAN_RESTARTS_AND_COMMENT
        if not is_plain or end < start:
            return 0

    # The image must end after that one scan.
    last = _MARKER_AFTER_SCAN.search(data, end)
    return _area(frame) if frame and last and last[0] == _END_OF_IMAGE else 0


def _png_pixels(data: bytes) -> int:
    """The pixel count of an opaque PNG with sound checksums. 0 for any other file."""
    header = _PNG.match(data)
    if not header:
        return 0
    kinds = []
    start = _FIRST_CHUNK
    while start < len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        end = start + 8 + length
        (checksum,) = struct.unpack_from(">I", data, end)
        if length != _CHUNK_LENGTHS.get(kind, length) or checksum != zlib.crc32(data[start + 4 : end]):
            return 0
        kinds.append(kind)
        start = end + 4
    return _area(header) if _CHUNK_ORDER.fullmatch(b"".join(kinds)) else 0


def _area(sides: re.Match[bytes]) -> int:
    return int.from_bytes(sides[1], "big") * int.from_bytes(sides[2], "big")
