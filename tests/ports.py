"""Ports of the programs in recorded/graphs/old_programs.py. Their arguments plant mistakes, or choose another style."""

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt


def trainer(tower_loss, optimizer, inputs, towers=2, ema=None, bridge=None, **options):
    settings = lt.Options(**options)
    return lt.TowerTrainer(
        tower_loss,
        optimizer,
        inputs,
        train_dir="run",
        num_towers=towers,
        ema_decay=ema,
        options=settings,
        bridge=bridge,
    )


def convnet(
    *,
    style="plain",
    scale=255,
    epsilon=1e-3,
    decay=0.9,
    training=True,
    keep=0.75,
    penalty=0.004,
    padding="SAME",
    activation=tf.nn.relu,
    reduce_loss=tf.reduce_mean,
    smoothing=0.0,
    reduction="mean",
    scopes=(),
    rate=0.05,
    decay_steps=40000,
    staircase=True,
    momentum=0.9,
    nesterov=False,
    ema=0.999,
    batch_size=4,
    seed=0,
    **more,
):
    random = np.random.RandomState(seed)
    pixels = random.randint(256, size=(64, 8, 8, 3)).astype(np.uint8)
    classes = random.randint(5, size=64).astype(np.int32)

    def tower_loss(tower, batch):
        if style == "prepared":
            images, labels = batch["images"], batch["labels"]
        else:
            images, labels = tf.cast(batch[0], tf.float32) / scale - 0.5, batch[1]
        x = slim.conv2d(images, 6, 3, activation_fn=None, scope="conv1")
        is_fused = style != "reordered"
        x = slim.batch_norm(x, decay, scale=True, epsilon=epsilon, is_training=training, fused=True, scope="norm1")
        x = slim.max_pool2d(tf.nn.relu(x), 2) if is_fused else tf.nn.relu(slim.max_pool2d(x, 2))
        x = slim.conv2d(x, 8, 3, padding=padding, activation_fn=activation, scope="conv2")
        x = tf.reduce_mean(x, [1, 2]) if is_fused else tf.reduce_sum(tf.reshape(x, [-1, 16, 8]), 1) / 16
        x = tower.dropout(x, keep) if style == "plain" else tf.nn.dropout(x, rate=1 - keep)
        logits = slim.fully_connected(x, 5, activation_fn=None, scope="logits")
        targets = tf.one_hot(labels, 5) * (1 - smoothing) + smoothing / 5
        errors = -tf.reduce_sum(targets * tf.nn.log_softmax(logits), 1)
        return reduce_loss(errors) + penalty / 2 * tf.reduce_sum(slim.get_variables("conv2/weights")[0] ** 2)

    def optimizer(step):
        schedule = tf.train.exponential_decay(rate, step, decay_steps, 0.1, staircase=staircase)
        if style == "reordered":
            schedule = rate / 10 ** tf.cast(step // decay_steps, tf.float32)
        return tf.train.MomentumOptimizer(schedule, momentum, use_nesterov=nesterov)

    inputs = lt.array_inputs(pixels, classes, batch_size=batch_size)
    if style == "prepared":
        examples = [{"labels": label, "images": image / np.float32(255) - 0.5} for image, label in zip(pixels, classes)]
        inputs = lt.example_inputs(examples, batch_size=batch_size)
    update = lt.Update(optimizer, reduction=reduction, scopes=scopes)
    return trainer(tower_loss, update, inputs, ema=ema, seed=seed, **more)


def fed(*, style="plain", keep=0.8, epsilon=1e-8, beta2=0.999, training=True, gain=1, rule=None, seed=0, **more):
    random = np.random.RandomState(seed)
    points = random.randn(64, 6).astype(np.float32)
    classes = random.randint(3, size=64)

    def net(x, labels, dropout, is_training):
        x = tf.layers.dense(x if gain == 1 else x * gain, 8, name="hidden")
        x = tf.tanh(tf.layers.batch_normalization(x, momentum=0.9, training=is_training, name="norm"))
        return tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(dropout(x), 3, name="logits"))

    def tower_loss(tower, batch):
        if style == "plain":
            return net(*batch, lambda x: tower.dropout(x, keep), training)
        x = tf.placeholder(tf.float32, [None, 6])
        keep_prob = tf.placeholder(tf.float32, [])
        is_training = tf.placeholder(tf.bool, [])
        tower.feed({x: batch[0], keep_prob: keep, is_training: training})
        return net(x, batch[1], lambda x: tf.nn.dropout(x, keep_prob), is_training)

    optimizer = rule or (lambda _step: tf.train.AdamOptimizer(0.01, beta2=beta2, epsilon=epsilon))
    inputs = lt.array_inputs(points, classes, batch_size=4)
    options = {"clip_norm": 50.0, "update_ops": "all", "seed": seed} | more
    return trainer(tower_loss, lt.Update(optimizer, reduction="sum"), inputs, **options)


