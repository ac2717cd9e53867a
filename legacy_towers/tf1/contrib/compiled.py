"""The ops that were compiled into contrib's own libraries, which today's TensorFlow cannot load."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from ...errors import Failure
from ..missing import located
from ..views import fetch, picked

_KERNELS = f"{__package__}.kernels"

# By the name of an op's Python function in 1.15, the place of a function that takes the same arguments.
STAND_INS = {
    **picked(_KERNELS, "adjust_hsv_in_yiq gather_tree image_projective_transform_v2 resampler sparse_feature_cross"),
    "sparse_feature_cross_v2": f"{_KERNELS}:sparse_feature_cross",
}


class MissingOp(Failure, tf.errors.NotFoundError):
    """Also what a build without the op's library raised, so that old code can take its own way round."""


def lacking(op: str) -> Failure:
    message = f"the op {op} was C++ code in tf.contrib, and today's TensorFlow does not have it."
    return MissingOp(None, None, located(message))


def stand_in(name: str) -> Callable[..., Any]:
    """An op without a stand-in fails only when it is called, so that the rest of its module can be used."""

    def call(*arguments: Any, **options: Any) -> Any:
        if name not in STAND_INS:
            raise lacking(name)
        return fetch(STAND_INS[name])(*arguments, **options)

    call.__name__ = name
    return call


class OpLibrary:
    """What `load_op_library` returns to 1.15's files."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return stand_in(name)
