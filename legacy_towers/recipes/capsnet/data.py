"""CapsNet's data: MNIST-style IDX files, or a folder of images per class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ...console import note
from ...errors import Failure
from ...inputs.class_folders import ImageFolder
from ...inputs.examples import Arrays, Examples
from ...inputs.idx import find_idx, read_idx
from ...inputs.images import Transform, to_grey
from .settings import Settings

_HELD_OUT_NAMES = ("test", "val", "valid", "validation")
_HELD_OUT_SHARE = 0.1


def folder_of(dataset: str) -> Path:
    """The script's last version took a name under data/; earlier ones took a path."""
    named = Path("data", dataset)
    is_path = not named.is_dir() and ("/" in dataset or Path(dataset).is_dir())
    return Path(dataset) if is_path else named


def file_names(part: str) -> tuple[str, str]:
    return f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"


def preprocess(rgb: tf.Tensor, settings: Settings) -> tf.Tensor:
    image = to_grey(rgb) if settings.image_channels == 1 else rgb
    small = tf.image.resize_area(image[None], [settings.image_height, settings.image_width])
    return tf.cast(tf.reshape(small, settings.image_shape) + 0.5, tf.uint8)


def class_names(settings: Settings) -> tuple[str, ...]:
    """Those that were given, or else those of the data's folders. IDX files have none."""
    folder = folder_of(settings.dataset)
    return settings.class_names or (_class_folders(folder) if _is_image_folder(folder) else ())


def examples(settings: Settings, part: str) -> Examples:
    """The `train` or `t10k` images and labels."""
    folder = folder_of(settings.dataset)
    if not _is_image_folder(folder):
        return _from_idx(folder, part, settings)
    classes = class_names(settings)
    if len(classes) != settings.classes:
        raise Failure(f"{folder} has {len(classes)} classes, and the net {settings.classes}. Give its --class_names.")
    return _from_images(folder, classes, lambda rgb: preprocess(rgb, settings), held_out=part != "train")


def _is_image_folder(folder: Path) -> bool:
    has_idx = any(find_idx(folder, name) for part in ("train", "t10k") for name in file_names(part))
    return not has_idx and len(_class_folders(folder)) > 1


def _class_folders(folder: Path) -> tuple[str, ...]:
    return tuple(path.name for path in _subfolders(_training_folder(folder)))


def _from_images(folder: Path, classes: Sequence[str], transform: Transform, *, held_out: bool) -> ImageFolder:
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


def _from_idx(folder: Path, part: str, settings: Settings) -> Arrays:
    image_file, label_file = (_find(folder, name) for name in file_names(part))
    images = read_idx(image_file)
    labels = read_idx(label_file)
    if images.shape[1:] != settings.image_shape:
        raise Failure(
            f"{image_file}: expected images of {' x '.join(map(str, settings.image_shape))}, found a shape of "
            f"{images.shape}. For others, pass --image_height, --image_width and --image_channels."
        )
    if labels.shape != images.shape[:1]:
        raise Failure(f"{label_file}: expected {len(images)} labels, one per image, found a shape of {labels.shape}.")
    wrong = np.flatnonzero(labels >= settings.classes)
    if wrong.size:
        raise Failure(
            f"{label_file}, example {wrong[0]}: label {labels[wrong[0]]}, "
            f"but there are {settings.classes} classes. Pass --num_classes."
        )
    return Arrays([images, labels], name=str(image_file))


def _find(folder: Path, name: str) -> Path:
    if path := find_idx(folder, name):
        return path
    dataset = "fashion-mnist" if "fashion" in folder.name else "mnist"
    raise Failure(
        f"{folder.absolute()} has no {name} (also looked for {name.replace('-idx', '.idx')}, and both with .gz). "
        "Name the folder with --dataset, or download the files with "
        f"`legacy-towers prepare capsnet --dataset={dataset}`."
    )
