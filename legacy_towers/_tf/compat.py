"""Repairs to tf-slim, and the switches of TensorFlow that have no public name."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config, ops, random_seed
from tensorflow.python.ops import control_flow_ops, image_ops_impl
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState as CheckpointState

from .. import runtime
from ..errors import Failure, install_hint
from . import graphs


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


class _ControlFlowForSlim:
    """slim needs `cond` where `is_training` is a tensor, and TensorFlow has moved it."""

    cond = staticmethod(tf.cond)

    def __getattr__(self, name: str) -> Any:
        return getattr(control_flow_ops, name)


class _ConfigForRandomOps:
    """Under determinism TensorFlow refuses to build a random op with no seed. Ours get theirs afterwards, by name."""

    @staticmethod
    def is_op_determinism_enabled() -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(config, name)


def repair_slim() -> None:
    """Makes unmodified `slim.batch_norm` and `slim.dropout` work. TensorFlow itself is left as it is."""
    utilities = vars(import_module("tf_slim.layers.utils"))
    if not hasattr(utilities["control_flow_ops"], "cond"):
        utilities["control_flow_ops"] = _ControlFlowForSlim()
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


@contextmanager
def repeatable_kernels(wanted: bool) -> Iterator[None]:
    """Enter it before the graph is built, which is when TensorFlow chooses a cross-entropy that repeats on a GPU."""
    with ExitStack() as undo:
        if wanted and not config.is_op_determinism_enabled():
            config.enable_op_determinism()
            undo.callback(config.disable_op_determinism)
        if config.is_op_determinism_enabled():
            for names in (vars(random_seed), vars(image_ops_impl)):
                undo.callback(names.update, config=names["config"])
                names["config"] = _ConfigForRandomOps()
        yield


def reroute(old: tf.Tensor, new: tf.Tensor) -> None:
    """Makes every op that reads `old` read `new` instead."""
    for consumer in old.consumers():
        graphs.replace_input(consumer, old, new)


@contextmanager
def eager_on_cpu() -> Iterator[None]:
    """Runs ops at once, even in a program that has switched eager execution off."""
    runtime.grow_gpu_memory()  # the first such op opens the GPUs too
    with context.eager_mode(), tf.device("/cpu:0"):
        yield
