"""Ports of the scripts in recorded/old-runs. Their arguments plant a mistake, or choose another way to write it."""

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt


def trainer(tower_loss, optimizer, inputs, *, ema=None, hooks=(), policy=None, **options):
    return lt.TowerTrainer(
        tower_loss,
        optimizer,
        inputs,
        train_dir="run",
        num_towers=2,
        ema_decay=ema,
        hooks=hooks,
        checkpoint_policy=policy,
        options=lt.Options(**options),
    )


def resnet(
    *,
    scope="net",
    shortcut=1.0,
    late_relu=True,
    decay=5e-4,
    decay_on_gamma=False,
    keep=0.8,
    norm_decay=0.9,
    pool=tf.reduce_mean,
    boundaries=(8000, 12000),
    warm_up=False,
    **more,
):
    def tower_loss(tower, batch):
        x, labels = batch
        norm = {"decay": norm_decay, "scale": True}
        if decay_on_gamma:
            norm["param_regularizers"] = {"gamma": slim.l2_regularizer(decay)}
        penalty = slim.l2_regularizer(decay)
        layer = {"normalizer_fn": slim.batch_norm, "normalizer_params": norm, "weights_regularizer": penalty}
        with tf.variable_scope(scope):
            x = slim.conv2d(x, 4, 3, scope="stem", **layer)
            branch = slim.conv2d(x, 4, 3, activation_fn=None, scope="block", **layer)
            x = tf.nn.relu(shortcut * x + branch) if late_relu else x + tf.nn.relu(branch)
            logits = slim.fully_connected(tower.dropout(pool(x, [1, 2]), keep), 4, activation_fn=None, scope="logits")
        return tf.losses.sparse_softmax_cross_entropy(labels, logits) + tf.losses.get_regularization_loss()

    def optimizer(step):
        return tf.train.AdamOptimizer(tf.train.piecewise_constant(step, list(boundaries), [0.02, 0.002, 0.0002]))

    random = np.random.RandomState(1)
    inputs = lt.array_inputs(random.randn(32, 6, 6, 2).astype(np.float32), random.randint(4, size=32), batch_size=4)
    return trainer(tower_loss, optimizer, inputs, ema=lt.Ema(0.99, warm_up=warm_up), **more)


def tagger(
    *,
    masked=True,
    per_word=True,
    use_lengths=True,
    swap_directions=False,
    shuffled_batch=False,
    accumulator=0.1,
    embedding_rate=0.1,
    clip_apart=False,
    clip_norm=5.0,
    **more,
):
    def tower_loss(tower, batch):
        words, tags, lengths = batch[::-1] if shuffled_batch else batch
        vectors = tower.dropout(tf.gather(tf.get_variable("embedding", [9, 4]), words), 0.9)
        cells = [tf.nn.rnn_cell.GRUCell(3) for _ in range(2)]
        outputs, _ = tf.nn.bidirectional_dynamic_rnn(*cells, vectors, lengths if use_lengths else None, dtype="float32")
        logits = tf.layers.dense(tf.concat(outputs[::-1] if swap_directions else outputs, 2), 3, name="tags")
        mask = tf.sequence_mask(lengths, 5, tf.float32) if masked else tf.ones([3, 5])
        total = tf.losses.sparse_softmax_cross_entropy(tags, logits, mask, reduction=tf.losses.Reduction.SUM)
        return total / (tf.reduce_sum(mask) if per_word else 3)

    def adagrad(_step):
        return tf.train.AdagradOptimizer(embedding_rate, accumulator)

    def adam(_step):
        return tf.train.AdamOptimizer(0.01)

    def both(step):
        first, second = adagrad(step), adam(step)
        return lambda pairs: [first.apply_gradients(pairs[:1]), second.apply_gradients(pairs[1:])]

    # Clipping is by Update, so two of them clip the embedding apart from the rest.
    apart = [lt.Update(adagrad, scopes=["embedding"]), lt.Update(adam, scopes=["bidirectional_rnn", "tags"])]
    random = np.random.RandomState(1)
    columns = [random.randint(9, size=(30, 5)), random.randint(3, size=(30, 5)), random.randint(2, 6, size=30)]
    columns = [column.astype(np.int32) for column in (columns[::-1] if shuffled_batch else columns)]
    inputs = lt.array_inputs(*columns, batch_size=3)
    return trainer(tower_loss, apart if clip_apart else both, inputs, clip_norm=clip_norm, **more)


