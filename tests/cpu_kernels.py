"""Comparing what a Session computes with our CPU kernels and with TensorFlow's own."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from legacy_towers._tf.rewritten_sessions import RewritingSession
from legacy_towers.cpu.kernels import faster_kernels
from legacy_towers.cpu.processor import has_onednn

MARKS = [
    pytest.mark.skipif(not has_onednn(), reason="our kernels need oneDNN"),
    pytest.mark.usefixtures("graph"),
]


def session_with(rewrite):
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return RewritingSession("", config, rewrite)


def traced(session, fetches, feeds):
    """The results, and whether our kernels computed them, with no fallback to TensorFlow's."""
    metadata = tf.RunMetadata()
    results = session.run(fetches, feeds, tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE), metadata)
    nodes = [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
    ran = {node.node_name.partition("/cpu_kernel/")[2] for node in nodes} - {""}
    return results, bool(ran) and "fallback" not in ran


def replacements(graph):
    return faster_kernels()({op: [op.node_def] for op in graph.get_operations()})


def is_replaced(op):
    return any("/cpu_kernel/" in node.name for node in replacements(op.graph).get(op, []))


def compare(fetches, feeds, tolerance=5e-5, kernels=faster_kernels):
    """Asserts that both kinds of kernel agree, and returns whether ours were used."""
    with session_with(None) as plain, session_with(kernels()) as fast:
        expected = plain.run(fetches, feeds)
        found, used = traced(fast, fetches, feeds)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max(initial=0))
    return used


def fed(*shapes, dtype=tf.float32, seed=0):
    """Placeholders with random values. An unknown size is 3."""
    random = np.random.RandomState(seed)
    return {tf.placeholder(dtype, shape): random.randn(*(size or 3 for size in shape)) / 4 for shape in shapes}


def with_gradients(y, inputs):
    return [y, *tf.gradients(tf.sin(y), list(inputs))]


def looped(step, x):
    return tf.while_loop(lambda turn, _: turn < 2, lambda turn, y: (turn + 1, step(y)), (0, x))[1]


def with_v1_control_flow(build):
    def build_v1(x, kernel):
        tf.disable_control_flow_v2()
        try:
            return build(x, kernel)
        finally:
            tf.enable_control_flow_v2()

    return build_v1
