"""Layers with channels first or with dilations, against TensorFlow's own kernels."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from cpu_kernels import MARKS, compare, fed, is_replaced, replacements, session_with, with_gradients

from legacy_towers.cpu import processor
from legacy_towers.cpu.kernels import faster_kernels

pytestmark = [*MARKS, pytest.mark.usefixtures("small_layers_gain")]


@pytest.fixture
def without_avx512(monkeypatch):
    monkeypatch.setattr(processor, "has_avx512", lambda: False)


def in_layout(values, layout):
    batch, *lengths, channels = values
    return [batch, channels, *lengths] if layout.startswith("NC") else values


def as_a_layer(convolve, feeds, layout):
    """Its output and gradients with channels last, and the feeds for them. The kernel is a variable that is fed."""
    (x, images), (_, weights) = feeds.items()
    kernel = tf.identity(tf.Variable(weights, dtype=tf.float32, use_resource=False))
    y = convolve(tf.transpose(x, in_layout([0, 1, 2, 3], layout)), kernel, layout)
    y = tf.nn.bias_add(y, tf.ones(weights.shape[-1:]), layout)
    y = tf.transpose(y, [0, 2, 3, 1]) if layout == "NCHW" else y
    return with_gradients(y, [x, kernel]), {x: images, kernel: weights}


def assert_as_with_channels_last(convolve, feeds, layout, reference=None):
    """TensorFlow's own kernels refuse some layers with channels first. Returns the nodes for each convolution."""
    ours = as_a_layer(convolve, feeds, layout)
    nodes = replacements(tf.get_default_graph())
    theirs = as_a_layer(reference or convolve, feeds, "NHWC")
    with session_with(None) as plain, session_with(faster_kernels()) as fast:
        for found, expected in zip(fast.run(*ours), plain.run(*theirs), strict=True):
            assert found.shape == expected.shape
            np.testing.assert_allclose(found, expected, atol=5e-5 * np.abs(expected).max())
    return {op.type: group for op, group in nodes.items() if op.type.startswith("Conv2D")}


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 30))])
def test_random_convolutions(seed, without_avx512):
    random = np.random.RandomState(seed)
    layout, is_dilated = [("NCHW", False), ("NHWC", True), ("NCHW", True)][seed % 3]
    rates = [random.randint(2, 5), random.randint(1, 4)] if is_dilated else [1, 1]
    strides = [1, 1] if is_dilated else random.randint(1, 3, 2).tolist()
    taps = random.randint(1, 5, 2)
    size = (taps - 1) * rates + random.randint(1, 9, 2)
    margins = [[0, 0], *random.randint(4, size=(2, 2)).tolist(), [0, 0]]
    padding = ["SAME", "VALID", None][random.randint(3)]
    channels, filters = random.randint(1, 7, 2)
    feeds = fed([[1, 2, None][random.randint(3)], *size, channels], [*taps, channels, filters], seed=seed)

    def convolve(x, kernel, layout):
        if seed % 5 == 0:
            x = tf.placeholder_with_default(x, in_layout([None, None, None, channels], layout))
        return tf.nn.conv2d(x, kernel, strides, padding or in_layout(margins, layout), True, layout, rates)

    def padded_first(x, kernel, _layout):
        """TensorFlow has no gradients for a dilated convolution with explicit padding."""
        return tf.nn.conv2d(tf.pad(x, margins), kernel, strides, "VALID", dilations=rates)

    nodes = assert_as_with_channels_last(convolve, feeds, layout, None if padding else padded_first)
    for node in nodes["Conv2DBackpropFilter"]:
        if node.op == "Conv2DBackpropFilter":
            assert (node.attr["data_format"].s, node.attr["dilations"].list.i) == (b"NHWC", [1, 1, 1, 1])