def gan(*, critic_first=False, real_target=0.9, leak=0.2, low=-1.0, rates=(0.01, 0.04), minimax=False, **more):
    def criticise(x):
        with tf.variable_scope("critic"):
            hidden = tf.nn.leaky_relu(tf.layers.dense(x, 5, name="hidden"), leak)
            return tf.layers.dense(hidden, 1, name="out")

    def entropy(logits, target):
        return tf.reduce_mean(tf.nn.softplus(logits) - target * logits)

    def tower_loss(_tower, batch):
        with tf.variable_scope("generator"):
            x = tf.layers.dense(tf.random_uniform([4, 3], low, 1), 6, use_bias=False, name="hidden")
            x = tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.9, training=True, name="norm"))
            x = tf.layers.dense(x, 2, tf.tanh, name="out")
        fake = criticise(x)
        generator = -entropy(fake, 0.0) if minimax else entropy(fake, 1.0)
        return {"generator": generator, "critic": entropy(criticise(batch[0]), real_target) + entropy(fake, 0.0)}

    def update(name, rate, when):
        return lt.Update(lambda _step: tf.train.AdamOptimizer(rate, 0.5), loss=name, scopes=[name], when=when)

    updates = [update("generator", rates[0], lambda n: n % 3 == 2), update("critic", rates[1], lambda n: n % 3 < 2)]
    inputs = lt.array_inputs(np.random.RandomState(1).uniform(-1, 1, (32, 2)).astype(np.float32), batch_size=4)
    return trainer(tower_loss, updates[::-1] if critic_first else updates, inputs, **more)


def tutorial(*, built_in=False, used=(0, 1, 2, 3), halve_every=500, dampened=False, **more):
    """`used` are the layers to apply, in order."""
    shapes = [[5, 6], [6, 6], [6, 6], [6, 3]]

    def tower_loss(_tower, batch):
        x, labels = batch
        layers = {n: (tf.get_variable(f"w{n}", shapes[n]), tf.get_variable(f"b{n}", shapes[n][1])) for n in range(4)}
        for number in used:
            logits = tf.nn.xw_plus_b(x, *layers[number])
            x = tf.tanh(logits)
        return tf.losses.softmax_cross_entropy(labels, logits)

    def rate_at(count):
        return 0.1 * 0.5 ** tf.floor(tf.cast(count, tf.float32) / halve_every)

    def by_hand(pairs):
        count = tf.get_variable("updates", initializer=0.0, trainable=False)
        rate = rate_at(count)
        moves = []
        for gradient, weight in pairs:
            zeros = tf.zeros_initializer()
            velocity = tf.get_variable(f"{weight.op.name}/velocity", weight.shape, initializer=zeros, trainable=False)
            faster = 0.9 * velocity + (0.1 if dampened else 1) * gradient
            moves += [velocity.assign(faster), weight.assign_sub(rate * faster)]
        with tf.control_dependencies(moves):
            return count.assign_add(1)

    def optimizer(step):
        return tf.train.MomentumOptimizer(rate_at(step), 0.9) if built_in else by_hand

    random = np.random.RandomState(1)
    columns = random.randn(32, 5), np.eye(3)[random.randint(3, size=32)]
    inputs = lt.array_inputs(*(column.astype(np.float32) for column in columns), batch_size=4)
    return trainer(tower_loss, optimizer, inputs, **more)


def characters(*, scope="", carried=True, crossed=False, shift=1, clip_each_tower=True, rho=0.95, rule=None, **more):
    def tower_loss(tower, batch):
        (text,) = batch
        with tf.variable_scope(scope):
            cell = tf.nn.rnn_cell.BasicLSTMCell(5)
            start = cell.zero_state(3, tf.float32)
            if carried:
                start = tower.state("lstm", start)
            outputs, state = tf.nn.dynamic_rnn(cell, tf.one_hot(text[:, :-1], 6), initial_state=start)
            if carried:
                tower.set_state("lstm", state[::-1] if crossed else state)
            logits = tf.layers.dense(outputs, 6, name="softmax")
        return tf.losses.sparse_softmax_cross_entropy(text[:, shift : shift + 3], logits)

    def optimizer(step):
        return (rule or tf.train.RMSPropOptimizer)(0.01 * 0.97 ** (tf.cast(step, tf.float32) / 1000), rho)

    def clip(pairs):
        return [(tf.clip_by_value(gradient, -1, 1), variable) for gradient, variable in pairs]

    update = lt.Update(optimizer, **{"per_tower" if clip_each_tower else "transform": clip})
    inputs = lt.array_inputs(np.random.RandomState(1).randint(6, size=(30, 4)).astype(np.int32), batch_size=3)
    return trainer(tower_loss, update, inputs, **more)
