"""TensorFlow 1's tensor shapes, for the whole process."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from . import patches


def use_v1_shapes() -> None:
    patches.V1_SHAPES()
    patches.WHOLE_FLOAT_SIZES.apply(_accepting_whole_floats)


def _accepting_whole_floats(initialize: Callable[..., None]) -> Callable[..., None]:
    """A size such as `channels / 2` was accepted as long as it was whole."""

    def initialize_whole(dimension: tf.Dimension, value: Any) -> None:
        is_whole_float = isinstance(value, (float, np.floating)) and value.is_integer()
        initialize(dimension, int(value) if is_whole_float else value)

    return initialize_whole
