"""Small tower scripts for TensorFlow 1. The archives beside this file are the run folders that they wrote on 1.15.

python old_programs.py FOLDER [NAME...]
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


def two_towers(loss_of, update, arrays, share=lambda whole: tf.split(whole, 2)):
    """The rest have one placeholder for each array, which holds both towers' examples."""
    fed = {tf.placeholder(array.dtype, array.shape, name): array for name, array in arrays.items()}
    tower_grads = []
    for tower, batch in enumerate(zip(*map(share, fed))):
        with tf.variable_scope("", reuse=tower > 0), tf.name_scope(f"tower_{tower}"):
            loss = loss_of(*batch)
            tower_grads.append(list(zip(tf.gradients(loss, tf.trainable_variables()), tf.trainable_variables())))
    train = update(average([[(tf.convert_to_tensor(g), v) for g, v in pairs] for pairs in tower_grads]))
    return tf.train.Saver(), lambda session: session.run(train, fed)


def points(count=8):
    """Three classes that lie far apart."""
    labels = np.arange(count) % 3
    return {"points": np.float32(np.eye(3, 6)[labels] * 6 + random.randn(count, 6) / 2), "labels": labels}


def classify(points, labels, **layers):
    hidden = slim.fully_connected(points, 8, scope="hidden", **layers)
    return tf.losses.sparse_softmax_cross_entropy(labels, slim.fully_connected(hidden, 3, None, scope="out"))


def descend(pairs, rate=0.1):
    return tf.train.GradientDescentOptimizer(rate).apply_gradients(pairs, tf.train.get_or_create_global_step())


def next_word():
    """Two inputs of one type and shape."""

    def loss_of(words, targets):
        vectors = tf.gather(tf.get_variable("embedding", [7, 4]), words)
        return tf.losses.sparse_softmax_cross_entropy(targets, slim.fully_connected(vectors, 7, None, scope="out"))

    text = random.randint(7, size=(8, 6))
    return two_towers(loss_of, descend, {"words": text[:, :-1], "targets": text[:, 1:]})


def remembering():
    """An iterator with two like-shaped outputs, a time-major state that Python feeds, and dropout of any shape."""
    text = random.randint(7, size=(8, 6))
    batches = tf.data.Dataset.from_tensors((text[:, :-1], text[:, 1:])).repeat()
    words, targets = (tf.split(part, 2) for part in batches.make_one_shot_iterator().get_next())
    feed = {}
    tower_grads = []
    optimizer = tf.train.GradientDescentOptimizer(0.1)
    for tower in range(2):
        with tf.variable_scope("", reuse=tower > 0), tf.name_scope(f"tower_{tower}"):
            vectors = tf.gather(tf.get_variable("embedding", [7, 3]), words[tower])
            for _ in range(3):
                memory = tf.placeholder(tf.float32, [6, 4, 3], "memory")
                feed[memory] = np.zeros([6, 4, 3])
                vectors = tf.tanh(vectors + tf.reduce_mean(memory, 0)[:, None])
            vectors = tf.nn.dropout(tf.boolean_mask(vectors, tf.reduce_any(words[tower] >= 0, 1)), keep_prob=0.75)
            logits = slim.fully_connected(vectors, 7, None, scope="out")
            loss = tf.losses.sparse_softmax_cross_entropy(targets[tower], logits)
            tower_grads.append(optimizer.compute_gradients(loss))
    train = optimizer.apply_gradients(average(tower_grads), tf.train.get_or_create_global_step())
    return tf.train.Saver(), lambda session: session.run(train, feed)


def counted(racing=False):
    """A hand-written update with a counter of its own. The rate drops after 30 epochs of 391 steps."""

    def update(pairs):
        count = tf.Variable(0.0, trainable=False, name="count")
        rate = tf.where(count / 391 < 30, 0.1, 0.01)
        updates = [weight.assign_sub(rate * gradient) for gradient, weight in pairs]
        with tf.control_dependencies([] if racing else updates):
            return tf.group(count.assign_add(1.0), *updates)

    return two_towers(classify, update, points())


def racing():
    """Nothing says whether the rate is taken before or after the count grows."""
    return counted(racing=True)


def scheduled():
    """An optimizer op whose rate follows the examples seen."""

    def update(pairs):
        seen = tf.Variable(0, trainable=False, name="seen")
        with tf.control_dependencies([descend(pairs, tf.where(seen < 80000, 0.1, 0.01))]):
            return seen.assign_add(8)

    return two_towers(classify, update, points())


def decayed():
    """Small weight decay, and so low a rate that the biases stay near zero."""

    def loss_of(points, labels):
        error = classify(points, labels)
        return error + 4e-5 * tf.add_n([tf.nn.l2_loss(v) for v in tf.trainable_variables() if "weights" in v.name])

    return two_towers(loss_of, lambda pairs: descend(pairs, 1e-3), points())


