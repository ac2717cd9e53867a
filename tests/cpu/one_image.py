"""Runs convolutions of every kind, plain and under `fast_batch_of_one`, and checks that the results agree.

Each run follows a line "== KIND plain" or "== KIND treated", so that oneDNN's log can be told apart.
"""

import sys

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_towers.cpu.batch_of_one import fast_batch_of_one


def plain(x, kernel):
    return tf.nn.conv2d(x, kernel, 1, "SAME")


def channels_first(x, kernel):
    return tf.nn.conv2d(tf.transpose(x, [0, 3, 1, 2]), kernel, 1, "SAME", data_format="NCHW")


def transposed(x, kernel):
    return tf.nn.conv2d_transpose(x, kernel, [tf.shape(x)[0], 16, 12, 64], 2)


def in_a_branch(x, kernel):
    return tf.cond(tf.reduce_max(x) > -9, lambda: plain(x, kernel), lambda: x)


def in_a_loop(x, kernel):
    return tf.while_loop(lambda turn, _: turn < 2, lambda turn, y: (turn + 1, plain(y, kernel)), (0, x))[1]


def held_tensor(x, kernel):
    held = plain(x, kernel)
    return tf.gradients(tf.sin(held), held)[0]


def nested(x, kernel):
    with fast_batch_of_one():
        return tf.nn.conv2d(x, kernel, 2, "SAME") + tf.nn.conv2d(x, kernel, 2, "VALID")[:, :1, :1]


KINDS = {
    "plain": plain,
    "strided": lambda x, kernel: tf.nn.conv2d(x, kernel, [2, 1], "VALID"),
    "pointwise": lambda x, kernel: plain(x, kernel[:1, :1]),
    "one_row": lambda x, kernel: plain(x, kernel[:1]),
    "whole_image": lambda x, kernel: tf.nn.conv2d(x[:, :3, :3], kernel, 1, "VALID"),
    "dilated": lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME", dilations=2),
    "explicit_padding": lambda x, kernel: tf.nn.conv2d(x, kernel, 1, [[0, 0], [2, 0], [0, 1], [0, 0]]),
    "grouped": lambda x, kernel: plain(x, kernel[:, :, :32]),
    "in_a_function": lambda x, kernel: tf.function(lambda: plain(x, kernel), autograph=False)(),
    "one_dimension": lambda x, kernel: tf.nn.conv1d(x[:, 0], kernel[0], 1, "SAME"),
    "gradient_penalty": lambda x, kernel: tf.gradients(tf.sin(plain(x, kernel)), x)[0],
    "channels_first": channels_first,
    "transposed": transposed,
    "in_a_branch": in_a_branch,
    "in_a_loop": in_a_loop,
    "held_tensor": held_tensor,
    "nested": nested,
}


def check(kind, shape, batch_sizes):
    random = np.random.RandomState(0)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, shape)
        kernel = tf.placeholder(tf.float32, [3, 3, 64, 64])
        outputs = {"plain": KINDS[kind](x, kernel)}
        with fast_batch_of_one():
            outputs["treated"] = KINDS[kind](x, kernel)
        assert outputs["treated"].shape.as_list() == outputs["plain"].shape.as_list(), kind
        fetches = {name: [y, *tf.gradients(tf.square(y), [x, kernel])] for name, y in outputs.items()}

        for batch_size in batch_sizes:
            feeds = {x: random.randn(batch_size, 8, 6, 64), kernel: 0.05 * random.randn(3, 3, 64, 64)}
            results = []
            for name, tensors in fetches.items():
                print(f"== {kind} {name}", flush=True)
                results.append(session.run(tensors, feeds))
            for expected, found in zip(*results):
                np.testing.assert_allclose(found, expected, atol=5e-5 * np.abs(expected).max(), err_msg=kind)


if __name__ == "__main__":
    if sys.argv[1] == "v1":
        tf.disable_v2_behavior()
    for kind in KINDS:
        check(kind, [1, 8, 6, 64], [1])
        check(kind, [None, 8, 6, 64], [1, 3])
    check("plain", [1, None, None, 64], [1])
    check("plain", None, [1, 2])
