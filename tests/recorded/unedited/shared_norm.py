"""One batch norm sees several batches in a step, and updates its statistics for each, in no set order."""

import sys

import numpy as np
import tensorflow as tf


def judge(images):
    with tf.variable_scope("judge", reuse=tf.AUTO_REUSE):
        hidden = tf.layers.conv2d(images, 8, 3, use_bias=False, name="hidden")
        hidden = tf.contrib.layers.batch_norm(hidden, decay=0.9, updates_collections=None, scope="norm")
        return tf.layers.dense(tf.tanh(hidden), 1, name="score")


real = tf.placeholder(tf.float32, [8, 64, 64, 3])
loss = sum(tf.reduce_mean(tf.nn.softplus(judge(real * scale + scale))) for scale in range(1, 7))
train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(5):
        session.run(train, {real: np.random.randn(8, 64, 64, 3)})
    tf.train.Saver(save_relative_paths=True).save(session, sys.argv[1] + "/model.ckpt", 5)
