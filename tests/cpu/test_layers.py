"""Which convolutions may get Winograd's algorithm, and random nets with awkward values against TensorFlow's kernels."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from cpu_kernels import MARKS, is_replaced, with_v1_control_flow

from legacy_towers._tf.rewritten_sessions import RewritingSession
from legacy_towers.cpu import batch_of_one
from legacy_towers.cpu.kernels import faster_kernels, faster_training_step
from legacy_towers.graph.walk import ancestors

pytestmark = [*MARKS, pytest.mark.usefixtures("small_layers_gain")]

CAUSAL = np.float32([[1, 1, 1], [1, 0, 0], [0, 0, 0]])[..., None, None]


def weights(*shape, **options):
    return tf.Variable(np.random.RandomState(sum(shape)).randn(*shape).astype("f") / 4, **options)


def convolved(x, kernel, stride=1):
    return tf.nn.conv2d(x, kernel, stride, "SAME")


def biased(y):
    return tf.nn.bias_add(y, weights(4))


def normalised(y):
    return tf.nn.fused_batch_norm(y, weights(4), weights(4))[0]


def in_either_mode(x, kernel):
    y = convolved(x, kernel)
    return tf.cond(tf.placeholder(tf.bool, []), lambda: normalised_by_constants(y), lambda: normalised_by_constants(y))


def normalised_by_constants(y):
    return tf.nn.fused_batch_norm(y, tf.ones([4]), tf.zeros([4]))[0]


def also_tested_for_zero(x, kernel):
    y = convolved(x, kernel)
    return biased(y) * tf.sign(y)


LAYERS = {
    "bias": lambda x, kernel: biased(convolved(x, kernel)),
    "plus": lambda x, kernel: convolved(x, kernel) + weights(4),
    "batch_norm": lambda x, kernel: normalised(convolved(x, kernel)),
    "batch_norm_in_a_branch": with_v1_control_flow(in_either_mode),
    "pooled_first": lambda x, kernel: biased(tf.nn.max_pool2d(convolved(x, kernel), 2, 2, "SAME")),
    "scaled_kernel": lambda x, kernel: biased(convolved(x, kernel * weights(4))),
    "reference_variable": lambda x, _: biased(convolved(x, weights(3, 3, 4, 4, use_resource=False))),
    "transposed": lambda x, kernel: biased(tf.nn.conv2d_transpose(x, kernel, [2, 12, 12, 4], 2)),
    "one_dimension": lambda x, _: biased(tf.nn.conv1d(x[:, 0], weights(3, 4, 4), 1, "SAME")),
    "atrous": lambda x, kernel: biased(tf.nn.atrous_conv2d(x, kernel, 2, "SAME")),
}
OTHER_USES = {
    "ones": lambda x, _: biased(convolved(x, tf.ones([3, 3, 4, 4]))),
    "frozen": lambda x, _: biased(convolved(x, weights(3, 3, 4, 4, trainable=False))),
    "fed_kernel": lambda x, _: biased(convolved(x, tf.placeholder(tf.float32, [3, 3, 4, 4]))),
    "causal_mask": lambda x, kernel: biased(convolved(x, kernel * CAUSAL)),
    "no_bias": lambda x, kernel: tf.nn.relu(convolved(x, kernel)),
    "shortcut": lambda x, kernel: convolved(x, kernel) + x,
    "epsilon": lambda x, kernel: 1 / (convolved(x, kernel) + 1e-8),
    "also_tested_for_zero": also_tested_for_zero,
    "transposed_with_no_bias": lambda x, kernel: tf.nn.conv2d_transpose(x, kernel, [2, 12, 12, 4], 2),
}


def convolutions_of(graph):
    return [op for op in graph.get_operations() if op.type.startswith("Conv2D")]


@pytest.mark.parametrize("use", LAYERS | OTHER_USES)
def test_only_a_layer_and_its_gradients_get_winograds_algorithm(use, graph):
    x = tf.placeholder(tf.float32, [2, 6, 6, 4])
    tf.gradients((LAYERS | OTHER_USES)[use](x, weights(3, 3, 4, 4)), x)
    assert [is_replaced(op) for op in convolutions_of(graph)] == [use in LAYERS] * 3


def test_a_layer_that_may_double_a_lone_image_is_still_a_layer(graph, monkeypatch):
    monkeypatch.setattr(batch_of_one, "has_avx512", lambda: False)
    x = tf.placeholder(tf.float32, [None, 6, 6, 4])
    with batch_of_one.fast_batch_of_one():
        y = biased(convolved(x, weights(3, 3, 4, 4)))
    needed = ancestors([y, *tf.gradients(y, x)])
    assert [is_replaced(op) for op in convolutions_of(graph) if op in needed] == [True, True]


def test_each_use_of_a_shared_kernel_is_judged_alone(graph):
    x = tf.placeholder(tf.float32, [2, 6, 6, 4])
    kernel = weights(3, 3, 4, 4)
    for y in (biased(convolved(x, kernel)), convolved(x, kernel)):
        tf.gradients(y, x)
    expected = [True, False, *[True] * 2, *[False] * 2]
    assert [is_replaced(op) for op in convolutions_of(graph)] == expected


def random_images(random, count, size):
    """Mostly exact zeros, as in a mask or a sparse depth map, and sometimes one NaN in the first image."""
    images = random.randn(count, *size, 4) * (random.rand(count, *size, 1) < random.choice([0.05, 0.5, 1]))
    if count and random.rand() < 0.4:
        images[0, random.randint(size[0]), random.randint(size[1]), 0] = np.nan
    return images


def random_block(random, x, name):
    """Its output, and whether that must keep TensorFlow's zeros and NaNs."""
    size = random.choice([1, 3, 3, 5])
    stride = int(random.choice([1, 1, 2]))

    def kernel(size=size):
        return weights(size, size, 4, 4, name=f"{name}/weights")

    blocks = {
        "layer": lambda: tf.tanh(biased(convolved(x, kernel(), stride))),
        "pooling": lambda: tf.nn.max_pool2d(tf.nn.relu(biased(x)), 2, 2, "SAME"),
        "mask": lambda: convolved(tf.abs(x), tf.ones([size, size, 4, 4]), stride),
        "causal": lambda: biased(convolved(x, kernel(3) * CAUSAL)),
        "no_bias": lambda: convolved(x, kernel(), stride),
    }
    kind = random.choice(list(blocks), p=[0.4, 0.15, 0.15, 0.15, 0.15])
    return tf.identity(blocks[kind](), name=name), kind != "layer"


