"""The switches of TensorFlow that have no public name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState as CheckpointState

from . import graphs, patches


class _ConfigForRandomOps:
    """Under determinism TensorFlow refuses to build a random op with no seed. Ours get theirs afterwards, by name."""

    @staticmethod
    def is_op_determinism_enabled() -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(config, name)


@contextmanager
def repeatable_kernels(wanted: bool) -> Iterator[None]:
    """Enter it before the graph is built, which is when TensorFlow chooses a cross-entropy that repeats on a GPU."""
    with ExitStack() as undo:
        if wanted and not config.is_op_determinism_enabled():
            patches.DETERMINISM()
            undo.callback(config.disable_op_determinism)
        if config.is_op_determinism_enabled():
            undo.enter_context(patches.UNSEEDED_RANDOM_OPS.applied(lambda _: _ConfigForRandomOps()))
        yield


def reroute(old: tf.Tensor, new: tf.Tensor) -> None:
    """Makes every op that reads `old` read `new` instead."""
    for consumer in old.consumers():
        graphs.replace_input(consumer, old, new)


@contextmanager
def eager_on_cpu() -> Iterator[None]:
    """Runs ops at once, even in a program that has switched eager execution off."""
    patches.GPU_MEMORY_GROWTH.set_default("true")  # the first such op opens the GPUs too
    with context.eager_mode(), tf.device("/cpu:0"):
        yield