def converged():
    """Trained until the gradients are near 1e-5."""
    saver, take_step = two_towers(classify, tf.train.AdamOptimizer(0.1).apply_gradients, points(64))
    return saver, lambda session: [take_step(session) for _ in range(100)]


def repeating():
    """Both towers read the whole of each placeholder."""
    return two_towers(classify, descend, points(4), share=lambda whole: [whole, whole])


def python_split():
    """A py_func shares out the examples."""

    def share(whole):
        halves = tf.py_func(lambda array: np.split(array, 2), [whole], [whole.dtype] * 2, name="split_" + whole.op.name)
        for half in halves:
            half.set_shape([4, *whole.shape[1:]])
        return halves

    return two_towers(classify, descend, points(), share)


def annealed():
    """The loss reads an epoch that Python sets, once in two steps."""
    epoch = tf.get_variable("epoch", initializer=0, trainable=False)
    saver, take_step = two_towers(
        lambda *batch: classify(*batch) * tf.minimum(tf.to_float(epoch + 1) / 20, 1), descend, points()
    )

    def step_and_count(session):
        take_step(session)
        epoch.load(session.run(tf.train.get_global_step()) // 2, session)

    return saver, step_and_count


def forgetful():
    """Batch norm whose UPDATE_OPS are never run."""
    return two_towers(lambda *batch: classify(*batch, normalizer_fn=slim.batch_norm), descend, points())


def spelling():
    """CTC, with one sparse placeholder that is split among the towers."""
    frames = tf.placeholder(tf.float32, [8, 6, 2], "frames")
    letters = tf.sparse_placeholder(tf.int32, name="letters")
    tower_grads = []
    for tower, (x, y) in enumerate(zip(tf.split(frames, 2), tf.sparse_split(sp_input=letters, num_split=2, axis=0))):
        with tf.variable_scope("", reuse=tower > 0), tf.name_scope(f"tower_{tower}"):
            logits = slim.fully_connected(x, 5, None, scope="out")
            loss = tf.reduce_mean(tf.nn.ctc_loss(y, logits, [6] * 4, time_major=False))
            tower_grads.append(list(zip(tf.gradients(loss, tf.trainable_variables()), tf.trainable_variables())))
    train = descend(average(tower_grads))
    places = np.argwhere(np.ones([8, 2]))
    feeds = {frames: random.randn(8, 6, 2), letters: (places, random.randint(4, size=16), [8, 2])}
    return tf.train.Saver(), lambda session: session.run(train, feeds)


def balanced():
    """The loss reads a scalar that the step itself adjusts, as BEGAN's does."""
    balance = tf.get_variable("balance", initializer=1.0, trainable=False)

    def update(pairs):
        with tf.control_dependencies([descend(pairs)]):
            return balance.assign(balance * 0.99)

    return two_towers(lambda *batch: classify(*batch) * balance, update, points())


def weighted():
    """Each example has a weight."""

    def loss_of(points, labels, weights):
        logits = slim.fully_connected(points, 3, None, scope="out")
        return tf.reduce_mean(weights * tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))

    return two_towers(loss_of, descend, dict(points(), weights=np.float32(random.rand(8))))


def masked():
    """Three dropouts, of which the first two have one seed and so drop the same units."""

    def loss_of(x, labels):
        for layer, seed in enumerate([7, 7, None]):
            x = tf.nn.dropout(slim.fully_connected(x, 6, tf.tanh, scope=f"layer{layer}"), 0.8, seed=seed)
        return classify(x, labels)

    return two_towers(loss_of, descend, points())


def sampled():
    """A sampled softmax over 50 classes."""

    def loss_of(points, labels):
        weights, biases = tf.get_variable("weights", [50, 6]), tf.get_variable("biases", [50])
        return tf.reduce_mean(tf.nn.sampled_softmax_loss(weights, biases, labels[:, None], points, 5, 50))

    return two_towers(loss_of, descend, points())


def long_haul():
    """A hand-written update that counts tokens in 32 bits. The rate drops after 500 million."""

    def update(pairs):
        tokens = tf.Variable(0, trainable=False, name="tokens")
        rate = tf.where(tokens < 500000000, 0.1, 0.01)
        with tf.control_dependencies([weight.assign_sub(rate * gradient) for gradient, weight in pairs]):
            return tokens.assign_add(4000)

    return two_towers(classify, update, points())


PROGRAMS = [convnet, fed, language, gan, next_word, counted, racing, scheduled, decayed, converged, repeating]
PROGRAMS += [python_split, annealed, forgetful, spelling, balanced, weighted, masked, sampled, long_haul]
PROGRAMS += [remembering]

for program in [globals()[name] for name in sys.argv[2:]] or PROGRAMS:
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
