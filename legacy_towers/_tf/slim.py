"""The one repair of tf-slim, which still uses private names that TensorFlow has since moved."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import warn
from ..errors import Failure, install_hint, old_code_frame
from . import patches
from .originals import register_gradient


def repair_slim() -> None:
    """Gives slim's modules stand-ins for TensorFlow's private ones. TensorFlow itself is left as it is."""
    patches.SLIM_MODULES.apply(_ModuleForSlim)
    # slim's GDN layer asks for this gradient, and nothing registers it.
    register_gradient("GDNLowerBound")(import_module("tf_slim.layers.layers").GDN._lower_bound_grad)


def repair_metric_learning() -> None:
    """This one module of slim imports scikit-learn, which is too slow to do for every program."""
    patches.SLIM_METRIC_LEARNING.apply(_ModuleForSlim)


@contextmanager
def old_layers() -> Iterator[None]:
    """Lets model code use slim and, where tf-keras is installed, `tf.layers` and the v1 RNN cells."""
    repair_slim()
    with ExitStack() as stack:
        if _has_tf_keras():
            stack.enter_context(patches.LEGACY_KERAS.defaulting_to("1"))
        try:
            yield
        except (AttributeError, ImportError) as error:
            if "Keras 3" not in str(error) and "tf_keras" not in str(error):
                raise
            raise Failure(
                f"tf.compat.v1.layers and the v1 RNN cells need tf-keras, and {patches.LEGACY_KERAS}=1 if they are "
                f"used outside a tower too ({error}). {install_hint('layers')}"
            ) from None


class _Lookalike(str):
    """Equal to a string, but not the same object."""


class _GraphKeys(tf.GraphKeys):
    """Chooses between the two implementations that `slim.batch_norm` has.

    It calls a layer class where `updates_collections` *is* this object, and otherwise builds the ops itself. Old code
    gets the class, as on TensorFlow 1. Other code gets slim's ops, so that it does not need tf-keras.
    """

    @property
    def UPDATE_OPS(self) -> str:
        if old_code_frame():
            if _has_tf_keras():
                return tf.GraphKeys.UPDATE_OPS
            _warn_of_missing_layer()
        return _Lookalike(tf.GraphKeys.UPDATE_OPS)


def _batch_norm_layer(**options: Any) -> Any:
    return _batch_norm_class()(**options)


@cache
def _batch_norm_class() -> type:
    today: Any = import_module("tf_keras.src.legacy_tf_layers.normalization").BatchNormalization

    class BatchNormalization(today):
        def build(self, input_shape: tf.TensorShape) -> None:
            # TensorFlow 1 fused only images. The fused op keeps another moving variance, with Bessel's correction.
            self.fused: bool = self.fused and len(input_shape) == 4
            super().build(input_shape)

    return BatchNormalization


# By each private module's last name, what slim expects to find there.
_MOVED = {
    "ops": {"Tensor": tf.Tensor, "IndexedSlices": tf.IndexedSlices, "GraphKeys": _GraphKeys()},
    "array_ops": {"stack": tf.stack, "unstack": tf.unstack},
    "control_flow_ops": {"cond": tf.cond, "case": tf.case, "while_loop": tf.while_loop, "Assert": tf.Assert},
    "variable_scope": {"variable": tf.Variable},
    "normalization": {"BatchNormalization": _batch_norm_layer},
}


class _ModuleForSlim:
    def __init__(self, module: ModuleType) -> None:
        self._module = module
        vars(self).update(_MOVED[module.__name__.rpartition(".")[2]])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _has_tf_keras() -> bool:
    return find_spec("tf_keras") is not None


@cache
def _warn_of_missing_layer() -> None:
    warn(
        "without tf-keras, slim.batch_norm differs from TensorFlow 1's: it makes beta before gamma, has no renorm, "
        f"and updates its statistics even with trainable=False. {install_hint('tf1')}"
    )
