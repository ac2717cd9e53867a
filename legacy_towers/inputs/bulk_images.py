"""Decoding and transforming many plain image files in one call of TensorFlow, which does not hold the GIL."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from .examples import BulkReader, Piece, UnusableExample, batched
from .images import ImageReader, host_session
from .plain_images import read_if_plain

# An example's file and label. It may raise UnusableExample.
Entry = Callable[[int], tuple[str, np.ndarray]]

_FILES_PER_CALL = 128
# About twice what that many files take from the page cache. On a slower disk, readers should overlap.
_LONGEST_WAIT_SECONDS = 0.01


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

    def read_piece(places_and_indices: list[tuple[int, int]]) -> Piece | None:
        found = []
        with _held_unless_busy(reading_files):
            for place, index in places_and_indices:
                with suppress(UnusableExample):
                    path, label = entry(index)
                    if data := read_if_plain(path):
                        found.append((place, data, label))
        if not found:
            return None
        plain_places, encoded, labels = zip(*found)
        try:
            transformed = session.run(images, {files: encoded})
        except tf.errors.OpError:
            return None  # one of them is damaged, and only reading each alone tells which
        return Piece(plain_places, (transformed, np.array(labels)))

    def read(indices: np.ndarray) -> list[Piece]:
        groups = batched(enumerate(indices.tolist()), _FILES_PER_CALL)
        return [piece for piece in map(read_piece, groups) if piece]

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
