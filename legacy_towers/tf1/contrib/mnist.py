"""The MNIST reader that TensorFlow's tutorials, and many scripts after them, imported. It downloads nothing."""

import gzip
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ...errors import Failure
from ..missing import located

__all__ = ["DataSet", "dense_to_one_hot", "read_data_sets"]


class DataSet:
    def __init__(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if fake_data:
            raise Failure(located("the MNIST reader lacks fake_data. Give it the four files."))
        if tf.as_dtype(dtype) not in (tf.uint8, tf.float32):
            raise TypeError(f"dtype must be uint8 or float32, not {dtype}.")

        # The original reseeded NumPy here, and seeded scripts get their order of examples from that.
        graph_seed, op_seed = tf.get_seed(seed)
        np.random.seed(graph_seed if seed is None else op_seed)

        if reshape:
            images = images.reshape(len(images), np.prod(images.shape[1:]))
        if tf.as_dtype(dtype) == tf.float32:
            images = images.astype(np.float32) * np.float32(1 / 255)

        self._images = images
        self._labels = labels
        self.num_examples = len(images)
        self.epochs_completed = 0
        self._position = 0

    images = property(lambda self: self._images)
    labels = property(lambda self: self._labels)

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[Any, Any]:
        """A batch that passes the end of an epoch is filled from the next."""
        if shuffle and self.epochs_completed == 0 and self._position == 0:
            self._shuffle()

        missing = self._position + batch_size - self.num_examples
        images, labels = self._take(batch_size)
        if missing <= 0:
            return images, labels

        self.epochs_completed += 1
        self._position = 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(missing)
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])

    def _take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(self._position, self._position + count)
        self._position += count
        return self._images[rows], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self.num_examples)
        self._images = self._images[order]
        self._labels = self._labels[order]


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    return np.eye(num_classes)[labels_dense.ravel()]


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    images, labels = _read_split(Path(train_dir), "train", one_hot)
    test_images, test_labels = _read_split(Path(train_dir), "t10k", one_hot)
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be between 0 and {len(images)}, not {validation_size}.")

    options: dict[str, Any] = {"fake_data": fake_data, "dtype": dtype, "reshape": reshape, "seed": seed}
    return Datasets(
        DataSet(images[validation_size:], labels[validation_size:], **options),
        DataSet(images[:validation_size], labels[:validation_size], **options),
        DataSet(test_images, test_labels, **options),
    )


def _read_split(folder: Path, split: str, one_hot: bool) -> tuple[np.ndarray, np.ndarray]:
    images = _read_idx(folder / f"{split}-images-idx3-ubyte.gz", dimensions=3)
    labels = _read_idx(folder / f"{split}-labels-idx1-ubyte.gz", dimensions=1)
    if len(images) != len(labels):
        raise Failure(f"{folder} has {len(images)} {split} images and {len(labels)} labels.")
    return images[..., np.newaxis], dense_to_one_hot(labels, 10) if one_hot else labels


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    if not path.is_file():
        raise Failure(located(f"{path} does not exist. Nothing is downloaded: put MNIST's four .gz files there."))

    try:
        content = gzip.decompress(path.read_bytes())
        _, *shape = np.frombuffer(content, ">u4", count=1 + dimensions)
        return np.frombuffer(content, np.uint8, offset=4 * (1 + dimensions)).reshape(shape)
    except (EOFError, gzip.BadGzipFile, ValueError) as error:
        raise Failure(f"{path} is not a whole, gzipped IDX file ({error}).") from None
