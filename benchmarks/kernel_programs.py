"""What kernels.py measures, each in a process of its own. Sessions are opened as `legacy-towers run` opens them."""

import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_towers.launchers.process import start_tensorflow1
from legacy_towers.launchers.settings import RunSettings

Step = Callable[[], object]
Net = Callable[[tf.Tensor, str, int], tf.Tensor]  # of images, their layout, and a dilation


def peak_memory(cpu_kernels: bool, size: int, known_batch: bool) -> tuple[float, float]:
    """Megabytes before two training steps and at their peak, with six 3 x 3 layers on images of 64 x 64 x 128."""
    start_tensorflow1(RunSettings(cpu_kernels=cpu_kernels))
    batch = np.ones([size, 64, 64, 128], np.float32)
    x = images = tf.placeholder(tf.float32, [size if known_batch else None, *batch.shape[1:]])
    for _ in range(6):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, _weights(3, 3, 128, 128), 1, "SAME"), _weights(128)))
    before = _megabytes("VmRSS")

    step = _training_step(x, {images: batch})
    step()
    step()
    return before, _megabytes("VmHWM")


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def convolution_forms(batch: int, channels: int, turns: int) -> dict[str, dict[str, list[float]]]:
    """For each net and each of its forms, the seconds of training steps. The first form is the usual one."""
    start_tensorflow1(RunSettings())
    nets: dict[str, Net] = {
        "one 3 x 3 layer": partial(_layer, has_bias=True),
        "one with no bias": partial(_layer, has_bias=False),
        "a net with batch norm and pooling": _net,
    }
    forms = {"NHWC": ("NHWC", 1), "NCHW": ("NCHW", 1), "dilated": ("NHWC", 2), "NCHW and dilated": ("NCHW", 2)}
    return {
        name: _in_turns({form: _step_of(net, batch, channels, *how) for form, how in forms.items()}, turns)
        for name, net in nets.items()
    }


def _step_of(net: Net, batch: int, channels: int, layout: str, dilation: int) -> Step:
    """The images are a variable, so that the first layer computes both of its gradients."""
    with tf.Graph().as_default():
        images = _weights(batch, 32, 32, channels) if layout == "NHWC" else _weights(batch, channels, 32, 32)
        return _training_step(net(images, layout, dilation), {})


def _layer(x: tf.Tensor, layout: str, dilation: int, *, has_bias: bool) -> tf.Tensor:
    channels = x.shape[layout.index("C")]
    x = tf.nn.conv2d(x, _weights(3, 3, channels, channels), 1, "SAME", data_format=layout, dilations=dilation)
    return tf.nn.bias_add(x, _weights(channels), layout) if has_bias else x


def _net(x: tf.Tensor, layout: str, dilation: int) -> tf.Tensor:
    channels = x.shape[layout.index("C")]
    for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d):
        x = tf.nn.relu(_layer(x, layout, dilation, has_bias=True))
        x = _layer(x, layout, dilation, has_bias=False)
        x, _, _ = tf.nn.fused_batch_norm(x, _weights(channels), _weights(channels), data_format=layout)
        x = pool(tf.nn.relu(x), 2, 2, "SAME", layout)
    return x


def _weights(*shape: int) -> tf.Variable:
    return tf.Variable(tf.random_normal(shape, stddev=0.03))


def _training_step(outputs: tf.Tensor, feeds: Mapping[tf.Tensor, np.ndarray]) -> Step:
    train = tf.train.GradientDescentOptimizer(1e-3).minimize(tf.reduce_mean(tf.square(outputs)))
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return partial(session.run, train, feeds)


def _in_turns(steps: Mapping[str, Step], turns: int) -> dict[str, list[float]]:
    """Leaves out each one's first two steps."""
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(2 + turns):
        for name, step in steps.items():
            began = time.perf_counter()
            step()
            seconds[name].append(time.perf_counter() - began)
    return {name: times[2:] for name, times in seconds.items()}
