"""A VGG-style net in slim, on two towers of 32 images."""

import metrics
import numpy as np
import tensorflow as tf

slim = tf.contrib.slim

TOWERS = 2
BATCH = 32


def tower_loss(images, labels):
    with slim.arg_scope(
        [slim.conv2d],
        weights_initializer=tf.contrib.layers.variance_scaling_initializer(),
        normalizer_fn=slim.batch_norm,
    ):
        net = images
        for block, (layers, filters) in enumerate([(2, 64), (2, 128), (3, 256)]):
            net = slim.repeat(net, layers, slim.conv2d, filters, [3, 3], scope="conv" + str(block))
            net = slim.max_pool2d(net, [2, 2])
    net = tf.contrib.layers.fully_connected(slim.flatten(net), 512, scope="hidden")
    logits = tf.layers.dense(net, 10, name="logits")
    return tf.losses.sparse_softmax_cross_entropy(labels, logits)


def main():
    images = tf.placeholder(tf.float32, [TOWERS * BATCH, 32, 32, 3])
    labels = tf.placeholder(tf.int32, [TOWERS * BATCH])
    optimizer = tf.train.MomentumOptimizer(0.001, 0.9)

    losses, tower_gradients = [], []
    for tower, shard in enumerate(zip(tf.split(images, TOWERS), tf.split(labels, TOWERS))):
        with tf.device("/gpu:" + str(tower)), tf.variable_scope("net", reuse=tower > 0):
            losses.append(tower_loss(*shard))
            tower_gradients.append(optimizer.compute_gradients(losses[-1]))

    averaged = [(tf.add_n([each for each, _ in pairs]) / TOWERS, pairs[0][1]) for pairs in zip(*tower_gradients)]
    train = tf.group(optimizer.apply_gradients(averaged), *tf.get_collection(tf.GraphKeys.UPDATE_OPS))

    data = np.random.RandomState(0)
    feed = {images: data.rand(TOWERS * BATCH, 32, 32, 3), labels: data.randint(10, size=TOWERS * BATCH)}
    with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        session.run(tf.global_variables_initializer())
        while True:
            metrics.log(session.run([losses[0], train], feed)[0])


if __name__ == "__main__":
    main()