def language(*, keep=0.7, forget_bias=1.0, boundary=3000, seed=0, **more):
    def tower_loss(tower, batch):
        (words,) = batch
        cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.BasicLSTMCell(4, forget_bias), output_keep_prob=keep)
        vectors = tf.nn.embedding_lookup(tf.get_variable("embedding", [7, 4]), words[:, :-1])
        initial = tower.state("lstm", cell.zero_state(3, tf.float32))
        outputs, state = tf.nn.dynamic_rnn(cell, vectors, initial_state=initial)
        tower.set_state("lstm", state)
        return tf.losses.sparse_softmax_cross_entropy(words[:, 1:], outputs @ tf.get_variable("softmax", [4, 7]))

    def optimizer(step):
        return tf.train.GradientDescentOptimizer(tf.where(step <= boundary, 0.5, 0.05))

    inputs = lt.array_inputs(np.random.RandomState(seed).randint(7, size=(60, 5)), batch_size=3)
    return trainer(tower_loss, optimizer, inputs, seed=seed, **more)


def gan(*, spread=1.0, beta1=0.5, updates=2, seed=0, **more):
    def net(x, name, size):
        with tf.variable_scope(name):
            hidden = slim.fully_connected(x, 5, scope="hidden")
            return slim.fully_connected(hidden, size, activation_fn=None, scope="out")

    def tower_loss(_tower, batch):
        fake = net(net(tf.random_normal([4, 3], stddev=spread), "generator", 2), "critic", 1)
        critic = tf.reduce_mean(tf.nn.softplus(-net(batch[0], "critic", 1))) + tf.reduce_mean(tf.nn.softplus(fake))
        return {"critic": critic, "generator": tf.reduce_mean(tf.nn.softplus(-fake))}

    both = [
        lt.Update(
            lambda _: tf.train.RMSPropOptimizer(0.01), loss="critic", scopes=["critic"], when=lambda n: n % 6 < 5
        ),
        lt.Update(
            lambda _: tf.train.AdamOptimizer(0.02, beta1),
            loss="generator",
            scopes=["generator"],
            when=lambda n: n % 6 == 5,
        ),
    ]
    inputs = lt.array_inputs(np.random.RandomState(seed).randn(64, 2).astype(np.float32), batch_size=4)
    return trainer(tower_loss, both[:updates], inputs, seed=seed, **more)


def points(count=64):
    """Three classes that lie far apart."""
    labels = np.arange(count) % 3
    return np.float32(np.eye(3, 6)[labels] * 6 + np.random.RandomState(0).randn(count, 6) / 2), labels


def logits_of(points, **layers):
    return slim.fully_connected(slim.fully_connected(points, 8, scope="hidden", **layers), 3, None, scope="out")


def classify(points, labels, **layers):
    return tf.losses.sparse_softmax_cross_entropy(labels, logits_of(points, **layers))


def descend(rate=0.1):
    return lambda _step: tf.train.GradientDescentOptimizer(rate)


def small(loss_of=classify, optimizer=None, arrays=None, batch_size=4, **more):
    """A port of one of the programs that `two_towers` builds. `loss_of` takes the parts of a batch."""
    inputs = lt.array_inputs(*(arrays or points()), batch_size=batch_size)
    return trainer(lambda _tower, batch: loss_of(*batch), optimizer or descend(), inputs, **more)
