"""Where a step meets other machines' steps, and the one collective op that all such traffic is made of."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import tensorflow.compat.v1 as tf

from .gradients import GradientList

# Workers pair their collective ops by key, so all must draw keys in the same order.
instance_keys = itertools.count(1)

# A bucket is closed once it holds this much. A tensor is never split.
BUCKET_BYTES = 64 << 20

# A key must always name the same devices: this one is the hosts, and this plus n is n devices per worker.
_HOST_GROUP = 1


class Collectives:
    """For a job of one process, in which there is nothing to send. `distributed/` has the ones that do.

    All workers must start their collective ops in one order, so each is given the tensors to come `after`.
    """

    index = 0
    size = 1

    def check_same(self, gradients: GradientList) -> None:
        """Refuses to go on unless all workers have gradients of these kinds, for these variables."""

    def all_reduce(self, gradients: GradientList, *, mean: bool, after: Sequence[tf.Tensor]) -> GradientList:
        """The mean or the sum, over workers, of each gradient."""
        return gradients

    def all_gather(self, rows: tf.Tensor, *, after: Sequence[tf.Tensor]) -> tf.Tensor:
        """Every worker's rows, in order."""
        return rows

    def in_worker_order(
        self, write: Callable[[tf.Operation], tf.Operation], start: tf.Operation, written: set[str]
    ) -> tf.Operation:
        """Lets each worker in turn change shared variables, and copies the result to the others.

        Args:
            write: Returns the op that makes this worker's changes after a given op.
            start: What the first change waits for.
            written: The names of the shared variables that this worker changes.
        """
        return write(start)


def collective_sum(tensor: tf.Tensor, workers: int, key: int | tf.Tensor, devices: int = 1) -> tf.Tensor:
    """The sum over `devices` devices of each worker. NCCL computes it on GPUs, and a ring on CPUs."""
    device = tf.DeviceSpec.from_string(tensor.device)
    on_gpu = device.device_type == "GPU"
    on_host = not on_gpu and not device.device_index
    return tf.raw_ops.CollectiveReduceV2(
        input=tensor,
        group_size=workers * devices,
        group_key=_HOST_GROUP if on_host else _HOST_GROUP + devices,
        instance_key=key,
        ordering_token=[],
        merge_op="Add",
        final_op="Id",
        communication_hint="nccl" if on_gpu else "ring",
    )


def packed_sums(
    parts: Mapping[str, Sequence[tf.Tensor]], workers: int, start: tf.Operation, factor: float = 1
) -> dict[str, list[tf.Tensor]]:
    """Each part's sum over all devices of all workers, times the factor, on each of those devices.

    The parts travel in a few large buckets, one after another: NCCL deadlocks unless all devices keep one order.

    Args:
        parts: By device, tensors of known shapes, which are the same on every device.
        start: What the first bucket waits for.
    """
    sums: dict[str, list[tf.Tensor]] = {device: [] for device in parts}
    previous = [start]
    for buckets in zip(*map(_buckets, parts.values())):
        key = next(instance_keys)
        totals = {}
        for device, bucket in zip(parts, buckets):
            with tf.device(device):
                packed = tf.concat([tf.reshape(part, [-1]) for part in bucket], 0)
                with tf.control_dependencies(previous):
                    totals[device] = collective_sum(packed, workers, key, len(parts))
        previous = [total.op for total in totals.values()]

        for device, total in totals.items():
            with tf.device(device):
                # Fetching one device's sum must run the other devices' ops too, or it would wait for ever.
                with tf.control_dependencies(previous):
                    scaled = tf.identity(total) if factor == 1 else total * factor
                sums[device] += _unpacked(scaled, like=buckets[0])
    return sums


def _buckets(parts: Sequence[tf.Tensor]) -> list[list[tf.Tensor]]:
    buckets: list[list[tf.Tensor]] = []
    filled = math.inf
    for part in parts:
        if filled >= BUCKET_BYTES or part.dtype != buckets[-1][0].dtype:
            buckets.append([])
            filled = 0
        buckets[-1].append(part)
        filled += part.shape.num_elements() * part.dtype.size
    return buckets


def _unpacked(packed: tf.Tensor, like: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    pieces = tf.split(packed, [part.shape.num_elements() for part in like])
    return [tf.reshape(piece, part.shape) for piece, part in zip(pieces, like)]