def assert_agree(found, expected, *, is_exact):
    """Both are a block's output, and its gradients for the images and then for the weights."""
    if not is_exact and np.isnan(expected[0]).any():
        found, expected = ([result[1:] for result in results[:2]] for results in (found, expected))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(np.nan_to_num(theirs)).max(initial=0))
        assert not is_exact or np.array_equal(ours == 0, theirs == 0)


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs_that_grow_give_tensorflows_results(seed):
    random = np.random.RandomState(seed)
    size = random.randint(5, 13, 2)
    batch = [None, None, 3][seed % 3]
    x = tf.placeholder(tf.float32, [batch, *size, 4])
    # As under `legacy-towers run`, or under the trainer.
    is_trainer = seed % 2 == 1
    rewrite = faster_training_step() if is_trainer else faster_kernels()
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = is_trainer

    with RewritingSession("", config, rewrite) as fast, tf.Session(config=config) as plain:
        for number in range(2):
            earlier = len(tf.global_variables())
            y, is_exact = random_block(random, x, f"block_{number}")
            variables = tf.global_variables()[earlier:]
            fetches = [y, *tf.gradients(y, [x, *variables], y)]
            for session in (fast, plain):
                session.run(tf.variables_initializer(variables))

            images = random_images(random, batch or random.randint(1, 5), size)
            expected = plain.run(fetches, {x: images})
            assert_agree(fast.run(fetches, {x: images}), expected, is_exact=is_exact)

            if batch is None:  # TensorFlow's own kernels cannot be asked about no images, since they abort
                nothing = [*(result[:0] for result in expected[:2]), *map(np.zeros_like, expected[2:])]
                assert_agree(fast.run(fetches, {x: images[:0]}), nothing, is_exact=True)
