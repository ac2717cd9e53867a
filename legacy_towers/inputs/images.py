"""Image files, decoded by the same TensorFlow ops in training, prediction and exported models."""

import struct
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from .. import limits
from ..errors import Failure
from .examples import Example, Examples, UnusableExample

Transform = Callable[[tf.Tensor], tf.Tensor]

ENDINGS = (".jpg", ".jpeg", ".png", ".bmp", ".gif")
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """Any supported image as uint8 RGB. Alpha is dropped, as OpenCV and Pillow drop it."""
    image = tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    return tf.ensure_shape(image, [None, None, 3])


def to_grey(rgb: tf.Tensor) -> tf.Tensor:
    """0.299 R + 0.587 G + 0.114 B, rounded in fixed point as Pillow does."""
    weighted = tf.reduce_sum(tf.cast(rgb, tf.int32) * [19595, 38470, 7471], -1, keepdims=True)
    return tf.cast((weighted + 32768) // 65536, tf.uint8)


def resize_bilinear(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """As OpenCV's default: half-pixel centres, no antialiasing."""
    resized = tf.image.resize_bilinear(image[None], [height, width], half_pixel_centers=True)[0]
    return tf.cast(resized + 0.5, tf.uint8)


def resize_nearest(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """As Pillow's, which reaches each source pixel by adding a step, rounding errors and all."""
    for axis, size in enumerate((height, width)):
        step = tf.cast(tf.shape(image)[axis], tf.float64) / size
        sources = tf.cumsum(tf.concat([[step / 2], tf.fill([size - 1], step)], 0))
        image = tf.gather(image, tf.cast(sources, tf.int32), axis=axis)
    return image


def stated_size(data: bytes) -> tuple[int, int] | None:
    """The width and height that an image's header claims, or None for anything else."""
    try:
        if data.startswith(_PNG):
            return struct.unpack_from(">II", data, 16)
        if data.startswith(b"GIF8"):
            return struct.unpack_from("<HH", data, 6)
        if data.startswith(b"BM"):
            return struct.unpack_from("<ii", data, 18)
        at = 2
        while data.startswith(_JPEG):
            at = data.index(0xFF, at)
            if data[at + 1] in _JPEG_FRAMES:
                height, width = struct.unpack_from(">HH", data, at + 5)
                return width, height
            at += 1 if data[at + 1] in (0, 0xFF) else 2 + struct.unpack_from(">H", data, at + 2)[0]
    except (struct.error, IndexError, ValueError):
        pass
    return None


class ImageReader:
    """Reads files through `decode` and a transform, on the calling thread, from any number of threads.

    It has a session of its own so that one broken file is one Python exception, not a failed step.
    """

    def __init__(self, transform: Transform = tf.identity) -> None:
        with tf.Graph().as_default(), tf.device("/cpu:0"):
            encoded = tf.placeholder(tf.string, [])
            image = transform(decode(encoded))
            config = tf.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
            config.gpu_options.allow_growth = True
            self._decode = tf.Session(config=config).make_callable(image, [encoded])

    def __call__(self, path: Path) -> np.ndarray:
        try:
            if path.stat().st_size > limits.IMAGE_BYTES:
                raise UnusableExample(f"{path} is larger than the limit of {limits.IMAGE_BYTES} bytes.")
            data = path.read_bytes()
        except OSError as error:
            raise UnusableExample(f"{path}: {error.strerror}.") from None
        size = stated_size(data)
        if size is None:
            raise UnusableExample(f"{path} is {'not a JPEG, PNG, BMP or GIF image' if data else 'empty'}.")
        if abs(size[0] * size[1]) > limits.IMAGE_PIXELS:
            raise UnusableExample(f"{path} claims {size[0]} x {size[1]} pixels; the limit is {limits.IMAGE_PIXELS}.")
        try:
            return self._decode(data)
        except tf.errors.OpError:
            raise UnusableExample(f"{path} is a damaged image.") from None


class ImageFiles(Examples):
    """Unlabelled image files."""

    name, fingerprint = "the images", ""

    def __init__(self, paths: Sequence[Path], transform: Transform) -> None:
        self.paths, self._read = paths, ImageReader(transform)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Example:
        return (self._read(self.paths[index]),)


def images_under(folder: Path) -> list[Path]:
    """The images in a folder and below, by name. Hidden files, such as macOS's `._x.jpg`, are none."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in ENDINGS
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def find_images(places: Iterable[str | Path]) -> list[Path]:
    """The files named, and the images in the folders named."""
    found = []
    for place in map(Path, places):
        if not place.exists():
            raise Failure(f"there is no file or folder {place}.")
        inside = images_under(place) if place.is_dir() else [place]
        if not inside:
            raise Failure(f"{place} holds no images ({', '.join(ENDINGS)}).")
        found += inside
    return found
