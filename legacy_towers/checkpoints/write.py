"""Writing arrays as a checkpoint in the V2 format, which TensorFlow 1's Saver reads too."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import compat

_TENSOR_ALIGNMENT = 64


class Slice(NamedTuple):
    """One part of a partitioned variable, and where in the whole it lies."""

    spec: str
    value: np.ndarray


Stored = Mapping[str, np.ndarray | list[Slice]]


def write_bundle(prefix: Path, tensors: Stored) -> None:
    names = []
    slices = []
    for name, value in tensors.items():
        parts = value if isinstance(value, list) else [Slice("", value)]
        names += [name] * len(parts)
        slices += parts
    with compat.eager_on_cpu():
        tf.raw_ops.SaveV2(
            prefix=os.fsencode(prefix),
            tensor_names=names,
            shape_and_slices=[part.spec for part in slices],
            tensors=[_as_tensor(part.value) for part in slices],
        )


def _as_tensor(value: np.ndarray) -> tf.Tensor:
    """`tf.constant` copies twice. An array that TensorFlow could have allocated itself is shared instead."""
    is_plain = isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype in (np.float32, np.float64)
    if is_plain and value.flags.carray and value.ctypes.data % _TENSOR_ALIGNMENT == 0:
        return tf.compat.v2.experimental.dlpack.from_dlpack(value.__dlpack__())
    return tf.constant(value)
