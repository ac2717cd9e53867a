"""Every private TensorFlow name that we use, and every repair to tf-slim."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.eager import context
from tensorflow.python.framework import config, ops

from ..errors import Failure, install_hint


class _Lookalike(str):
    """Equal to a string, but not the same object."""


class _OpsForSlim:
    """TensorFlow's `ops` module as slim needs to see it.

    slim hands batch norm to a Keras layer that no longer exists whenever `updates_collections` *is*
    the default object. Shown a lookalike default, it takes its own code, which only lacks `Tensor`.
    """

    Tensor = tf.Tensor

    class GraphKeys(tf.GraphKeys):
        UPDATE_OPS = _Lookalike(tf.GraphKeys.UPDATE_OPS)

    def __getattr__(self, name: str) -> Any:
        return getattr(ops, name)


def repair_slim() -> None:
    """Makes unmodified `slim.batch_norm` work. TensorFlow itself is left as it is."""
    for module in ("tf_slim.layers.layers", "tf_slim.layers.utils"):
        vars(import_module(module))["ops"] = _OpsForSlim()


@contextmanager
def old_layers() -> Iterator[None]:
    """Lets model code use slim and, where tf-keras is installed, `tf.layers` and the v1 RNN cells."""
    repair_slim()
    switch = "TF_USE_LEGACY_KERAS"
    switched = switch not in os.environ and find_spec("tf_keras") is not None
    if switched:
        os.environ[switch] = "1"
    try:
        yield
    except (AttributeError, ImportError) as error:
        if "Keras 3" not in str(error) and "tf_keras" not in str(error):
            raise
        raise Failure(
            f"tf.compat.v1.layers and the v1 RNN cells need tf-keras, and {switch}=1 if they are used "
            f"outside a tower too ({error}). {install_hint('layers')}"
        ) from None
    finally:
        if switched:
            del os.environ[switch]


def seed_op(operation: tf.Operation, first: int, second: int) -> None:
    """Seeds a stateful random op that is already built."""
    operation._set_attr("seed", attr_value_pb2.AttrValue(i=first))
    operation._set_attr("seed2", attr_value_pb2.AttrValue(i=second))


@contextmanager
def repeatable_kernels(wanted: bool) -> Iterator[None]:
    """Enter it once the graph is built: while it is on, TensorFlow refuses to build an unseeded random op."""
    switched = wanted and not config.is_op_determinism_enabled()
    if switched:
        config.enable_op_determinism()
    try:
        yield
    finally:
        if switched:
            config.disable_op_determinism()


def reroute(old: tf.Tensor, new: tf.Tensor) -> None:
    """Makes every op that reads `old` read `new` instead."""
    for consumer in old.consumers():
        for place in [place for place, tensor in enumerate(consumer.inputs) if tensor is old]:
            consumer._update_input(place, new)


@contextmanager
def eager_on_cpu() -> Iterator[None]:
    """Runs ops at once, even in a program that has switched eager execution off."""
    with context.eager_mode(), tf.device("/cpu:0"):
        yield
