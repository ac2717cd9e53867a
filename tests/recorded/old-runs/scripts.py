"""Five two-tower scripts in the styles of 2017. The archive beside this file holds the runs that they left on 1.15.

python scripts.py FOLDER && tar -C FOLDER -cJf tf1.15.tar.xz .
"""

import os
import sys

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
random = np.random.RandomState(0)
STEPS = 12


def towers():
    for index in range(2):
        reuse = tf.variable_scope(tf.get_variable_scope(), reuse=index > 0, auxiliary_name_scope=False)
        with reuse, tf.device(f"/gpu:{index}"), tf.name_scope(f"tower_{index}") as scope:
            yield scope


def average(tower_grads):
    return [(tf.add_n([tf.convert_to_tensor(g) for g, _ in pairs]) / 2, pairs[0][1]) for pairs in zip(*tower_grads)]


def resnet():
    """A residual net in slim, fed by a queue. Its step, Adam and the averages are all built inside its scope."""
    images = random.randn(32, 6, 6, 2).astype(np.float32)
    example = tf.train.slice_input_producer([images, random.randint(4, size=32)])
    with tf.variable_scope("net"):
        step = tf.Variable(0, trainable=False)
        optimizer = tf.train.AdamOptimizer(tf.train.piecewise_constant(step, [8000, 12000], [0.02, 0.002, 0.0002]))
        tower_grads = []
        for _ in towers():
            x, labels = tf.train.batch(example, 4)
            with slim.arg_scope(
                [slim.conv2d],
                normalizer_fn=slim.batch_norm,
                normalizer_params={"decay": 0.9, "scale": True},
                weights_regularizer=slim.l2_regularizer(5e-4),
            ):
                x = slim.conv2d(x, 4, 3, scope="stem")
                x = tf.nn.relu(x + slim.conv2d(x, 4, 3, activation_fn=None, scope="block"))
            x = slim.dropout(tf.reduce_mean(x, [1, 2]), 0.8)
            logits = slim.fully_connected(x, 4, activation_fn=None, scope="logits")
            loss = tf.losses.sparse_softmax_cross_entropy(labels, logits) + tf.losses.get_regularization_loss()
            tower_grads.append(optimizer.compute_gradients(loss))
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS, "net/tower_0")):
            applied = optimizer.apply_gradients(average(tower_grads), step)
        with tf.control_dependencies([applied]):
            train = tf.train.ExponentialMovingAverage(0.99).apply(tf.trainable_variables())
    return tf.train.Saver(), lambda session, _number: session.run(train)


def tagger():
    """A two-way GRU over padded sentences. Adagrad trains the embedding, and a renamed Adam the rest."""
    step = tf.train.get_or_create_global_step()
    tower_grads = []
    feeds = {}
    for _ in towers():
        words = tf.placeholder(tf.int32, [3, 5], "words")
        tags = tf.placeholder(tf.int32, [3, 5], "tags")
        lengths = tf.placeholder(tf.int32, [3], "lengths")
        feeds.update({words: random.randint(9, size=(3, 5)), tags: random.randint(3, size=(3, 5)), lengths: [5, 2, 4]})
        vectors = tf.nn.dropout(tf.nn.embedding_lookup(tf.get_variable("embedding", [9, 4]), words), 0.9)
        cells = [tf.nn.rnn_cell.GRUCell(3) for _ in range(2)]
        outputs, _ = tf.nn.bidirectional_dynamic_rnn(*cells, vectors, lengths, dtype=tf.float32)
        logits = tf.layers.dense(tf.concat(outputs, 2), 3, name="tags")
        errors = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tags, logits=logits)
        mask = tf.sequence_mask(lengths, 5, tf.float32)
        weights = tf.trainable_variables()
        tower_grads.append(
            list(zip(tf.gradients(tf.reduce_sum(errors * mask) / tf.reduce_sum(mask), weights), weights))
        )
    pairs = list(zip(tf.clip_by_global_norm([g for g, _ in average(tower_grads)], 5.0)[0], weights))
    with tf.name_scope("train"):
        embedding = tf.train.AdagradOptimizer(0.1).apply_gradients(pairs[:1])
        rest = tf.train.AdamOptimizer(0.01, name="opt").apply_gradients(pairs[1:], step)
        train = tf.group(embedding, rest)
    return tf.train.Saver(), lambda session, _number: session.run(train, feeds)


