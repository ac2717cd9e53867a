"""The capsule network of Sabour, Frosst and Hinton (2017), and the legacy script's variant of it.

Neither variant builds the predictions, which for MNIST are [batch, 1152, 10, 16]. Each round of routing is instead two
matrix products, with the coupling folded into one of the factors.
"""

import math

import tensorflow.compat.v1 as tf

from .. import layers
from .settings import Settings

CAPSULE_SIZE = 8
CLASS_SIZE = 16
ROUTING_SCOPE = "DigitCaps_layer/DigitCaps_layer_w"


def class_capsules(images: tf.Tensor, settings: Settings, *, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """From uint8 images to [batch, classes, 16]. Routing is always in float32."""
    initializer = tf.truncated_normal_initializer(stddev=0.01)
    x = tf.cast(with_channels(scaled(images)), dtype)

    kernel, biases = layers.weights_and_biases("Conv1_layer", [9, 9, settings.image_channels, 256], initializer)
    x = layers.convolve(x, kernel, "VALID")
    x = tf.nn.relu(layers.add_bias(x, biases))

    kernel, biases = layers.weights_and_biases("PrimaryCaps_layer", [9, 9, 256, 256], initializer)
    x = layers.convolve(x, kernel, "VALID", stride=2)
    x = layers.add_bias(x, biases)
    capsule_count = x.shape[1:].num_elements() // CAPSULE_SIZE
    primary = tf.reshape(tf.cast(x, tf.float32), [-1, capsule_count, CAPSULE_SIZE])

    outputs = settings.classes * CLASS_SIZE
    with tf.variable_scope(ROUTING_SCOPE):
        weights = tf.get_variable("weights", [capsule_count, 1, 1, CAPSULE_SIZE, outputs], initializer=initializer)
        weights = tf.reshape(weights, [capsule_count, CAPSULE_SIZE, outputs])
        if settings.variant == "paper":
            return route_each_example(_squash(primary), weights, settings.iter_routing)
        biases = tf.get_variable("biases", [capsule_count, outputs], initializer=tf.zeros_initializer())
        return route_whole_batch(primary, weights, biases, settings.iter_routing)


def route_whole_batch(primary: tf.Tensor, weights: tf.Tensor, biases: tf.Tensor, rounds: int) -> tf.Tensor:
    """The legacy routing: one set of logits for the tower's whole batch."""
    capsule_count, classes = _sizes(weights)

    # A capsule's bias is the weight of one more input, which is always 1.
    with_ones = tf.pad(primary, [[0, 0], [0, 0], [0, 1]], constant_values=1.0)
    inputs = layers.flatten(with_ones)
    weights = tf.concat([weights, biases[:, None]], 1)

    logits = tf.zeros([capsule_count, classes])
    for _ in range(rounds):
        # Each class capsule is the sum of its predictions, weighted by the coupling.
        coupling = tf.repeat(tf.nn.softmax(logits), CLASS_SIZE, axis=1)[:, None]
        coupled_weights = tf.reshape(weights * coupling, [-1, classes * CLASS_SIZE])
        totals = tf.matmul(inputs, coupled_weights)
        capsules = _squash(tf.reshape(totals, [-1, classes, CLASS_SIZE]), by_mean=True)

        # The agreement of predictions and capsules, summed over the batch.
        correlation = tf.matmul(inputs, layers.flatten(capsules), transpose_a=True)
        correlation = tf.reshape(correlation, weights.shape)
        agreement = tf.reduce_sum(correlation * weights, 1)
        agreement = tf.reshape(agreement, [capsule_count, classes, CLASS_SIZE])
        logits += tf.reduce_sum(agreement, -1)
    return capsules


def route_each_example(primary: tf.Tensor, weights: tf.Tensor, rounds: int) -> tf.Tensor:
    """The paper's routing. The primary capsules are the last axis, along which a CPU is fastest."""
    capsule_count, classes = _sizes(weights)
    input_size = CAPSULE_SIZE * capsule_count
    inputs = tf.transpose(primary, [0, 2, 1])[None]
    weights = tf.reshape(weights, [capsule_count, CAPSULE_SIZE, classes, CLASS_SIZE])
    weights = tf.transpose(weights, [2, 1, 0, 3])
    weights = tf.reshape(weights, [classes, -1, CLASS_SIZE])

    # In the first round, the coupling is uniform.
    totals = tf.matmul(tf.reshape(inputs, [1, -1, input_size]), weights)
    capsules = _squash(totals / classes)

    logits = 0.0
    for _ in range(rounds - 1):
        # Agreement is measured on the inputs' side, by projecting the class capsules back.
        projected = tf.matmul(capsules, weights, transpose_b=True)
        projected = tf.reshape(projected, [classes, -1, CAPSULE_SIZE, capsule_count])
        logits += tf.reduce_sum(projected * inputs, 2, keepdims=True)

        coupled_inputs = tf.nn.softmax(logits, 0) * inputs
        totals = tf.matmul(tf.reshape(coupled_inputs, [classes, -1, input_size]), weights)
        capsules = _squash(totals)
    return tf.transpose(capsules, [1, 0, 2])


def scores(capsules: tf.Tensor) -> tf.Tensor:
    return tf.norm(capsules, axis=-1)


def reconstruct(capsule: tf.Tensor, settings: Settings) -> tf.Tensor:
    with tf.variable_scope("DigitCaps_layer/Decoder"):
        x = tf.nn.relu(layers.dense(capsule, 512, "fully_connected"))
        x = tf.nn.relu(layers.dense(x, 1024, "fully_connected_1"))
        return tf.sigmoid(layers.dense(x, math.prod(settings.image_shape), "fully_connected_2"))


def loss(capsules: tf.Tensor, images: tf.Tensor, labels: tf.Tensor, settings: Settings) -> tf.Tensor:
    present = tf.one_hot(labels, settings.classes)

    margin = margin_losses(scores(capsules), present, settings)

    # The reconstruction loss, from the true class's capsule alone.
    true_capsule = tf.reduce_sum(capsules * present[..., None], 1)
    difference = reconstruct(true_capsule, settings) - layers.flatten(scaled(images))
    reconstruction_error = tf.reduce_mean(tf.square(difference))

    scale = settings.regularization_scale if settings.variant == "paper" else 0.0005
    return tf.reduce_mean(margin) + scale * reconstruction_error


def margin_losses(lengths: tf.Tensor, present: tf.Tensor, settings: Settings) -> tf.Tensor:
    """For each example: the true class's capsule should be long, and the others short."""
    too_short = tf.square(tf.nn.relu(settings.m_plus - lengths))
    too_long = tf.square(tf.nn.relu(lengths - settings.m_minus))
    return tf.reduce_sum(present * too_short + settings.lambda_val * (1 - present) * too_long, -1)


def scaled(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(images, tf.float32) / 255


def with_channels(images: tf.Tensor) -> tf.Tensor:
    return images[..., None] if images.shape.rank == 3 else images


def _sizes(weights: tf.Tensor) -> tuple[int, int]:
    """How many primary capsules and classes the routing's weights join."""
    capsule_count, _, outputs = map(int, weights.shape)
    return capsule_count, outputs // CLASS_SIZE


def _squash(vectors: tf.Tensor, *, by_mean: bool = False) -> tf.Tensor:
    """With `by_mean`, the legacy script's: the mean of the squares stands for the squared length."""
    reduce = tf.reduce_mean if by_mean else tf.reduce_sum
    squared_length = reduce(tf.square(vectors), -1, keepdims=True)
    scale = squared_length / ((1 + squared_length) * tf.sqrt(squared_length + 1e-9))
    return vectors * scale
