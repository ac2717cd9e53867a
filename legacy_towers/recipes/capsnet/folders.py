"""A user's own images, in a folder per class."""

from collections.abc import Sequence
from pathlib import Path

from ...console import note
from ...inputs.class_folders import ImageFolder
from ...inputs.images import Transform

_HELD_OUT_NAMES = ("test", "val", "valid", "validation")
_HELD_OUT_SHARE = 0.1


def has_classes(folder: Path) -> bool:
    return len(_subfolders(_training_folder(folder))) > 1


def class_names(folder: Path) -> tuple[str, ...]:
    return tuple(path.name for path in _subfolders(_training_folder(folder)))


def examples(folder: Path, classes: Sequence[str], transform: Transform, *, held_out: bool) -> ImageFolder:
    training = _training_folder(folder)
    given = [folder / name for name in _HELD_OUT_NAMES if training != folder and (folder / name).is_dir()]
    if given:
        return ImageFolder(given[0] if held_out else training, transform, classes=classes)

    to_train_on, to_test_on = ImageFolder(training, transform, classes=classes).split(_HELD_OUT_SHARE)
    if held_out:
        return to_test_on
    note(f"{folder} has no folders train and test, so {_HELD_OUT_SHARE:.0%} of each class is held out")
    return to_train_on


def _training_folder(folder: Path) -> Path:
    return folder / "train" if _subfolders(folder / "train") else folder


def _subfolders(folder: Path) -> list[Path]:
    inside = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in inside if path.is_dir() and not path.name.startswith((".", "__MACOSX")))
