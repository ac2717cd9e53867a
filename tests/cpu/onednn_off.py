"""Runs layers where TensorFlow was imported with oneDNN off, plain and as we rewrite them, and compares results."""

import os

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_towers._tf.rewritten_sessions import RewritingSession
from legacy_towers.cpu.kernels import faster_training_step


def pooled(x, size=2, stride=2, padding="SAME"):
    return tf.nn.max_pool2d(x, size, stride, padding)


def normalised(x, **options):
    """With the statistics, which a moving average would read."""
    scale, offset, mean, variance = (tf.range(1, 5, dtype=tf.float32) / part for part in range(1, 5))
    outputs = tf.nn.fused_batch_norm(x, scale, offset, mean, variance, **options)
    return tf.concat([tf.reshape(output, [-1]) for output in outputs], 0)


def after_a_check(x):
    with tf.control_dependencies([tf.assert_greater(tf.size(x), 0)]):
        return tf.raw_ops.MaxPoolGrad(
            orig_input=x, orig_output=x, grad=x, ksize=[1, 3, 3, 1], strides=[1] * 4, padding="SAME"
        )


def in_a_v1_loop(x):
    def body(turn, y):
        return turn + 1, pooled(tf.nn.fused_batch_norm(y, tf.ones([4]), tf.zeros([4]))[0], stride=1)

    return tf.while_loop(lambda turn, _: turn < 2, body, (0, x))[1]


ON_ONEDNN = {
    "pooling": pooled,
    "overlapping": lambda x: pooled(x, size=3, padding="VALID"),
    "gaps": lambda x: pooled(x, size=2, stride=3),
    "large_window": lambda x: pooled(x, size=17, stride=1, padding="VALID"),
    "ties": lambda x: pooled(x + tf.stop_gradient(tf.round(x) - x), size=3),
    "all_negative": lambda x: pooled(x - 9, size=3),
    "after_a_relu": lambda x: pooled(tf.nn.relu(x)),
    "one_image": lambda x: normalised(pooled(x[:1])),
    "gradient_penalty": lambda x: tf.gradients(tf.sin(normalised(pooled(x))), x)[0],
    "control_input": after_a_check,
    "v1_loop": in_a_v1_loop,
    "batch_norm": normalised,
    "moving_average": lambda x: normalised(x, exponential_avg_factor=0.1),
    "far_from_zero": lambda x: normalised(x + 20),
    "no_images": lambda x: normalised(x[:0])[:-8],
    "one_pixel": lambda x: normalised(x[:1, :1, :1]),
}
LEFT_ALONE = {
    "pooling_of_no_images": lambda x: pooled(x[:0]),
    "none_selected": lambda x: pooled(tf.nn.relu(tf.boolean_mask(x, x[:, 0, 0, 0] > 99))),
    "inference": lambda x: normalised(x, is_training=False),
    "channels_first": lambda x: normalised(tf.transpose(x, [0, 3, 1, 2]), data_format="NCHW"),
    "explicit_padding": lambda x: pooled(x, size=3, padding=[[0, 0], [1, 1], [1, 1], [0, 0]]),
    "float64": lambda x: pooled(tf.cast(x, tf.float64)),
}


def results_and_trace(fetches, feeds, rewrite):
    metadata = tf.RunMetadata()
    with RewritingSession("", tf.ConfigProto(), rewrite) as session:
        results = session.run(fetches, feeds, tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE), metadata)
    return results, str(metadata.step_stats)


def check(kind, build):
    x = tf.placeholder(tf.float32, [3, 19, 18, 4])
    y = build(x)
    fetches = [y, *tf.gradients(tf.sin(y), x)]
    feeds = {x: np.random.RandomState(0).randn(3, 19, 18, 4)}

    expected, plain_trace = results_and_trace(fetches, feeds, None)
    found, trace = results_and_trace(fetches, feeds, faster_training_step())
    assert "_Mkl" not in plain_trace
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-5 * np.abs(theirs).max(initial=0), err_msg=kind)
    assert ("_MklNative" in trace) == (kind in ON_ONEDNN), kind


if __name__ == "__main__":
    del os.environ["TF_ENABLE_ONEDNN_OPTS"]
    tf.disable_v2_behavior()
    for kind, build in (ON_ONEDNN | LEFT_ALONE).items():
        with tf.Graph().as_default():
            check(kind, build)
    print("all agree")
