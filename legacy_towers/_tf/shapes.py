"""TensorFlow 1's tensor shapes, for the whole process."""

from functools import cache
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


def use_v1_shapes() -> None:
    tf.disable_v2_tensorshape()
    _accept_whole_floats()


@cache
def _accept_whole_floats() -> None:
    """A size such as `channels / 2` was accepted as long as it was whole."""
    initialize = tf.Dimension.__init__

    def initialize_whole(dimension: Any, value: Any) -> None:
        is_whole_float = isinstance(value, (float, np.floating)) and value.is_integer()
        initialize(dimension, int(value) if is_whole_float else value)

    tf.Dimension.__init__ = initialize_whole
