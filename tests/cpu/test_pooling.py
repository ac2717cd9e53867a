"""Max pooling ahead of the bias and the ReLU, against the layers in their own order."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from cpu_kernels import MARKS, compare, fed, looped, session_with, with_gradients, with_v1_control_flow

from legacy_towers.cpu.kernels import faster_training_step

pytestmark = MARKS


def pooled(activations, size=2, stride=2, padding="SAME"):
    return tf.nn.max_pool2d(activations, size, stride, padding)


def biased(x, bias):
    return tf.nn.relu(tf.nn.bias_add(x, bias))


def with_a_shortcut(x, bias):
    activations = biased(x, bias)
    return pooled(activations) + tf.reduce_mean(activations)


def with_an_earlier_shortcut(x, bias):
    summed = tf.nn.bias_add(x, bias)
    return pooled(tf.nn.relu(summed)) + tf.reduce_mean(summed)


def pooled_twice(x, bias):
    activations = biased(x, bias)
    return pooled(activations) * pooled(activations, size=3)


def pooled_in_a_loop(x, bias):
    return looped(lambda y: tf.tile(pooled(biased(y, bias)), [1, 2, 2, 1]), x)


def pooled_gradient_penalty(x, bias):
    return tf.gradients(tf.sin(pooled(biased(x, bias))), x)[0]


POOLINGS = {
    "usual": (lambda x, bias: pooled(biased(x, bias)), True),
    "no_bias": (lambda x, bias: pooled(tf.nn.relu(x * bias)), True),
    "overlapping": (lambda x, bias: pooled(biased(x, bias), size=3, padding="VALID"), True),
    "ties": (lambda x, bias: pooled(biased(x + tf.stop_gradient(tf.round(4 * x) - x), bias)), True),
    "earlier_shortcut": (with_an_earlier_shortcut, True),
    "v1_loop": (with_v1_control_flow(pooled_in_a_loop), False),
    "gradient_penalty": (pooled_gradient_penalty, False),
    "shortcut": (with_a_shortcut, False),
    "twice": (pooled_twice, False),
    "no_stride": (lambda x, bias: pooled(biased(x, bias), stride=1), False),
}


@pytest.mark.parametrize("use", POOLINGS)
def test_pooling_before_the_bias_and_the_relu(use):
    build, is_replaced = POOLINGS[use]
    feeds = fed([3, 8, 10, 4], [4])
    assert compare(with_gradients(build(*feeds), feeds), feeds, kernels=faster_training_step) == is_replaced


def test_activations_that_the_step_goes_round_can_be_fetched_but_not_fed():
    feeds = fed([3, 8, 10, 4], [4])
    activations = biased(*feeds)
    y = pooled(activations)
    assert compare([*with_gradients(y, feeds), activations], feeds, kernels=faster_training_step)
    with session_with(faster_training_step()) as session, pytest.raises(ValueError, match="may not be fed"):
        session.run(y, feeds | {activations: np.ones([3, 8, 10, 4])})


def test_activations_of_a_net_that_is_not_trained_can_be_fed():
    activations = biased(*fed([3, 8, 10, 4], [4]))
    compare([pooled(activations)], {activations: -np.ones([3, 8, 10, 4])}, kernels=faster_training_step)
