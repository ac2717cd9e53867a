"""The three list files, and their split."""

import copy
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ... import files
from ...errors import Failure
from ...inputs import images
from ...inputs.bulk_images import bulk_image_reader
from ...inputs.examples import BulkReader, Example, Examples, UnusableExample
from ...inputs.lists import Column, listed_name, listed_path, paired_rows
from ..base import existing
from . import ctc
from .settings import Settings

HEIGHT = 32
_LEXICON_HEADINGS = ("word", "words", "lexicon", "label", "text")
_MOST_HEADING_LINES = 4


def preprocess(rgb: tf.Tensor, width: int) -> tf.Tensor:
    return images.resize_bilinear(images.to_grey(rgb), HEIGHT, width)


class Words(Examples):
    """Listed images with their padded labels. Only the lists are read up front, never the images."""

    def __init__(self, settings: Settings) -> None:
        remedy = "make the lists with `legacy-towers prepare crnn`."
        flag_names = ("img_list_file", "label_list_file", "lexicon_file")
        paths = [existing(getattr(settings, name), name, remedy) for name in flag_names]

        # The three lists must agree line by line.
        self._images, labels = map(Column, paths[:2])
        self._lexicon = Column(paths[2], keep=settings.alphabet)
        for column in (self._images, self._lexicon):
            if not len(column):
                raise Failure(f"{column.path} is empty.")
        self._labels = labels.indices(len(self._lexicon), self._lexicon.path)
        self._rows = paired_rows(self._images, labels)
        _refuse_shifted_lexicon(self._lexicon, self._labels, settings.alphabet)

        self._alphabet = settings.alphabet
        self._frames = settings.frames
        self._folder = Path(settings.img_path_prefix)
        self._read = images.ImageReader(lambda rgb: preprocess(rgb, settings.image_width))
        self.name = f"{paths[0]} (images under {self._folder})"
        self.fingerprint = files.fingerprint(*paths)
        self.longest_word = max(map(len, self._lexicon))

        # The split is in file order.
        val = int(len(self) * settings.val_ratio)
        test = int(len(self) * settings.test_ratio)
        train = len(self) - val - test
        self._splits = {
            "train": slice(train),
            "val": slice(train, train + val),
            "test": slice(train + val, None),
        }

    def split(self, name: str) -> "Words":
        """The train, val or test part, or all."""
        rows = self._splits.get(name, slice(None))
        part = copy.copy(self)
        part._rows = self._rows[rows]
        part._labels = self._labels[rows]
        return part

    def __len__(self) -> int:
        return len(self._rows)

    def path_of(self, index: int) -> Path:
        return listed_path(self._folder, self._images[self._rows[index]])

    def __getitem__(self, index: int) -> Example:
        label = self._label(index)
        return self._read(self.path_of(index)), label

    def _bulk_reader(self) -> BulkReader | None:
        def entry(index: int) -> tuple[str, np.ndarray]:
            return listed_name(self._folder, self._images[self._rows.item(index)]), self._label(index)

        return bulk_image_reader(self._read, entry)

    def _label(self, index: int) -> np.ndarray:
        line = self._labels.item(index)
        word = ctc.in_case_of(self._alphabet, self._lexicon[line])
        if fault := ctc.fault_in(word, self._alphabet, self._frames):
            raise UnusableExample(f"{self.path_of(index)}: {fault} ({self._lexicon.path}, line {line + 1}).")
        return ctc.encode(word, self._alphabet, self._frames)


def _refuse_shifted_lexicon(lexicon: Column, labels: np.ndarray, alphabet: str) -> None:
    """A title, heading or blank line in the lexicon would give every later label another word."""
    blank = labels[~lexicon.filled[labels]]
    if blank.size:
        raise Failure(
            f"{lexicon.path}, line {blank.min() + 1}: it is blank, yet a label refers to it. "
            "Labels count lines from 0, so remove any blank line that was added."
        )
    first = ctc.in_case_of(alphabet, lexicon[0])
    unused_at_end = len(lexicon) - 1 - labels.max()
    looks_like_heading = first.lower() in _LEXICON_HEADINGS or ctc.fault_in(first, alphabet)
    if looks_like_heading and 0 < unused_at_end <= _MOST_HEADING_LINES and labels.min() == 0:
        raise Failure(
            f"{lexicon.path}, line 1: {first[:40]!r} looks like a heading, and no label refers to the last line. "
            "Remove the heading or, if it is a word, the unused lines at the end."
        )


def score(found: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The mean edit distance over label length, and the share of words that are right."""
    errors = ctc.error(found, labels)
    return float(errors.mean()), float((errors == 0).mean())
