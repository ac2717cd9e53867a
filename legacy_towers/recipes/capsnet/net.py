"""The capsule network of Sabour, Frosst and Hinton (2017), and the legacy script's variant of it.

Neither form builds the [batch, 1152, 10, 16] predictions. Each round of routing is instead two
matrix products, with the coupling folded into one of the factors.
"""

import tensorflow.compat.v1 as tf

from .. import layers
from .settings import Settings

CAPSULES, CAPSULE_SIZE, CLASSES, CLASS_SIZE = 1152, 8, 10, 16
ROUTING_SCOPE = "DigitCaps_layer/DigitCaps_layer_w"


def class_capsules(
    images: tf.Tensor, settings: Settings, *, dtype: tf.DType = tf.float32, fast: bool = False
) -> tf.Tensor:
    """From uint8 [batch, 28, 28] to [batch, 10, 16]. Routing is always in float32."""
    initializer = tf.truncated_normal_initializer(stddev=0.01)
    x = tf.cast(_scaled(images)[..., None], dtype)
    kernel, biases = layers.weights_and_biases("Conv1_layer", [9, 9, 1, 256], initializer)
    x = tf.nn.relu(layers.add_bias(layers.convolve(x, kernel, "VALID", fast=fast), biases))
    kernel, biases = layers.weights_and_biases("PrimaryCaps_layer", [9, 9, 256, 256], initializer)
    x = layers.add_bias(layers.convolve(x, kernel, "VALID", stride=2, fast=fast), biases)
    primary = tf.reshape(tf.cast(x, tf.float32), [-1, CAPSULES, CAPSULE_SIZE])

    outputs = CLASSES * CLASS_SIZE
    with tf.variable_scope(ROUTING_SCOPE):
        weights = tf.get_variable("weights", [CAPSULES, 1, 1, CAPSULE_SIZE, outputs], initializer=initializer)
        weights = tf.reshape(weights, [CAPSULES, CAPSULE_SIZE, outputs])
        if settings.variant == "paper":
            return route_each_example(_squash(primary), weights, settings.iter_routing)
        biases = tf.get_variable("biases", [CAPSULES, outputs], initializer=tf.zeros_initializer())
        return route_whole_batch(primary, weights, biases, settings.iter_routing)


def route_whole_batch(primary: tf.Tensor, weights: tf.Tensor, biases: tf.Tensor, rounds: int) -> tf.Tensor:
    """The legacy routing: one set of logits for the tower's whole batch."""
    # A capsule's bias is the weight of one more input, which is always 1.
    inputs = layers.flatten(tf.pad(primary, [[0, 0], [0, 0], [0, 1]], constant_values=1.0))
    weights = tf.concat([weights, biases[:, None]], 1)
    logits = tf.zeros([CAPSULES, CLASSES])
    for _ in range(rounds):
        coupling = tf.repeat(tf.nn.softmax(logits), CLASS_SIZE, axis=1)[:, None]
        totals = tf.matmul(inputs, tf.reshape(weights * coupling, [-1, CLASSES * CLASS_SIZE]))
        capsules = _squash(tf.reshape(totals, [-1, CLASSES, CLASS_SIZE]), by_mean=True)
        together = tf.reshape(tf.matmul(inputs, layers.flatten(capsules), transpose_a=True), weights.shape)
        agreement = tf.reshape(tf.reduce_sum(together * weights, 1), [CAPSULES, CLASSES, CLASS_SIZE])
        logits += tf.reduce_sum(agreement, -1)
    return capsules


def route_each_example(primary: tf.Tensor, weights: tf.Tensor, rounds: int) -> tf.Tensor:
    """The paper's routing. The 1152 capsules are the last axis, along which a CPU is fastest."""
    inputs = tf.transpose(primary, [0, 2, 1])[None]
    weights = tf.transpose(tf.reshape(weights, [CAPSULES, CAPSULE_SIZE, CLASSES, CLASS_SIZE]), [2, 1, 0, 3])
    weights = tf.reshape(weights, [CLASSES, -1, CLASS_SIZE])
    flat = CAPSULE_SIZE * CAPSULES
    capsules = _squash(tf.matmul(tf.reshape(inputs, [1, -1, flat]), weights) / CLASSES)
    logits = 0.0
    for _ in range(rounds - 1):
        wanted = tf.reshape(tf.matmul(capsules, weights, transpose_b=True), [CLASSES, -1, CAPSULE_SIZE, CAPSULES])
        logits += tf.reduce_sum(wanted * inputs, 2, keepdims=True)
        coupled = tf.nn.softmax(logits, 0) * inputs
        capsules = _squash(tf.matmul(tf.reshape(coupled, [CLASSES, -1, flat]), weights))
    return tf.transpose(capsules, [1, 0, 2])


def scores(capsules: tf.Tensor) -> tf.Tensor:
    return tf.norm(capsules, axis=-1)


def reconstruct(capsule: tf.Tensor) -> tf.Tensor:
    with tf.variable_scope("DigitCaps_layer/Decoder"):
        x = tf.nn.relu(layers.dense(capsule, 512, "fully_connected"))
        x = tf.nn.relu(layers.dense(x, 1024, "fully_connected_1"))
        return tf.sigmoid(layers.dense(x, 784, "fully_connected_2"))


def loss(capsules: tf.Tensor, images: tf.Tensor, labels: tf.Tensor, settings: Settings) -> tf.Tensor:
    present, score = tf.one_hot(labels, CLASSES), scores(capsules)
    too_short = tf.square(tf.nn.relu(settings.m_plus - score))
    too_long = tf.square(tf.nn.relu(score - settings.m_minus))
    margin = tf.reduce_sum(present * too_short + settings.lambda_val * (1 - present) * too_long, -1)
    drawn = reconstruct(tf.reduce_sum(capsules * present[..., None], 1))
    error = tf.reduce_mean(tf.square(drawn - layers.flatten(_scaled(images))))
    return tf.reduce_mean(margin) + (settings.regularization_scale if settings.variant == "paper" else 0.0005) * error


def _scaled(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(images, tf.float32) / 255


def _squash(vectors: tf.Tensor, *, by_mean: bool = False) -> tf.Tensor:
    size = (tf.reduce_mean if by_mean else tf.reduce_sum)(tf.square(vectors), -1, keepdims=True)
    return vectors * (size / ((1 + size) * tf.sqrt(size + 1e-9)))
