"""Sharing out a machine's GPUs among the workers on it."""

import os

import tensorflow.compat.v1 as tf

from .._tf import patches
from ..console import warn
from .cluster import Cluster


def take_gpus(cluster: Cluster, towers: int) -> range | None:
    """Hides the other workers' GPUs from this process.

    Returns:
        None if all that it now sees are its own. Where it is too late to hide any, the numbers of its own.
    """
    present = tf.config.list_physical_devices("GPU")
    if len(cluster.neighbours) == 1 or tf.config.get_visible_devices("GPU") != present:
        return None

    own = _share_of(len(present), cluster.neighbours.index(cluster.index), len(cluster.neighbours), towers)
    try:
        patches.VISIBLE_GPUS([present[number] for number in own], "GPU")
    except RuntimeError:
        warn(
            "TensorFlow ran an op before training began, so this worker holds some memory on the other workers' GPUs. "
            "Give each worker its own CUDA_VISIBLE_DEVICES."
        )
        return own
    return None


def _share_of(gpus: int, rank: int, workers: int, towers: int) -> range:
    if gpus >= workers * towers:
        return range(rank * towers, (rank + 1) * towers)
    # Too few to be the whole machine's: a launcher has shown each worker its own.
    if "CUDA_VISIBLE_DEVICES" in os.environ or not gpus:
        return range(gpus)
    each = max(gpus // workers, 1)
    first = rank * each % gpus
    return range(first, first + each)
