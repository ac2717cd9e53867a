"""Images as examples. The same TensorFlow ops resize them in training, prediction and exported models."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from .decoding import read_rgb
from .examples import Example, Examples

Transform = Callable[[tf.Tensor], tf.Tensor]


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """A file's bytes as uint8 RGB, inside an exported graph. It agrees with Pillow on upright, opaque JPEG and PNG."""
    image = tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    return tf.ensure_shape(image, [None, None, 3])


def to_grey(rgb: tf.Tensor) -> tf.Tensor:
    """0.299 R + 0.587 G + 0.114 B, rounded in fixed point as Pillow does."""
    # Broadcasting and summing over an axis of three take twice as long.
    red, green, blue = tf.unstack(tf.cast(rgb, tf.int32), 3, axis=-1)
    weighted = red * 19595 + green * 38470 + blue * 7471
    return tf.expand_dims(tf.cast(tf.bitwise.right_shift(weighted + 32768, 16), tf.uint8), -1)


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


def host_session() -> tf.Session:
    """A session of the default graph that runs on the thread that calls it, and leaves the GPUs alone."""
    config = tf.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
    config.gpu_options.allow_growth = True
    return tf.Session(config=config)


class ImageReader:
    """Decodes files and transforms them, on the calling thread, from any number of threads.

    It has a session of its own so that one broken file is one Python exception, not a failed step.
    """

    def __init__(self, transform: Transform = tf.identity, *, exif_orientation: bool = True) -> None:
        self._exif_orientation = exif_orientation
        with tf.Graph().as_default(), tf.device("/cpu:0"):
            rgb = tf.placeholder(tf.uint8, [None, None, 3])
            transformed = transform(rgb)
            self._run = host_session().make_callable(transformed, [rgb])
        self.transform = transform
        self.dtype = transformed.dtype

    def __call__(self, path: Path) -> np.ndarray:
        return self._run(read_rgb(path, exif_orientation=self._exif_orientation))


class ImageFiles(Examples):
    """Unlabelled image files."""

    name = "the images"
    fingerprint = ""

    def __init__(self, paths: Sequence[Path], transform: Transform, *, exif_orientation: bool = True) -> None:
        self.paths = paths
        self._read = ImageReader(transform, exif_orientation=exif_orientation)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Example:
        return (self._read(self.paths[index]),)
