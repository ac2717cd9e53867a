"""MNIST-style folders of IDX files."""

from pathlib import Path

import numpy as np

from ...errors import Failure
from ...inputs.examples import Arrays
from ...inputs.idx import find_idx, read_idx
from .net import CLASSES


def folder_of(dataset: str) -> Path:
    """The script's last version took a name under data/; earlier ones took a path."""
    named = Path("data", dataset)
    is_path = not named.is_dir() and ("/" in dataset or Path(dataset).is_dir())
    return Path(dataset) if is_path else named


def file_names(part: str) -> tuple[str, str]:
    return f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"


def examples(folder: Path, part: str) -> Arrays:
    """The `train` or `t10k` images and labels."""
    image_file, label_file = (_find(folder, name) for name in file_names(part))
    images = read_idx(image_file)
    labels = read_idx(label_file)
    if images.shape[1:] != (28, 28):
        raise Failure(f"{image_file}: expected images of 28 x 28, found a shape of {images.shape}.")
    if labels.shape != images.shape[:1]:
        raise Failure(f"{label_file}: expected {len(images)} labels, one per image, found a shape of {labels.shape}.")
    wrong = np.flatnonzero(labels >= CLASSES)
    if wrong.size:
        raise Failure(f"{label_file}, example {wrong[0]}: label {labels[wrong[0]]}, but there are {CLASSES} classes.")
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
