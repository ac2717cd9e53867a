"""An owner's own images, in a folder per class."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...console import note
from ...errors import Failure
from ...inputs.examples import Example
from ...inputs.images import ImageFiles, Transform, find_images

_HELD_OUT_NAMES = ("test", "val", "valid", "validation")
# Without a folder of held-out images, one in this many is held out.
_HELD_OUT_ONE_IN = 10


class LabelledImages(ImageFiles):
    def __init__(self, top: Path, paths: Sequence[Path], classes: Sequence[str], transform: Transform) -> None:
        super().__init__(paths, transform)
        numbers = {name: number for number, name in enumerate(classes)}
        names = [_class_of(path, top) for path in paths]
        for path, name in zip(paths, names):
            if name not in numbers:
                raise Failure(f"{path}: the net has no class {name!r}. It has {', '.join(classes)}.")
        self._labels = np.array([numbers[name] for name in names])
        self.name = str(top)
        listed = "\n".join(str(path.relative_to(top)) for path in paths)
        self.fingerprint = f"{zlib.crc32(listed.encode(errors='surrogateescape')):08x}"

    def __getitem__(self, index: int) -> Example:
        return *super().__getitem__(index), self._labels[index, ...]

    def path_of(self, index: int) -> Path:
        return self.paths[index]


def has_classes(folder: Path) -> bool:
    return len(_subfolders(_training_folder(folder))) > 1


def class_names(folder: Path) -> tuple[str, ...]:
    return tuple(path.name for path in _subfolders(_training_folder(folder)))


def examples(folder: Path, classes: Sequence[str], transform: Transform, *, held_out: bool) -> LabelledImages:
    training = _training_folder(folder)
    given = [folder / name for name in _HELD_OUT_NAMES if training != folder and (folder / name).is_dir()]
    if given:
        top = given[0] if held_out else training
        return LabelledImages(top, find_images([top]), classes, transform)

    # An image's part follows from its name, so adding images never moves one from training to test.
    paths = [path for path in find_images([training]) if _is_held_out(path.relative_to(training)) == held_out]
    if not paths:
        raise Failure(f"{folder} has too few images to hold some out. Split them into folders train and test.")
    if not held_out:
        note(f"{folder} has no folders train and test, so about one image in {_HELD_OUT_ONE_IN} is held out")
    return LabelledImages(training, paths, classes, transform)


def _training_folder(folder: Path) -> Path:
    return folder / "train" if _subfolders(folder / "train") else folder


def _subfolders(folder: Path) -> list[Path]:
    inside = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in inside if path.is_dir() and not path.name.startswith((".", "__MACOSX")))


def _class_of(image: Path, top: Path) -> str:
    if image.parent == top:
        raise Failure(f"{image} is in no class's folder. Move it into one.")
    return image.relative_to(top).parts[0]


def _is_held_out(relative: Path) -> bool:
    return zlib.crc32(bytes(relative)) % _HELD_OUT_ONE_IN == 0
