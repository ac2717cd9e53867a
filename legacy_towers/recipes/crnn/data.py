"""The three list files, and their split."""

import copy
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ... import files
from ...errors import Failure
from ...inputs import images
from ...inputs.examples import Example, Examples, UnusableExample
from ...inputs.lists import Column, listed_path, paired_rows
from ..base import existing
from . import ctc
from .settings import Settings

HEIGHT, WIDTH = 32, 100


def preprocess(rgb: tf.Tensor) -> tf.Tensor:
    return images.resize_bilinear(images.to_grey(rgb), HEIGHT, WIDTH)


class Words(Examples):
    """Listed images with their padded labels. Only the lists are read up front, never the images."""

    def __init__(self, settings: Settings) -> None:
        remedy = "make the lists with `legacy-towers prepare crnn`."
        paths = [
            existing(getattr(settings, f), f, remedy) for f in ("img_list_file", "label_list_file", "lexicon_file")
        ]
        self._images, labels, self._lexicon = map(Column, paths)
        for column in (self._images, self._lexicon):
            if not len(column):
                raise Failure(f"{column.path} is empty.")
        self._labels = labels.indices(len(self._lexicon), self._lexicon.path)
        self._rows = paired_rows(self._images, labels)
        self._folder, self._read = Path(settings.img_path_prefix), images.ImageReader(preprocess)
        self.name, self.fingerprint = f"{paths[0]} (images under {self._folder})", files.fingerprint(*paths)
        self.longest_word = max(map(len, self._lexicon))
        val, test = int(len(self) * settings.val_ratio), int(len(self) * settings.test_ratio)
        train = len(self) - val - test
        self._splits = {
            "train": slice(train),
            "val": slice(train, train + val),
            "test": slice(train + val, None),
        }

    def split(self, name: str) -> "Words":
        """The train, val or test part, or all."""
        part, rows = copy.copy(self), self._splits.get(name, slice(None))
        part._rows, part._labels = self._rows[rows], self._labels[rows]
        return part

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Example:
        path, label = listed_path(self._folder, self._images[self._rows[index]]), self._labels[index]
        word = self._lexicon[label].lower()
        if fault := ctc.fault_in(word):
            raise UnusableExample(f"{path}: {fault} ({self._lexicon.path}, line {label + 1}).")
        return self._read(path), ctc.encode(word)


def score(found: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The mean edit distance over label length, and the share of words that are right."""
    errors = np.array([ctc.error(*pair) for pair in zip(found, labels)])
    return float(errors.mean()), float((errors == 0).mean())
