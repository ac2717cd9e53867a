"""Labelled images, in a folder per class."""

import copy
import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..console import counted, listing, note
from ..errors import Failure, UsageError
from ..files import local_path
from .bulk_images import bulk_image_reader
from .examples import BulkReader, Example, Examples, reads_alike
from .image_folders import find_images
from .images import ImageReader, Transform


class ImageFolder(Examples):
    """The images in FOLDER/CLASS/, as pairs of a preprocessed image and its class's number.

    Args:
        folder: It holds a folder for each class, whose images may lie at any depth.
        preprocess: Turns one uint8 RGB image into one input of the net, with TensorFlow's ops.
        classes: The names in order, such as another folder's `classes`. By default those of the folders, sorted.
        exif_orientation: Turn images upright by their EXIF tag.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        preprocess: Transform,
        *,
        classes: Sequence[str] | None = None,
        exif_orientation: bool = True,
    ) -> None:
        self._folder = local_path(folder, "the folder of images")
        self.name = str(self._folder)
        found = self._labelled_files()

        names = sorted({name for _, name in found})
        self.classes = names if classes is None else list(classes)
        numbers = {name: number for number, name in enumerate(self.classes)}
        unknown = [name for name in names if name not in numbers]
        if unknown:
            raise Failure(f"{self.name} has {listing(unknown)}, which the classes {listing(self.classes)} do not.")

        self.preprocess = preprocess
        self._read = ImageReader(preprocess, exif_orientation=exif_orientation)
        self._hold([(path, numbers[name]) for path, name in found])

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Example:
        path, number = self._files[index]
        return self._read(self._folder / path), np.array(number, np.int64)

    def path_of(self, index: int) -> Path:
        return self._folder / self._files[index][0]

    def split(self, held_out: float) -> "tuple[ImageFolder, ImageFolder]":
        """The images to train on, and that share of each class. The choice depends only on the files' names."""
        if not 0 < held_out < 1:
            raise UsageError(f"the share to hold out must be above 0 and below 1, not {held_out}.")
        by_class = defaultdict(list)
        for path, number in self._files:
            by_class[number].append(path)

        # Each class keeps an image to train on, and gives one if it has two.
        chosen = set()
        for paths in by_class.values():
            count = min(max(round(held_out * len(paths)), 1), len(paths) - 1)
            chosen.update(sorted(paths, key=_digest)[:count])

        training = self._part("training", [file for file in self._files if file[0] not in chosen])
        validation = self._part("held-out", [file for file in self._files if file[0] in chosen])
        return training, validation

    def _entry(self, index: int) -> tuple[str, np.ndarray]:
        path, number = self._files[index]
        return f"{self._folder}/{path}", np.array(number, np.int64)

    def _bulk_reader(self) -> BulkReader | None:
        # A subclass may make other examples of the files.
        if type(self).__getitem__ is not ImageFolder.__getitem__:
            return None
        # This calls `preprocess` again, which builds other ops if a variable that it uses has changed since.
        read = bulk_image_reader(self._read, self._entry)
        return read if read and reads_alike(read, self) else None

    def _labelled_files(self) -> list[tuple[Path, str]]:
        if not self._folder.is_dir():
            raise Failure(f"there is no folder {self.name}. It should hold a folder of images for each class.")
        paths = [path.relative_to(self._folder) for path in find_images([self._folder])]

        loose = [path for path in paths if len(path.parts) == 1]
        if len(loose) == len(paths):
            raise Failure(f"{self.name} has no folder for each class, such as {self._folder / 'cat' / loose[0]}.")
        if loose:
            note(f"skipped {counted(len(loose), 'image')} in {self.name} outside any class: {listing(loose, 3)}")
        return [(path, _as_text(path.parts[0])) for path in paths if len(path.parts) > 1]

    def _part(self, title: str, files: list[tuple[Path, int]]) -> "ImageFolder":
        part = copy.copy(self)
        part.name = f"the {title} part of {self.name}"
        part._hold(files)
        return part

    def _hold(self, files: list[tuple[Path, int]]) -> None:
        self._files = files
        self.fingerprint = _digest([(path.as_posix(), number) for path, number in files])


def _digest(value: object) -> str:
    return hashlib.sha256(_as_text(str(value)).encode()).hexdigest()[:16]


def _as_text(name: str) -> str:
    """A name that is not UTF-8 is spelt with escapes."""
    return name.encode(errors="backslashreplace").decode()
