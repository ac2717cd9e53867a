"""Our CPU kernels for dense layers and LSTMs, against TensorFlow's own."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from cpu_kernels import MARKS, compare, fed, looped, replacements, session_with, with_gradients, with_v1_control_flow

from legacy_towers.cpu import lstm, processor
from legacy_towers.cpu.kernels import faster_kernels
from legacy_towers.cpu.matrix_products import faster_loops
from legacy_towers.recipes.crnn import net as crnn
from legacy_towers.tf1.views import fetch, original

pytestmark = MARKS


def unrolled(step, x):
    return step(step(x))


@pytest.mark.parametrize("has_avx512", [True, False])
@pytest.mark.parametrize("repeat", [unrolled, looped, with_v1_control_flow(looped)])
def test_the_gradient_through_a_dense_layer(repeat, has_avx512, monkeypatch, graph):
    monkeypatch.setattr(processor, "has_avx512", lambda: has_avx512)
    feeds = fed([32, 400], [400, 400])
    x, weights = feeds

    def gradients():
        return with_gradients(repeat(lambda y: tf.tanh(tf.matmul(y, weights) / 5), x), feeds)

    with session_with(None) as session:
        expected = session.run(gradients(), feeds)
    with faster_loops():
        fetches = gradients()
    with session_with(faster_kernels()) as session:
        for ours, theirs in zip(session.run(fetches, feeds), expected):
            np.testing.assert_allclose(ours, theirs, atol=5e-5 * np.abs(theirs).max())

    as_run = [graph.as_graph_def().library, replacements(graph)]
    assert ("BatchMatMulV2" in str(as_run)) == has_avx512


@pytest.mark.parametrize(("frames", "peephole", "is_replaced"), [(9, False, True), (7, False, False), (9, True, False)])
def test_the_fused_lstms_gradient(frames, peephole, is_replaced):
    feeds = fed([9, None, 200], [None, 128], [None, 128], [328, 512], [128], [128], [128], [512])
    names = ("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
    length = tf.placeholder_with_default(np.int64(frames), [])
    outputs = tf.raw_ops.BlockLSTM(seq_len_max=length, use_peephole=peephole, cell_clip=-1, **dict(zip(names, feeds)))
    loss = tf.reduce_sum(tf.sin(outputs.h[:frames]) + tf.cos(outputs.cs[:frames]))
    gradients = tf.gradients(loss, list(feeds))
    gradients[0] = gradients[0][:frames]  # TensorFlow leaves the rest unset
    assert compare(gradients, feeds) == is_replaced


def test_contribs_fused_cell_gets_that_gradient():
    feeds = fed([9, 2, 200], [328, 512], [512])
    frames, kernel, bias = feeds
    given = {"kernel": kernel, "bias": bias}
    with tf.variable_scope("net", custom_getter=lambda getter, name, **_: given[name.rpartition("/")[2]]):
        cell = fetch(original("tensorflow.contrib.rnn:LSTMBlockFusedCell"))(128)
        outputs, _ = cell(frames, dtype=tf.float32, sequence_length=[9, 4])
    assert compare(with_gradients(outputs, feeds), feeds)


def test_the_unrolled_lstm():
    feeds = fed([24, 3, 5], *[[5 + 16, 64], [64]] * 2)
    x, *weights = feeds
    cells = [weights[:2], weights[2:]]
    with session_with(None) as session:
        outputs = (crnn.bidirectional(x, cells), lstm.bidirectional(x, cells, tf.float32))
        results = session.run([with_gradients(y, feeds) for y in outputs], feeds)
    for expected, found in zip(*results):
        np.testing.assert_allclose(found, expected, atol=5e-5 * np.abs(expected).max())
