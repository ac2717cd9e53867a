"""Fed by placeholders, with batch norm's updates fetched beside the train op."""

import sys

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
images = tf.placeholder(tf.float32, [8, 6, 6, 1])
labels = tf.placeholder(tf.int64, [8])
keep_prob = tf.placeholder(tf.float32, name="keep_prob")
training = tf.placeholder_with_default(True, [])

net = slim.conv2d(images, 4, 3, activation_fn=None, weights_regularizer=slim.l2_regularizer(4e-5))
net = tf.nn.relu(slim.batch_norm(net, decay=0.9, is_training=training))
net = tf.nn.dropout(slim.flatten(slim.max_pool2d(net, 2)), keep_prob)
loss = tf.losses.sparse_softmax_cross_entropy(labels, slim.fully_connected(net, 3, None))
loss += tf.losses.get_regularization_loss()

step = tf.train.get_or_create_global_step()
rate = tf.train.exponential_decay(0.1, step, 40000, 0.5, staircase=True)
update = tf.train.MomentumOptimizer(rate, 0.9).minimize(loss, step)
with tf.control_dependencies([update]):
    train = tf.train.ExponentialMovingAverage(0.999, step).apply(tf.trainable_variables())
fetches = [train, tf.get_collection(tf.GraphKeys.UPDATE_OPS)]

random = np.random.RandomState(0)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(5):
        session.run(fetches, {images: random.rand(8, 6, 6, 1), labels: random.randint(3, size=8), keep_prob: 0.75})
        print("trained")
    tf.train.Saver(save_relative_paths=True).save(session, sys.argv[1] + "/model.ckpt", step)
