"""Small nets as TensorFlow 1 programs trained them. The archive beside this file holds what they wrote.

Each folder has a checkpoint with its .meta file, and `expected.npz`: some inputs, and the outputs that the same
TensorFlow gave for them once the net was built again for inference. This runs on 0.12, 1.1 and 1.15.

python old_models.py FOLDER [NAME...]
"""

import os
import sys

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
IS_LATE = tf.__version__.startswith("1.15")
BATCH = 4
random = np.random.RandomState(0)
IMAGES = random.rand(BATCH, 6, 6, 3).astype("f")
WORDS = random.randint(12, size=(BATCH, 5)).astype("i")
LABELS = random.randint(3, size=BATCH)


def head(x):
    return slim.fully_connected(slim.flatten(x), 3, None, scope="head")


def convolution(x):
    return slim.conv2d(x, 4, 3, activation_fn=None, scope="conv")


def keep_prob(training):
    return 0.5 if training else 1.0


def slim_wired(x, training):
    x = tf.nn.relu(slim.batch_norm(convolution(x), 0.5, scale=True, is_training=training, scope="norm"))
    return head(slim.dropout(tf.reshape(x, [BATCH, -1]), 0.5, is_training=training))


def slim_in_place(x, training):
    x = slim.batch_norm(convolution(x), 0.5, is_training=training, updates_collections=None, scope="norm")
    return head(tf.nn.dropout(x, keep_prob(training)))


def slim_debiased(x, training):
    x = slim.batch_norm(convolution(x), 0.5, is_training=training, zero_debias_moving_mean=True, scope="norm")
    return head(x)


def layers(x, training, fused=True):
    x = tf.layers.batch_normalization(convolution(x), momentum=0.5, training=training, fused=fused, name="norm")
    return head(tf.layers.dropout(tf.nn.relu(x), 0.3, training=training))


def layers_unfused(x, training):
    return layers(x, training, fused=False)


def renormalised(x, training):
    return head(tf.layers.batch_normalization(convolution(x), momentum=0.5, training=training, renorm=True))


def keras(x, training):
    kinds = tf.keras.layers
    stack = [kinds.Conv2D(4, 3), kinds.BatchNormalization(momentum=0.5), kinds.SpatialDropout2D(0.3), kinds.Flatten()]
    stack += [kinds.Dense(5), kinds.BatchNormalization(momentum=0.5), kinds.GaussianNoise(1), kinds.Dense(3)]
    model = tf.keras.Sequential(stack)
    logits = model(x)
    for update in model.updates:
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
    return logits


def averaged_by_hand(x, training):
    """The most copied batch norm of its time."""
    x = convolution(x)
    moments = tf.nn.moments(x, [0, 1, 2])
    averages = tf.train.ExponentialMovingAverage(0.5)

    def updated():
        with tf.control_dependencies([averages.apply(list(moments))]):
            return [tf.identity(moment) for moment in moments]

    mean, variance = tf.cond(training, updated, lambda: [averages.average(moment) for moment in moments])
    return head(tf.nn.batch_normalization(x, mean, variance, None, None, 1e-3))


def assigned_by_hand(x, training):
    x = convolution(x)
    stored = [tf.Variable(tf.zeros([4]), False, name="mean"), tf.Variable(tf.ones([4]), False, name="variance")]
    moments = tf.nn.moments(x, [0, 1, 2]) if training else stored
    updates = [tf.assign(old, old * 0.6 + new * 0.4) for old, new in zip(stored, moments)] if training else []
    with tf.control_dependencies(updates):
        return head(tf.nn.batch_normalization(x, moments[0], moments[1], None, None, 1e-3))


def without_statistics(x, training):
    x = convolution(x)
    mean, variance = tf.nn.moments(x, [0, 1, 2])
    return head(tf.nn.batch_normalization(x, mean, variance, None, None, 1e-3))


def noisy(x, training):
    return head(x + tf.random_normal(tf.shape(x), stddev=0.01))


def upsampled(x, training):
    kernel = tf.get_variable("kernel", [2, 2, 2, 3])
    x = tf.nn.conv2d_transpose(x, kernel, [BATCH, 12, 12, 2], [1, 2, 2, 1])
    return tf.squeeze(slim.conv2d(x, 3, 12, padding="VALID", activation_fn=None, scope="head"))


def unstacked(x, training):
    return head(tf.stack([tf.image.per_image_standardization(image) for image in tf.unstack(x)]))


