"""The one collective op that everything between workers is made of."""

import itertools

import tensorflow.compat.v1 as tf

_HOST_GROUP = 1
_GPU_GROUP = 2

# Workers pair their collective ops by key, so all must draw keys in the same order.
instance_keys = itertools.count(1)

# What one collective op carries, at most.
BUCKET_BYTES = 64 << 20


def sum_over_workers(tensor: tf.Tensor, workers: int, key: int | tf.Tensor) -> tf.Tensor:
    on_gpu = "GPU" in tensor.device
    return tf.raw_ops.CollectiveReduceV2(
        input=tensor,
        group_size=workers,
        group_key=_GPU_GROUP if on_gpu else _HOST_GROUP,
        instance_key=key,
        ordering_token=[],
        merge_op="Add",
        final_op="Id",
        communication_hint="nccl" if on_gpu else "ring",
    )
