"""Face records."""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ...errors import Failure
from ...inputs import images
from ...inputs.examples import Example
from ...inputs.records import Decoder, Features
from ...text import numbered_lines
from .net import SIZE


def decoder(num_classes: int) -> Decoder:
    def decode(features: Features) -> Example:
        image, label = features.array("image_raw", "u1", (SIZE, SIZE, 3)), features.integer("label")
        if not 0 <= label < num_classes:
            raise Failure(
                f"{features.where}: label {label}, but --num_classes={num_classes} allows 0 to {num_classes - 1}."
            )
        return image, np.array(label, np.int64)

    return decode


def preprocess(rgb: tf.Tensor) -> tf.Tensor:
    return images.resize_bilinear(rgb, SIZE, SIZE)[..., ::-1]


def names_file(records: Path) -> Path:
    return records.with_suffix(".names.txt")


def class_names(records: Path, num_classes: int) -> list[str] | None:
    """The people's names, where `prepare` left the right number of them beside the records."""
    path = names_file(records)
    names = [name for _, name in numbered_lines(path)] if path.is_file() else []
    return names if len(names) == num_classes else None