def recurrent(words, training):
    x = tf.nn.embedding_lookup(tf.get_variable("words", [12, 4]), words)
    keep = keep_prob(training) if isinstance(training, bool) else tf.cond(training, *map(constant, (0.5, 1.0)))
    cell = tf.contrib.rnn.DropoutWrapper(tf.contrib.rnn.BasicLSTMCell(6), keep, keep)
    outputs, _ = tf.nn.dynamic_rnn(cell, x, [5] * BATCH, cell.zero_state(BATCH, tf.float32))
    return head(outputs[:, -1])


def constant(value):
    return lambda: tf.constant(value)


def placeholders(data):
    return [tf.placeholder(data.dtype, data.shape, "inputs")]


def queue(data):
    row, label = tf.train.slice_input_producer([data, LABELS], shuffle=False)
    return [tf.train.batch([row, label], BATCH, name="batch")[0] for _ in range(2)]


def iterator(data):
    batches = tf.data.Dataset.from_tensor_slices((data, LABELS)).repeat().batch(BATCH)
    return [batches.make_one_shot_iterator().get_next()[0]]


def split(data):
    both = tf.placeholder(data.dtype, (2 * BATCH,) + data.shape[1:], "inputs")
    return tf.split(both, 2)


def record(folder, net, source=placeholders, fed=False, updates=True):
    data = WORDS if net is recurrent else IMAGES
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        training = tf.placeholder(tf.bool, [], "is_training") if fed and net is not keras else True
        losses = []
        for tower, inputs in enumerate(source(data)):
            with tf.variable_scope(tf.get_variable_scope(), reuse=tower > 0), tf.device("/gpu:" + str(tower)):
                logits = tf.identity(net(inputs, training), "logits")
                losses.append(tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=LABELS))
        train = [tf.train.AdamOptimizer(0.02).minimize(tf.reduce_mean(losses))]
        train.append(tf.train.ExponentialMovingAverage(0.5).apply(tf.trainable_variables()))
        train += tf.get_collection(tf.GraphKeys.UPDATE_OPS) if updates else []

        mode = tf.keras.backend.learning_phase() if net is keras else training
        feeds = {mode: True} if fed else {}
        if source in (placeholders, split):
            feeds["inputs:0"] = data if source is placeholders else np.concatenate([data, data])
        session.run(tf.global_variables_initializer(), feeds)
        threads = tf.train.Coordinator()
        tf.train.start_queue_runners(session, threads)
        for _ in range(5):
            session.run(train, feeds)
        threads.request_stop()

        os.makedirs(folder)
        checkpoint = tf.train.Saver().save(session, folder + "/model.ckpt")
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["logits"])
        tf.train.write_graph(frozen, folder, "frozen.pb", as_text=False)

    with tf.Graph().as_default(), tf.Session() as session:
        inputs = tf.placeholder(data.dtype, data.shape)
        logits = net(inputs, tf.placeholder_with_default(False, []) if fed else False)
        tf.train.Saver().restore(session, checkpoint)
        plain = session.run(logits, {inputs: data})
        averages = {v.op.name + "/ExponentialMovingAverage": v for v in tf.trainable_variables()}
        tf.train.Saver(averages).restore(session, checkpoint)
        np.savez(folder + "/expected.npz", inputs=data, logits=plain, averaged=session.run(logits, {inputs: data}))


RUNS = {
    "slim_wired": {"net": slim_wired, "source": queue},
    "slim_fed": {"net": slim_wired, "fed": True},
    "slim_in_place": {"net": slim_in_place},
    "averaged_by_hand": {"net": averaged_by_hand, "fed": True},
    "assigned_by_hand": {"net": assigned_by_hand},
}
LATE_RUNS = {
    "slim_debiased": {"net": slim_debiased},
    "layers_wired": {"net": layers, "source": split},
    "layers_fed": {"net": layers, "source": iterator, "fed": True},
    "unfused_wired": {"net": layers_unfused, "source": iterator},
    "unfused_fed": {"net": layers_unfused, "fed": True},
    "keras": {"net": keras, "fed": True},
    "recurrent_wired": {"net": recurrent},
    "recurrent_fed": {"net": recurrent, "fed": True},
    "upsampled": {"net": upsampled},
    "unstacked": {"net": unstacked},
    "never_updated_wired": {"net": slim_wired, "updates": False},
    "never_updated_fed": {"net": layers, "fed": True, "updates": False},
    "without_statistics": {"net": without_statistics},
    "renormalised": {"net": renormalised},
    "noisy": {"net": noisy},
}

if __name__ == "__main__":
    runs = dict(RUNS, **LATE_RUNS) if IS_LATE else RUNS
    os.chdir(sys.argv[1])
    for name in sys.argv[2:] or sorted(runs):
        record(name, **runs[name])
