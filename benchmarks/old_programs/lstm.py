"""A language model: two LSTM layers of 512 units, on 32 sequences of 35 words."""

import metrics
import numpy as np
import tensorflow as tf

BATCH = 32
LENGTH = 35
UNITS = 512
VOCABULARY = 2000


def main():
    words = tf.placeholder(tf.int32, [BATCH, LENGTH + 1])
    inputs = tf.nn.embedding_lookup(tf.get_variable("embedding", [VOCABULARY, UNITS]), words[:, :-1])
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.BasicLSTMCell(UNITS) for _ in range(2)])
    outputs, _ = tf.nn.dynamic_rnn(cell, inputs, dtype=tf.float32)
    logits = tf.layers.dense(tf.reshape(outputs, [-1, UNITS]), VOCABULARY)
    loss = tf.losses.sparse_softmax_cross_entropy(tf.reshape(words[:, 1:], [-1]), logits)

    variables = tf.trainable_variables()
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 5)
    train = tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(gradients, variables))

    feed = {words: np.random.RandomState(0).randint(VOCABULARY, size=(BATCH, LENGTH + 1))}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        while True:
            metrics.log(session.run([loss, train], feed)[0])


if __name__ == "__main__":
    main()
