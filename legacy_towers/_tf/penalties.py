"""Weight penalties of slim and `tf.layers`, for weights that a layer sees only as a 16-bit copy."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from . import patches


def penalise_instead(copy: tf.Tensor, variable: tf.Variable | None) -> None:
    """Makes the layer that gets `copy` apply its regularizer to `variable`, or to nothing.

    A layer takes a tensor for a weight that it has not met, so it would add a 16-bit penalty at every use.
    """
    copy._penalised = variable
    for patch in (patches.LAYER_PENALTIES, patches.KERAS_PENALTIES, patches.ORIGINAL_PENALTIES):
        if patch.is_imported():
            patch.apply(_redirecting)


def _redirecting(add_penalty: Callable[..., None]) -> Callable[..., None]:
    """Any other weight is treated as before."""

    def redirected(layer: Any, name: str, weight: Any, regularizer: Any) -> None:
        variable = getattr(weight, "_penalised", weight)
        if variable is not None:
            add_penalty(layer, name, variable, regularizer)

    return redirected