def gan():
    """Batch norm in the generator, and two Adams: the generator's is built first, and runs in every third step."""

    def generate(noise):
        with tf.variable_scope("generator"):
            x = tf.layers.dense(noise, 6, use_bias=False, name="hidden")
            x = tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.9, training=True, name="norm"))
            return tf.layers.dense(x, 2, tf.tanh, name="out")

    def criticise(x):
        with tf.variable_scope("critic", reuse=tf.AUTO_REUSE):
            return tf.layers.dense(tf.layers.dense(x, 5, tf.nn.leaky_relu, name="hidden"), 1, name="out")

    def entropy(logits, target):
        return tf.losses.sigmoid_cross_entropy(tf.fill([4, 1], target), logits)

    optimizers = {"generator": tf.train.AdamOptimizer(0.01, 0.5), "critic": tf.train.AdamOptimizer(0.04, 0.5)}
    tower_grads = {name: [] for name in optimizers}
    feeds = {}
    for _ in towers():
        real = tf.placeholder(tf.float32, [4, 2], "real")
        feeds[real] = random.uniform(-1, 1, (4, 2))
        fake = criticise(generate(tf.random_uniform([4, 3], -1, 1)))
        losses = {"generator": entropy(fake, 1.0), "critic": entropy(criticise(real), 0.9) + entropy(fake, 0.0)}
        for name, optimizer in optimizers.items():
            tower_grads[name].append(optimizer.compute_gradients(losses[name], tf.trainable_variables(name)))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS, "tower_0")):
        generator = optimizers["generator"].apply_gradients(average(tower_grads["generator"]))
        critic = optimizers["critic"].apply_gradients(average(tower_grads["critic"]))
    return tf.train.Saver(), lambda session, number: session.run(generator if number % 3 == 2 else critic, feeds)


def tutorial():
    """No variable has a name. Momentum is written by hand, and its schedule reads a counter of its own."""
    x_all = tf.placeholder(tf.float32, [8, 5])
    y_all = tf.placeholder(tf.float32, [8, 3])
    weights = []
    for shape in ([5, 6], [6, 6], [6, 6], [6, 3]):
        weights += [tf.Variable(tf.truncated_normal(shape, stddev=0.5)), tf.Variable(tf.zeros(shape[1]))]
    tower_grads = []
    for _, x, y in zip(towers(), tf.split(x_all, 2), tf.split(y_all, 2)):
        for layer in (0, 2, 4):
            x = tf.tanh(tf.matmul(x, weights[layer]) + weights[layer + 1])
        logits = tf.matmul(x, weights[6]) + weights[7]
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits_v2(labels=y, logits=logits))
        tower_grads.append(list(zip(tf.gradients(loss, weights), weights)))
    count = tf.Variable(0.0, trainable=False)
    rate = 0.1 * tf.pow(0.5, tf.floor(count / 500))
    moves = []
    for gradient, weight in average(tower_grads):
        velocity = tf.Variable(tf.zeros(weight.shape), trainable=False)
        moves.append(weight.assign_sub(rate * velocity.assign(0.9 * velocity + gradient)))
    with tf.control_dependencies(moves):
        train = count.assign(count + 1)
    feeds = {x_all: random.randn(8, 5), y_all: np.eye(3)[random.randint(3, size=8)]}
    return tf.train.Saver(), lambda session, _number: session.run(train, feeds)


def characters():
    """An unrolled LSTM whose state stays in variables, RMSProp, and a Saver that drops the scope from every name."""
    text = tf.placeholder(tf.int32, [2, 3, 4], "text")
    step = tf.train.get_or_create_global_step()
    optimizer = tf.train.RMSPropOptimizer(tf.train.exponential_decay(0.01, step, 1000, 0.97), 0.95)
    tower_grads = []
    carries = []
    with tf.variable_scope("model"):
        for index, _ in enumerate(towers()):
            kept = [tf.Variable(tf.zeros([3, 5]), trainable=False, name=name) for name in "ch"]
            inputs = tf.unstack(tf.one_hot(text[index, :, :-1], 6), axis=1)
            start = tf.nn.rnn_cell.LSTMStateTuple(*(part + 0 for part in kept))
            outputs, state = tf.nn.static_rnn(tf.nn.rnn_cell.BasicLSTMCell(5), inputs, start)
            logits = tf.layers.dense(tf.stack(outputs, 1), 6, name="softmax")
            loss = tf.losses.sparse_softmax_cross_entropy(text[index, :, 1:], logits)
            tower_grads.append([(tf.clip_by_value(g, -1, 1), v) for g, v in optimizer.compute_gradients(loss)])
            carries += zip(kept, state)
    with tf.control_dependencies([optimizer.apply_gradients(average(tower_grads), step)]):
        train = tf.group([variable.assign(value) for variable, value in carries])
    saver = tf.train.Saver({v.op.name.replace("model/", "", 1): v for v in tf.global_variables()})
    return saver, lambda session, _number: session.run(train, {text: random.randint(6, size=(2, 3, 4))})


for script in (resnet, tagger, gan, tutorial, characters):
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        tf.set_random_seed(1)
        saver, take_step = script()
        session.run(tf.global_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        for number in range(STEPS):
            take_step(session, number)

        # The tutorial numbers its checkpoints by epoch, so only its counter knows the step.
        prefix = os.path.join(sys.argv[1], script.__name__, "model.ckpt")
        saver.save(session, prefix, 2 if script is tutorial else STEPS - 1, write_state=False)
        coordinator.request_stop()
        coordinator.join(threads)
