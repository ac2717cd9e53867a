"""Each CPU kernel against its plain definition, in value and in gradient."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from legacy_towers.cpu import lstm, winograd
from legacy_towers.cpu.convolutions import fast_conv2d, fast_convolutions
from legacy_towers.recipes.crnn import net as crnn


def assert_same_results(plain, fast, shapes, seed=0):
    """Returns the kinds of op that the fast kernel's result needs."""
    random = np.random.RandomState(seed)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        inputs = [tf.constant(0.1 * random.randn(*shape), tf.float32) for shape in shapes]
        outputs = plain(*inputs), fast(*inputs)
        results = session.run([[output, *tf.gradients(tf.square(output), inputs)] for output in outputs])
    for expected, found in zip(*results):
        np.testing.assert_allclose(found, expected, atol=5e-5 * np.abs(expected).max())
    return {node.op for node in tf.graph_util.extract_sub_graph(graph.as_graph_def(), [outputs[1].op.name]).node}


@pytest.mark.parametrize("seed", range(12))
def test_winograd(seed):
    kernel_size, stride = [(3, 1), (9, 2), (2, 1), (5, 1), (3, 2), (7, 2)][seed % 6]
    padding = ["SAME", "VALID"][seed // 6]
    size = np.random.RandomState(seed).randint(kernel_size, 27, 2)
    assert_same_results(
        lambda x, kernel: tf.nn.conv2d(x, kernel, stride, padding),
        lambda x, kernel: winograd.conv2d(x, kernel, stride, padding),
        [(2, *size, 5), (kernel_size, kernel_size, 5, 3)],
        seed,
    )


@pytest.mark.parametrize("height", [1, 3, 8, 13, 24])
def test_winograd_by_rows(height):
    shapes = [(2, height, 7, 5), (3, 3, 5, 4)]
    assert_same_results(lambda x, k: tf.nn.conv2d(x, k, 1, "SAME"), winograd.conv2d_by_rows, shapes)


@pytest.mark.parametrize(
    ("size", "kernel_size", "depth", "stride", "padding", "replaced"),
    [
        (1, 1, 6, 1, "SAME", True),
        (5, 1, 6, 1, "SAME", True),
        (5, 1, 6, 2, "SAME", False),
        (7, 7, 6, 1, "VALID", True),
        (3, 2, 128, 1, "VALID", True),
        (1, 3, 128, 1, "SAME", True),
        (7, 3, 128, 1, "SAME", True),
        (7, 7, 128, 1, "SAME", False),
        (9, 3, 128, 2, "VALID", False),
        (7, 3, 6, 1, "SAME", False),
    ],
)
def test_replacing_the_convolutions_of_a_built_net(size, kernel_size, depth, stride, padding, replaced):
    def plain(x, kernel):
        return tf.tanh(0.1 * tf.nn.conv2d(x, kernel, stride, padding))

    def fast(x, kernel):
        with fast_convolutions():
            return plain(x, kernel)

    kinds = assert_same_results(plain, fast, [(2, size, size, depth), (kernel_size, kernel_size, depth, 4)])
    assert ("Conv2D" not in kinds) == replaced


def has_avx512():
    return Path("/proc/cpuinfo").exists() and "avx512f" in Path("/proc/cpuinfo").read_text()


@pytest.mark.skipif(not has_avx512(), reason="without oneDNN's kernels, TensorFlow also adds up in sixteen bits")
@pytest.mark.parametrize(
    ("shape", "kernel_size", "filters", "stride", "padding"),
    [
        ((4, 25, 256), 3, 8, 1, "SAME"),
        ((2, 25, 256), 2, 8, 1, "VALID"),
        ((14, 14, 128), 3, 8, 1, "SAME"),
        ((16, 10, 64), 3, 128, 1, "SAME"),
        ((20, 20, 128), 9, 8, 2, "VALID"),
        ((7, 7, 64), 1, 8, 1, "SAME"),
    ],
)
def test_bfloat16_kernels_keep_their_stated_error(shape, kernel_size, filters, stride, padding):
    random = np.random.RandomState(0)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.constant(random.randn(2, *shape), tf.float32)
        kernel = tf.constant(random.randn(kernel_size, kernel_size, shape[-1], filters), tf.float32)
        plain = tf.nn.conv2d(x, kernel, stride, padding)
        fast = tf.cast(fast_conv2d(tf.cast(x, tf.bfloat16), kernel, stride, padding), tf.float32)
        weights = tf.constant(random.randn(*plain.shape), tf.float32)
        results = session.run([[y, *tf.gradients(y, [x, kernel], weights)] for y in (plain, fast)])
    for expected, found in zip(*results):
        assert np.linalg.norm(found - expected) < 0.015 * np.linalg.norm(expected)


def test_the_lstm():
    assert_same_results(
        lambda x, *weights: crnn.bidirectional(x, [weights[:2], weights[2:]]),
        lambda x, *weights: lstm.bidirectional(x, [weights[:2], weights[2:]], tf.float32),
        [(24, 3, 5), *[(5 + 256, 1024), (1024,)] * 2],
    )
