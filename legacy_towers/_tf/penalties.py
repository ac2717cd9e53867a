"""Weight penalties of slim and `tf.layers`, for weights that a layer sees only as a 16-bit copy."""

import sys
from functools import cache
from typing import Any

import tensorflow.compat.v1 as tf

_LAYER_MODULES = ("tensorflow.python.keras.legacy_tf_layers.base", "tf_keras.src.legacy_tf_layers.base")


def penalise_instead(copy: tf.Tensor, variable: tf.Variable | None) -> None:
    """Makes the layer that gets `copy` apply its regularizer to `variable`, or to nothing.

    A layer takes a tensor for a weight that it has not met, so it would add a 16-bit penalty at every use.
    """
    copy._penalised = variable
    for module in _LAYER_MODULES:
        if module in sys.modules:
            _redirect_regularizers(sys.modules[module].Layer)


@cache
def _redirect_regularizers(layer_class: Any) -> None:
    """Any other weight is treated as before."""
    add_penalty = layer_class._handle_weight_regularization

    def redirected(layer: Any, name: str, weight: Any, regularizer: Any) -> None:
        variable = getattr(weight, "_penalised", weight)
        if variable is not None:
            add_penalty(layer, name, variable, regularizer)

    layer_class._handle_weight_regularization = redirected
