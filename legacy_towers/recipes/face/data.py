"""Face records."""

from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from ...errors import Failure
from ...inputs import images
from ...inputs.examples import Example
from ...inputs.records import AnyFeatures, Decoder
from .settings import SIZE


def decoder(num_classes: int, relabelling: Sequence[int] | None = None) -> Decoder:
    """Gives BGR images and labels. `relabelling` holds the net's class for each stored label."""
    classes = None if relabelling is None else np.array(relabelling)

    def decode(features: AnyFeatures) -> Example:
        image = features.array("image_raw", "u1", (SIZE, SIZE, 3))
        label = np.array(features.integer("label"), np.int64)
        if classes is not None:
            if not _are_below(label, len(classes)):
                raise Failure(f"{features.where}: label {label}, but its names file lists {len(classes)} people.")
            label = np.array(classes[label], np.int64)
        if not _are_below(label, num_classes):
            raise Failure(
                f"{features.where}: label {label}, but --num_classes={num_classes} allows 0 to {num_classes - 1}."
            )
        return image, label

    return decode


def _are_below(labels: np.ndarray, count: int) -> bool:
    return all(0 <= label < count for label in labels.ravel().tolist())


def preprocess(rgb: tf.Tensor) -> tf.Tensor:
    return images.resize_bilinear(rgb, SIZE, SIZE)[..., ::-1]
