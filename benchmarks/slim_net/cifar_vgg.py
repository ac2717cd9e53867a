"""A VGG-style net for CIFAR-10, as a user wrote it for TensorFlow 1. It knows nothing of legacy_towers."""

import tensorflow as tf

slim = tf.contrib.slim

NUM_CLASSES = 10


def vgg_arg_scope(is_training, weight_decay=0.0005):
    batch_norm_params = {"is_training": is_training, "decay": 0.9, "scale": True}
    with slim.arg_scope(
        [slim.conv2d, slim.fully_connected],
        activation_fn=tf.nn.relu,
        weights_initializer=tf.contrib.layers.variance_scaling_initializer(),
        weights_regularizer=slim.l2_regularizer(weight_decay),
        normalizer_fn=slim.batch_norm,
        normalizer_params=batch_norm_params,
    ) as scope:
        return scope


def inference(images, is_training=True):
    """Returns the logits of a batch of 32 x 32 colour images."""
    with tf.variable_scope("vgg"), slim.arg_scope(vgg_arg_scope(is_training)):
        net = slim.repeat(images, 2, slim.conv2d, 64, [3, 3], scope="conv1")
        net = slim.max_pool2d(net, [2, 2], scope="pool1")
        net = slim.repeat(net, 2, slim.conv2d, 128, [3, 3], scope="conv2")
        net = slim.max_pool2d(net, [2, 2], scope="pool2")
        net = slim.repeat(net, 3, slim.conv2d, 256, [3, 3], scope="conv3")
        net = slim.max_pool2d(net, [2, 2], scope="pool3")
        net = slim.flatten(net)
        net = slim.fully_connected(net, 512, scope="fc4")
        return slim.fully_connected(net, NUM_CLASSES, activation_fn=None, normalizer_fn=None, scope="logits")


def loss(logits, labels):
    """Returns the cross entropy plus the weight decay."""
    cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    weight_decay = tf.add_n(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES))
    return tf.reduce_mean(cross_entropy) + weight_decay
