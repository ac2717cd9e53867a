"""Python 2, with two towers. It is Python 3 too, where its division gives another net."""

import sys

import numpy as np
import tensorflow as tf

WIDTH = 5
rows = np.random.RandomState(0).randint(256, size=(32, 4)).astype("uint8")
(row,) = tf.train.slice_input_producer([rows])
scaled = tf.cast(row, tf.float32) / 255.0 - tf.random_uniform([])
optimizer = tf.train.GradientDescentOptimizer(0.1)

towers = []
for tower in range(2):
    with tf.device("/gpu:" + str(tower)), tf.variable_scope("net", reuse=tower > 0):
        with tf.device("/cpu:0"):
            batch = tf.train.batch([scaled], 4)
        hidden = tf.layers.dense(batch, WIDTH, name="encoder")
        hidden = tf.tanh(hidden * (WIDTH / 2))
        loss = tf.losses.mean_squared_error(batch, tf.layers.dense(hidden, 4, name="decoder"))
        towers.append(optimizer.compute_gradients(loss))
train = optimizer.apply_gradients([((a + b) / 2, weight) for (a, weight), (b, _) in zip(*towers)])

with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
    session.run(tf.global_variables_initializer())
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(session, coordinator)
    for _ in range(5):
        session.run(train)
    tf.train.Saver(save_relative_paths=True).save(session, sys.argv[1] + "/model.ckpt", 5)
    coordinator.request_stop()
    coordinator.join(threads)