@pytest.mark.parametrize(("layout", "rate"), [("NCHW", 1), ("NHWC", 2), ("NCHW", 3)])
def test_such_layers_get_winograds_algorithm(layout, rate):
    def convolve(x, kernel, layout):
        return tf.nn.conv2d(x, kernel, 1, "SAME", data_format=layout, dilations=rate)

    nodes = assert_as_with_channels_last(convolve, fed([2, 9, 8, 4], [3, 3, 4, 5]), layout)
    assert ["BatchMatMulV2" in {node.op for node in group} for group in nodes.values()] == [True] * 3


def test_a_false_static_shape_gives_tensorflows_result():
    x, weights = feeds = fed([None, None, None, 4], [3, 3, 4, 4])
    claimed = tf.transpose(x, [0, 3, 1, 2])
    claimed.set_shape([3, 4, 8, 8])
    kernel = tf.identity(tf.Variable(tf.ones([3, 3, 4, 4]), use_resource=False))
    y = tf.nn.conv2d(claimed, kernel, 1, "SAME", data_format="NCHW", dilations=2)
    compare([tf.nn.bias_add(y, tf.ones([4]), "NCHW")], {x: np.ones([3, 7, 10, 4]), kernel: feeds[weights]})
    assert is_replaced(y.op)


def in_depth(layer):
    def in_three_dimensions(x, layout):
        return layer(tf.stack([x, -x], 2 if layout == "NCHW" else 1), "NCDHW" if layout == "NCHW" else "NDHWC")

    return in_three_dimensions


def kernel(*shape):
    return tf.constant(np.random.RandomState(0).randn(*shape), tf.float32)


def depthwise(x, layout):
    return tf.nn.depthwise_conv2d(x, kernel(3, 2, 4, 2), in_layout([1, 2, 2, 1], layout), "SAME", data_format=layout)


def transposed(x, layout):
    sizes = in_layout([tf.shape(x)[0], 12, 16, 3], layout)
    return tf.nn.conv2d_transpose(x, kernel(3, 3, 3, 4), sizes, 2, data_format=layout)


LAYERS = {
    "max_pool": lambda x, layout: tf.nn.max_pool2d(x, [3, 2], [2, 1], "SAME", layout),
    "avg_pool": lambda x, layout: tf.nn.avg_pool2d(x, [3, 2], [2, 1], "SAME", layout),
    "depthwise": depthwise,
    "transposed": transposed,
    "depth_to_space": lambda x, layout: tf.depth_to_space(x, 2, data_format=layout),
    "conv3d": in_depth(lambda x, layout: tf.nn.conv3d(x, kernel(2, 3, 2, 4, 5), [1] * 5, "SAME", data_format=layout)),
    "max_pool3d": in_depth(lambda x, layout: tf.nn.max_pool3d(x, [2, 3, 2], 2, "SAME", layout)),
    "avg_pool3d": in_depth(lambda x, layout: tf.nn.avg_pool3d(x, [2, 3, 2], 2, "SAME", layout)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_other_layers_give_what_they_give_with_channels_last(name):
    (x,) = feeds = fed([None, 6, 8, 4])
    last = LAYERS[name](x, "NHWC")
    first = LAYERS[name](tf.transpose(x, [0, 3, 1, 2]), "NCHW")
    assert is_replaced(first.op)

    moved = tf.transpose(first, [0, *range(2, first.shape.rank), 1])
    with session_with(faster_kernels()) as session:
        expected, found = session.run([with_gradients(y, [x]) for y in (last, moved)], feeds)
    for ours, theirs in zip(found, expected):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_batch_of_no_images(without_avx512):
    x, weights = feeds = fed([None, 4, 6, 6], [3, 3, 4, 5])
    y = tf.nn.conv2d(x, weights, 1, "SAME", data_format="NCHW", dilations=2)
    y = tf.nn.max_pool2d(y, 2, 2, "SAME", "NCHW")
    with session_with(faster_kernels()) as session:
        output, to_images, to_kernel = session.run(with_gradients(y, feeds), feeds | {x: np.zeros([0, 4, 6, 6])})
    assert (output.shape, to_images.shape) == ((0, 5, 3, 3), (0, 4, 6, 6))
    np.testing.assert_array_equal(to_kernel, np.zeros([3, 3, 4, 5]))
