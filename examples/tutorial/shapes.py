"""The data and the model of a TensorFlow 1 program that tells circles, crosses and squares apart."""

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim

tf.app.flags.DEFINE_float("learning_rate", 0.02, "The rate at the start. It is halved every 150 steps.")
FLAGS = tf.app.flags.FLAGS

CLASSES = ["circle", "cross", "square"]
SIZE = 16


def draw(count, seed):
    """Returns noisy grey images, with pixels from 0 to 1, and their labels."""
    random = np.random.RandomState(seed)
    labels = random.randint(len(CLASSES), size=count)
    images = np.zeros((count, SIZE, SIZE, 1))
    for image, label in zip(images, labels):
        y, x = np.abs(np.mgrid[:SIZE, :SIZE] - random.randint(6, 10, size=(2, 1, 1)))
        radius = random.randint(4, 7)
        circle = np.abs(np.hypot(x, y) - radius) < 0.6
        cross = (x == y) & (x <= radius)
        square = np.maximum(x, y) == radius
        image[[circle, cross, square][label]] = 0.6
    images += random.normal(0.2, 0.25, images.shape)
    return np.clip(images, 0, 1).astype(np.float32), labels


def inference(images):
    with slim.arg_scope([slim.conv2d, slim.fully_connected], weights_regularizer=slim.l2_regularizer(1e-4)):
        net = slim.max_pool2d(slim.conv2d(images - 0.5, 8, 3, scope="conv1"), 2)
        net = slim.max_pool2d(slim.conv2d(net, 16, 3, scope="conv2"), 2)
        return slim.fully_connected(slim.flatten(net), len(CLASSES), activation_fn=None, scope="logits")


def loss(logits, labels):
    cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    return tf.reduce_mean(cross_entropy) + tf.losses.get_regularization_loss()


def optimizer(global_step):
    rate = tf.train.exponential_decay(FLAGS.learning_rate, global_step, 150, 0.5, staircase=True)
    return tf.train.MomentumOptimizer(rate, 0.9)
