"""Four small tower scripts for TensorFlow 1. The archives beside this file are the run folders that they wrote on 1.15.

python old_programs.py FOLDER
"""

import os
import sys

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
random = np.random.RandomState(0)


def average(tower_grads):
    return [(tf.reduce_mean(tf.stack([g for g, _ in pairs]), 0), pairs[0][1]) for pairs in zip(*tower_grads)]


def convnet():
    """A queue behind preprocessing, scopes, batch norm, dropout, weight decay, momentum, a schedule and an EMA."""
    pixels = random.randint(256, size=(40, 8, 8, 3)).astype(np.uint8)
    image, label = tf.train.slice_input_producer([pixels, random.randint(5, size=40)])
    image = tf.cast(image, tf.float32) / 255 - 0.5
    step = tf.train.get_or_create_global_step()
    optimizer = tf.train.MomentumOptimizer(tf.train.exponential_decay(0.05, step, 40000, 0.1, staircase=True), 0.9)
    tower_grads = []
    for tower in range(2):
        with tf.variable_scope("", reuse=tower > 0), tf.device(f"/gpu:{tower}"), tf.name_scope(f"tower_{tower}"):
            images, labels = tf.train.batch([image, label], 4)
            x = slim.conv2d(images, 6, 3, activation_fn=None, scope="conv1")
            x = tf.nn.relu(slim.batch_norm(x, decay=0.9, epsilon=1e-3, scale=True, scope="norm1"))
            x = slim.conv2d(slim.max_pool2d(x, 2), 8, 3, scope="conv2")
            x = tf.nn.dropout(tf.reduce_mean(x, [1, 2]), keep_prob=0.75)
            logits = slim.fully_connected(x, 5, activation_fn=None, scope="logits")
            error = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
            penalty = 0.004 * tf.nn.l2_loss(slim.get_variables("conv2/weights")[0])
            tower_grads.append(optimizer.compute_gradients(tf.add_n([error, penalty])))
    statistics = tf.get_collection(tf.GraphKeys.UPDATE_OPS, "tower_0")
    applied = optimizer.apply_gradients(average(tower_grads), step)
    averages = tf.train.ExponentialMovingAverage(0.999, step).apply(tf.trainable_variables())
    train = tf.group(applied, averages, *statistics)
    return tf.train.Saver(), lambda session: session.run(train)


def fed():
    """Placeholders for everything, no scopes, summed and clipped gradients, Adam, and a checkpoint of weights alone."""
    keep_prob = tf.placeholder(tf.float32, name="keep_prob")
    is_training = tf.placeholder(tf.bool, [], "is_training")
    rate = tf.placeholder(tf.float32, [], "rate")
    points = tf.placeholder(tf.float32, [None, 6], "points")
    one_hot = tf.placeholder(tf.float32, [None, 3], "one_hot")
    optimizer = tf.train.AdamOptimizer(rate)
    tower_grads = []
    for tower, (x, y) in enumerate(zip(tf.split(points, 2), tf.split(one_hot, 2))):
        with tf.variable_scope(tf.get_variable_scope(), reuse=tower > 0):
            x = tf.layers.dense(x, 8, name="hidden")
            x = tf.tanh(tf.layers.batch_normalization(x, momentum=0.9, training=is_training, name="norm"))
            logits = tf.layers.dense(tf.nn.dropout(x, keep_prob), 3, name="logits")
            tower_grads.append(optimizer.compute_gradients(tf.losses.softmax_cross_entropy(y, logits)))
    summed = [tf.add_n([g for g, _ in pairs]) for pairs in zip(*tower_grads)]
    train = optimizer.apply_gradients(zip(tf.clip_by_global_norm(summed, 50.0)[0], tf.trainable_variables()))
    feeds = {keep_prob: 0.8, is_training: True, rate: 0.01, points: random.randn(8, 6), one_hot: np.eye(3)[[0, 1] * 4]}
    statistics = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    return tf.train.Saver(tf.trainable_variables()), lambda session: session.run([train, statistics], feeds)


def language():
    """An iterator, an embedding, dropout inside a loop, state fed back by Python, and one backward pass for all."""
    batches = tf.data.Dataset.from_tensor_slices(random.randint(7, size=(30, 5))).repeat().batch(3, True)
    iterator = batches.make_one_shot_iterator()
    losses = []
    feeds = {}
    for tower in range(2):
        with tf.variable_scope("", reuse=tower > 0), tf.name_scope(f"tower_{tower}"):
            words = iterator.get_next()
            state = tf.nn.rnn_cell.LSTMStateTuple(*(tf.placeholder(tf.float32, [3, 4], name) for name in "ch"))
            feeds.update({part: np.zeros((3, 4)) for part in state})
            cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.BasicLSTMCell(4), output_keep_prob=0.7)
            vectors = tf.nn.embedding_lookup(tf.get_variable("embedding", [7, 4]), words[:, :-1])
            outputs, _ = tf.nn.dynamic_rnn(cell, vectors, initial_state=state)
            logits = tf.tensordot(outputs, tf.get_variable("softmax", [4, 7]), 1)
            losses.append(tf.losses.sparse_softmax_cross_entropy(words[:, 1:], logits))
    step = tf.Variable(0, trainable=False, name="batch")
    rate = tf.train.piecewise_constant(step, [3000], [0.5, 0.05])
    train = tf.train.GradientDescentOptimizer(rate).minimize(tf.reduce_mean(losses), step)
    return tf.train.Saver(), lambda session: session.run(train, feeds)


def gan():
    """Two optimizers that Python alternates, noise drawn in the graph, and resource variables."""

    def net(x, name, size):
        with tf.variable_scope(name, reuse=tf.AUTO_REUSE, use_resource=True):
            hidden = slim.fully_connected(x, 5, scope="hidden")
            return slim.fully_connected(hidden, size, activation_fn=None, scope="out")

    optimizers = {"critic": tf.train.RMSPropOptimizer(0.01), "generator": tf.train.AdamOptimizer(0.02, beta1=0.5)}
    tower_grads = {name: [] for name in optimizers}
    feeds = {}
    for tower in range(2):
        with tf.name_scope(f"tower_{tower}"):
            real = tf.placeholder(tf.float32, [4, 2], "real")
            feeds[real] = random.randn(4, 2)
            fake = net(net(tf.random_normal([4, 3]), "generator", 2), "critic", 1)
            losses = {
                "critic": tf.reduce_mean(tf.nn.softplus(-net(real, "critic", 1)) + tf.nn.softplus(fake)),
                "generator": tf.reduce_mean(tf.nn.softplus(-fake)),
            }
            for name, optimizer in optimizers.items():
                tower_grads[name].append(optimizer.compute_gradients(losses[name], tf.trainable_variables(name)))
    ops = [optimizers[name].apply_gradients(average(tower_grads[name])) for name in optimizers]
    return tf.train.Saver(), lambda session: [session.run(op, feeds) for op in ops]


for program in (convnet, fed, language, gan):
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        tf.set_random_seed(1)
        saver, take_step = program()
        session.run(tf.global_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        for _ in range(5):
            take_step(session)
        saver.save(session, os.path.join(sys.argv[1], program.__name__, "model.ckpt"), 4)
        coordinator.request_stop()
        coordinator.join(threads)
