"""Decoding and transforming many plain image files in one call of TensorFlow, which does not hold the GIL.

A plain file is one that TensorFlow decodes to Pillow's very pixels: a small JPEG or PNG with no extras.
"""

import io
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngStream

from .. import limits
from .examples import BulkReader, PartialBatch, UnusableExample, batched
from .images import ImageReader, host_session

# An example's file and label. It may raise UnusableExample.
Entry = Callable[[int], tuple[str, np.ndarray]]
Size = tuple[int, int]

_FILES_PER_CALL = 128
# About twice what that many files take from the page cache. On a slower disk, readers should overlap.
_LONGEST_WAIT_SECONDS = 0.015
# A larger file spends its time in Pillow's decoder, which does not hold the GIL.
_LARGEST_BYTES = 256 << 10

_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_PLAIN_SEGMENTS = {"APP0", "COM"}
# Each channel's sampling factors: grey, or colour as 4:4:4, 4:2:2 or 4:2:0.
_PLAIN_SAMPLINGS = [[(1, 1)], [(2, 2)], *([luma, (1, 1), (1, 1)] for luma in ((1, 1), (2, 1), (2, 2)))]
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PLAIN_CHUNKS = {b"IHDR", b"pHYs", b"gAMA", b"cHRM", b"sRGB"}


def bulk_image_reader(reader: ImageReader, entry: Entry) -> BulkReader | None:
    """Reads the plain files among some examples, as pairs of what `reader` would give and a label."""
    with tf.Graph().as_default(), tf.device("/cpu:0"):
        session = host_session()
        if not _decodes_as_pillow(session):
            return None
        files = tf.placeholder(tf.string, [None])
        one_image = tf.autograph.experimental.do_not_convert(lambda file: reader.transform(_decode(file)))
        try:
            images = tf.map_fn(one_image, files, fn_output_signature=reader.dtype, parallel_iterations=1)
        except Exception:  # a user's transform that cannot be built in a loop
            return None

    # Two readers that open files at once would hand the GIL back and forth at every system call.
    reading_files = threading.Lock()

    def read_group(places_and_indices: list[tuple[int, int]]) -> PartialBatch | None:
        found = []
        with _held_unless_busy(reading_files):
            for place, index in places_and_indices:
                with suppress(UnusableExample):
                    path, label = entry(index)
                    if data := _read_if_plain(path):
                        found.append((place, data, label))
        if not found:
            return None
        plain_places, encoded, labels = zip(*found)
        try:
            transformed = session.run(images, {files: encoded})
        except tf.errors.OpError:
            return None  # one of them is damaged, and only reading each alone tells which
        return PartialBatch(plain_places, (transformed, np.array(labels)))

    def read(indices: np.ndarray) -> list[PartialBatch]:
        groups = batched(enumerate(indices.tolist()), _FILES_PER_CALL)
        return [piece for piece in map(read_group, groups) if piece]

    return read


@contextmanager
def _held_unless_busy(lock: "threading.Lock") -> Iterator[None]:
    """Holds the lock, or goes on without it after a short wait."""
    is_held = lock.acquire(timeout=_LONGEST_WAIT_SECONDS)
    try:
        yield
    finally:
        if is_held:
            lock.release()


def _read_if_plain(path: str) -> bytes | None:
    """The file's bytes, or None for a file that Pillow must decode, or name as damaged."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            size = os.fstat(descriptor).st_size
            data = os.read(descriptor, size) if size <= min(_LARGEST_BYTES, limits.IMAGE_BYTES) else b""
        finally:
            os.close(descriptor)
        sides = _plain_jpeg_size(data) if data.startswith(_JPEG_START) else _plain_png_size(data)
    except Exception:  # Pillow's parsers raise many kinds
        return None
    return data if sides and 0 < math.prod(sides) <= limits.IMAGE_PIXELS else None


def _plain_jpeg_size(data: bytes) -> Size | None:
    """That of a whole baseline JPEG, if it has no metadata such as EXIF."""
    image = JpegImageFile(io.BytesIO(data))
    is_plain = (
        data.endswith(_JPEG_END)
        and "jfif" in image.info
        and "progressive" not in image.info
        and all(name in _PLAIN_SEGMENTS for name, _ in image.applist)
        and [channel[1:3] for channel in image.layer] in _PLAIN_SAMPLINGS
    )
    return image.size if is_plain else None


def _plain_png_size(data: bytes) -> Size | None:
    """That of an opaque PNG of 8-bit grey or RGB, if its checksums are sound and it has no metadata."""
    if not data.startswith(_PNG_START):
        return None
    # Opening it as an image would take longer than TensorFlow takes to decode a small one.
    stream = PngStream(io.BytesIO(data.removeprefix(_PNG_START)))
    chunk = stream.read()
    while chunk[0] in _PLAIN_CHUNKS:
        stream.crc(chunk[0], stream.call(*chunk))
        chunk = stream.read()
    stream.push(*chunk)
    is_plain = set(stream.verify()) - {b"tIME"} == {b"IDAT"} and stream.im_rawmode in ("L", "RGB")
    return stream.im_size if is_plain and "interlace" not in stream.im_info else None


def _decode(file: tf.Tensor) -> tf.Tensor:
    """This op takes PNG files too."""
    return tf.io.decode_jpeg(file, channels=3, dct_method="INTEGER_ACCURATE")


def _decodes_as_pillow(session: tf.Session) -> bool:
    """The two wheels agree. A build on another JPEG library may upsample chroma, or overflow, in another way."""
    noise = Image.fromarray(np.random.RandomState(0).randint(256, size=(19, 21, 3), dtype=np.uint8))
    file = io.BytesIO()
    noise.save(file, "JPEG", quality=100, subsampling="4:2:0")
    sound = file.getvalue()
    # At that quality, each quantization table is 64 ones before the next marker.
    overflowing = sound.replace(b"\x01" * 64 + b"\xff", b"\xff" * 65)

    files = (sound, overflowing)
    by_tensorflow = session.run([_decode(tf.constant(data)) for data in files])
    by_pillow = [np.asarray(JpegImageFile(io.BytesIO(data))) for data in files]
    return all(map(np.array_equal, by_tensorflow, by_pillow))
