"""Face records."""

from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from ...errors import Failure
from ...inputs import images
from ...inputs.examples import Example
from ...inputs.records import Decoder, Features
from .settings import SIZE


def decoder(num_classes: int, relabelling: Sequence[int] | None = None) -> Decoder:
    """Gives BGR images and labels. `relabelling` holds the net's class for each stored label."""

    def decode(features: Features) -> Example:
        image = features.array("image_raw", "u1", (SIZE, SIZE, 3))
        label = features.integer("label")
        if relabelling is not None:
            if not 0 <= label < len(relabelling):
                raise Failure(f"{features.where}: label {label}, but its names file lists {len(relabelling)} people.")
            label = relabelling[label]
        if not 0 <= label < num_classes:
            raise Failure(
                f"{features.where}: label {label}, but --num_classes={num_classes} allows 0 to {num_classes - 1}."
            )
        return image, np.array(label, np.int64)

    return decode


def preprocess(rgb: tf.Tensor) -> tf.Tensor:
    return images.resize_bilinear(rgb, SIZE, SIZE)[..., ::-1]
