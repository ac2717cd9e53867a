"""The GPUs as a Session sees them."""

import tensorflow.compat.v1 as tf
from tensorflow.python.client import device_lib
from tensorflow.python.eager import context

from . import patches


def gpu_config() -> tf.ConfigProto:
    """Session settings that keep to the GPUs chosen through `tf.config`, and take memory only as it is needed.

    A Session that is given settings would otherwise open every card, and number them its own way.
    """
    patches.GPU_MEMORY_GROWTH.set_default("true")
    chosen = context.context().config
    config = tf.ConfigProto(allow_soft_placement=True, gpu_options=chosen.gpu_options)
    if not tf.config.get_visible_devices("GPU"):
        config.device_count["GPU"] = 0
    return config


def describe_gpus() -> list[str]:
    """For each GPU, a line such as `device: 0, name: Tesla V100, pci bus id: 0000:00:1e.0, compute capability: 7.0`."""
    devices = device_lib.list_local_devices(gpu_config())
    return [device.physical_device_desc for device in devices if device.device_type == "GPU"]
