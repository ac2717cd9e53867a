"""An RNN behind a queue, with a fed state and a learning rate that Python sets."""

import sys

import numpy as np
import tensorflow as tf

text = np.random.RandomState(0).randint(12, size=(64, 5))
words = tf.train.batch(tf.train.slice_input_producer([text]), 4)
cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.BasicLSTMCell(6, forget_bias=1.0), output_keep_prob=0.8)
start = cell.zero_state(4, tf.float32)
embedded = tf.nn.embedding_lookup(tf.get_variable("embedding", [12, 6]), words[:, :-1])
outputs, end = tf.nn.dynamic_rnn(cell, embedded, initial_state=start)
loss = tf.losses.sparse_softmax_cross_entropy(words[:, 1:], tf.layers.dense(outputs, 12))

rate = tf.Variable(0.0, trainable=False, name="rate")
weights = tf.trainable_variables()
gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), 5.0)
train = tf.train.AdagradOptimizer(rate, 0.1).apply_gradients(zip(gradients, weights))
set_rate = rate.assign(0.5)

supervisor = tf.train.Supervisor(logdir=sys.argv[1], saver=tf.train.Saver(save_relative_paths=True), save_model_secs=0)
with supervisor.managed_session() as session:
    session.run(set_rate)
    state = session.run(start)
    for _ in range(5):
        _, state = session.run([train, end], {start: state})
    supervisor.saver.save(session, supervisor.save_path, 5)
