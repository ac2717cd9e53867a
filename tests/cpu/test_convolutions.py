"""Our CPU kernels for convolutions, against TensorFlow's own."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from cpu_kernels import (
    MARKS,
    compare,
    fed,
    is_replaced,
    looped,
    replacements,
    session_with,
    traced,
    with_gradients,
    with_v1_control_flow,
)

from legacy_towers.cpu import convolutions, kernels, processor, winograd
from legacy_towers.cpu.batch_of_one import convolve_one_image_in_3d
from legacy_towers.cpu.kernels import faster_kernels
from legacy_towers.cpu.rules import Rule
from legacy_towers.cpu.winograd import BlockedWinograd, SlicedWinograd, Winograd
from legacy_towers.graph.walk import walk

pytestmark = MARKS


@pytest.fixture
def in_any_use(monkeypatch):
    """Convolutions are replaced whatever makes their kernel and reads their output."""
    monkeypatch.setattr(kernels, "RULES", [Rule(rule.op_types, rule.build) for rule in kernels.RULES])


@pytest.fixture
def from_two_images(small_layers_gain, in_any_use, monkeypatch):
    monkeypatch.setattr(convolutions, "_cheapest_winograd", Winograd)


@pytest.fixture
def in_blocks(monkeypatch, from_two_images):
    """The blocked kind is chosen wherever it can be, with blocks so small that a few images fill several."""

    def blocked(geometry):
        return (BlockedWinograd if BlockedWinograd.suits(geometry) else Winograd)(geometry)

    monkeypatch.setattr(convolutions, "_cheapest_winograd", blocked)
    monkeypatch.setattr(winograd, "_BLOCK_VALUES", 2000)


def plain(x, kernel):
    return tf.nn.conv2d(x, kernel, 1, "SAME")


@pytest.mark.parametrize("seed", range(40))
def test_random_convolutions(seed, from_two_images):
    random = np.random.RandomState(seed)
    strides = random.choice([1, 1, 2, 3], 2)
    taps = [random.randint(1, 5 * stride + 1) for stride in strides]
    if seed % 8 == 0:
        strides = taps = np.ones(2, int)
    size = [length + random.choice([0, random.randint(14)]) for length in taps]
    padding = ["SAME", "VALID", [[0, 0], *random.randint(3, size=(2, 2)).tolist(), [0, 0]]][random.randint(3)]
    channels, filters = random.randint(1, 7, 2)

    feeds = fed([[2, 5, None][random.randint(3)], *size, channels], [*taps, channels, filters], seed=seed)
    y = tf.nn.conv2d(*feeds, strides.tolist(), padding)
    assert compare(with_gradients(y, feeds), feeds)


@pytest.mark.parametrize("width", [5, 10, 25])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_widths_that_tiles_of_five_fit(width, padding, from_two_images):
    feeds = fed([2, 4, width + 2 * (padding == "VALID"), 256], [3, 3, 256, 8])
    assert compare(with_gradients(tf.nn.conv2d(*feeds, 1, padding), feeds), feeds)


@pytest.mark.parametrize("seed", range(25))
def test_random_convolutions_in_blocks(seed, in_blocks):
    random = np.random.RandomState(seed)
    taps = random.randint([2, 1], 6) if seed % 2 else np.array([3, 3])
    size = taps + random.randint(14, size=2)
    padding = ["SAME", "VALID", [[0, 0], *random.randint(3, size=(2, 2)).tolist(), [0, 0]]][seed % 3]
    channels, filters = random.randint(1, 7, 2)

    feeds = fed([random.randint(2, 8), *size, channels], [*taps, channels, filters], seed=seed)
    assert compare(with_gradients(tf.nn.conv2d(*feeds, 1, padding), feeds), feeds)


@pytest.mark.parametrize(("declared", "images", "stride"), [(11, 11, 1), (3, 3, 2), (None, 11, 2), (None, 2, 1)])
def test_a_large_layer_in_slices(declared, images, stride, from_two_images, monkeypatch):
    monkeypatch.setattr(convolutions, "_cheapest_winograd", SlicedWinograd)
    monkeypatch.setattr(winograd, "_SLICE_VALUES", 1)
    feeds = fed([declared, 24, 22, 3], [3, 3, 3, 2])
    x, kernel = feeds
    feeds[x] = np.random.RandomState(0).randn(images, 24, 22, 3)
    assert compare(with_gradients(tf.nn.conv2d(x, kernel, stride, "SAME"), feeds), feeds)


@pytest.mark.parametrize("batch", [40, None])
def test_a_large_layer_keeps_no_transforms_for_its_backward_pass(batch, in_any_use):
    """Each product that leads to the kernel's gradient must wait for the outputs' gradient."""
    x, gradient = (tf.placeholder(tf.float32, [batch, 64, 64, 128]) for _ in range(2))
    kernel = tf.placeholder(tf.float32, [3, 3, 128, 128])
    (result,) = tf.gradients(plain(x, kernel), kernel, gradient)
    nodes = {node.name: node for group in replacements(x.graph).values() for node in group}

    def sources(name):
        return [source.lstrip("^").partition(":")[0] for source in nodes[name].input] if name in nodes else []

    products = [name for name in walk([result.op.name], sources) if "MatMul" in name]
    waited_for = {result.op.inputs[2].op.name}
    assert products and all(waited_for & set(walk([name], sources)) for name in products)


@pytest.mark.parametrize(("images", "gains"), [(4, True), (3, False), (5, False)])
def test_blocks_are_for_the_declared_batch_alone(images, gains, in_blocks):
    feeds = fed([None, 6, 6, 4], [3, 3, 4, 4])
    x, kernel = feeds
    claimed = tf.identity(x)
    claimed.set_shape([4, 6, 6, 4])
    y = plain(claimed, kernel)
    feeds[x] = np.random.RandomState(0).randn(images, 6, 6, 4)
    assert compare([y, *tf.gradients(y, kernel, y)], feeds) == gains


@pytest.mark.parametrize(("padding", "gains"), [("SAME", True), ("VALID", False)])
def test_a_first_layer_on_grey_images(padding, gains, in_any_use):
    feeds = fed([None, 50, 70, 1], [3, 3, 1, 64])
    assert compare(with_gradients(tf.nn.conv2d(*feeds, 1, padding), feeds), feeds) == gains


def gradient_penalty(x, kernel):
    return tf.gradients(tf.sin(plain(x, kernel)), x)[0]


def by_name(x, kernel):
    loss = tf.sin(tf.nn.conv2d(x, kernel, 1, "SAME", name="layer"))
    return tf.gradients(loss, x.graph.get_tensor_by_name("layer:0"))[0]


def in_a_branch(x, kernel):
    return tf.cond(tf.reduce_max(x) > 0, lambda: plain(x, kernel), lambda: 2 * plain(x, kernel))


def in_a_loop(x, kernel):
    return tf.while_loop(lambda turn, _: turn < 2, lambda turn, y: (turn + 1, plain(y, kernel)), (0, x))[1]


def after_an_inner_loop(x, kernel):
    return looped(lambda y: plain(looped(tf.sin, y), looped(tf.sin, kernel)), x)


def channels_first(x, kernel):
    return tf.nn.conv2d(tf.transpose(x, [0, 3, 1, 2]), kernel, 1, "SAME", data_format="NCHW")


def of_unknown_size(x, kernel):
    return plain(tf.placeholder_with_default(x, [None, None, None, 4]), kernel)


USES = {
    "gradient_penalty": (gradient_penalty, True),
    "by_name": (by_name, True),
    "transposed": (lambda x, kernel: tf.nn.conv2d_transpose(x, kernel, [2, 12, 12, 4], 2), True),
    "one_dimension": (lambda x, kernel: tf.nn.conv1d(x[:, 0], kernel[0], 1, "SAME"), True),
    "atrous": (lambda x, kernel: tf.nn.atrous_conv2d(x, kernel, 2, "SAME"), True),
    "v1_branch": (with_v1_control_flow(in_a_branch), True),
    "around_a_v1_loop": (with_v1_control_flow(lambda x, kernel: plain(in_a_loop(x, kernel), kernel)), True),
    "around_a_loop": (lambda x, kernel: plain(in_a_loop(x, kernel), kernel), True),
    "v1_loop": (with_v1_control_flow(in_a_loop), False),
    "nested_v1_loops": (with_v1_control_flow(after_an_inner_loop), False),
    "branch": (in_a_branch, False),
    "dilated": (lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME", dilations=2), True),
    "grouped": (lambda x, kernel: plain(x, kernel[:, :, :2]), False),
    "channels_first": (channels_first, True),
    "unknown_size": (of_unknown_size, False),
    "float64": (lambda x, kernel: plain(tf.cast(x, tf.float64), tf.cast(kernel, tf.float64)), False),
    "one_image": (lambda x, kernel: plain(x[:1], kernel), False),
}


@pytest.mark.parametrize("use", USES)
def test_what_nets_do_with_convolutions(use, from_two_images):
    build, gains = USES[use]
    feeds = fed([2, 6, 6, 4], [3, 3, 4, 4])
    assert compare(with_gradients(build(*feeds), feeds), feeds) == gains


def test_an_unknown_batch_is_judged_as_it_runs(from_two_images):
    feeds = fed([None, 6, 6, 4], [3, 3, 4, 4])
    x, _ = feeds
    fetches = with_gradients(plain(*feeds), feeds)
    with session_with(convolve_one_image_in_3d) as session:  # what one image gets under --nocpu_kernels
        expected = session.run(fetches[0], feeds | {x: feeds[x][:1]})
    with session_with(faster_kernels()) as session:
        np.testing.assert_array_equal(session.run(fetches[0], feeds | {x: feeds[x][:1]}), expected)
        assert not np.array_equal(session.run(fetches[0], feeds)[:1], expected)
    compare(fetches, feeds | {x: feeds[x][:1]})


@pytest.mark.parametrize(
    ("images", "kernel", "gains"),
    [
        ([16, 8, 8, 256], [3, 3, 256, 256], True),
        ([1, 8, 8, 128], [3, 3, 128, 128], False),
        ([64, 32, 32, 3], [3, 3, 3, 64], False),
        ([64, 32, 32, 16], [3, 3, 16, 16], False),
        ([8, 14, 14, 256], [7, 7, 256, 256], False),
        ([8, 7, 7, 512], [7, 7, 512, 64], True),
    ],
)
def test_only_layers_that_gain_are_replaced(images, kernel, gains, in_any_use):
    y = tf.nn.conv2d(tf.placeholder(tf.float32, images), tf.placeholder(tf.float32, kernel), 1, "VALID")
    assert is_replaced(y.op) == gains


def test_the_graph_stays_as_built_and_may_grow(graph, from_two_images):
    feeds = fed([2, 6, 6, 4], [3, 3, 4, 4])
    y = plain(*feeds)
    counter = tf.Variable(0.0)
    initializer = counter.initializer
    with session_with(faster_kernels()) as session:
        as_built = graph.as_graph_def()
        session.run(initializer)
        value, used = traced(session, y, feeds)
        assert used and graph.as_graph_def() == as_built

        # New ops read old ones, wait for them, and bring functions.
        with tf.control_dependencies([y.op, counter.assign_add(1.0)]):
            later = in_a_loop(plain(y, y.op.inputs[1]), y.op.inputs[1])
        with session_with(None) as other:
            other.run(initializer)
            expected = other.run(later, feeds)
        np.testing.assert_allclose(session.run(later, feeds), expected, atol=1e-4)
        assert session.run(counter) == 1
        np.testing.assert_array_equal(session.make_callable(-y, [y])(value + 1), -(value + 1))


def test_a_replacement_waits_for_its_control_inputs(from_two_images):
    feeds = fed([2, 6, 6, 4], [3, 3, 4, 4])
    with tf.control_dependencies([tf.Assert(tf.reduce_max(next(iter(feeds))) > 100, ["held back"])]):
        y = plain(*feeds)
    with session_with(faster_kernels()) as session, pytest.raises(tf.errors.InvalidArgumentError, match="held back"):
        session.run(y, feeds)


def doubled(kernel):
    return tf.assign_add(kernel, kernel)


def doubled_in_a_loop(kernel):
    def body(turn, other):
        with tf.control_dependencies([doubled(kernel)]):
            return turn + 1, other

    return with_v1_control_flow(lambda *start: tf.while_loop(lambda turn, _: turn < 1, body, start))(0, 0)[1]


def statistics_moved(_kernel):
    return tf.assign_add(tf.Variable(lambda: tf.zeros([32]), use_resource=False), tf.ones([32]))


@pytest.mark.parametrize(
    ("write", "factor", "gains"),
    [(doubled, 2, False), (doubled_in_a_loop, 2, False), (statistics_moved, 1, True)],
)
def test_a_layer_that_runs_after_an_update_sees_the_new_weights(write, factor, gains, from_two_images):
    (x,) = feeds = fed([2, 6, 6, 32])
    kernel = tf.Variable(tf.random_normal([3, 3, 32, 32]), use_resource=False)
    before = plain(x, kernel)
    with tf.control_dependencies([before]):
        written = write(kernel)
    with tf.control_dependencies([written]):
        after = plain(tf.identity(x), kernel)

    with session_with(faster_kernels()) as session:
        session.run(tf.global_variables_initializer())
        old, new = session.run([before, after], feeds)
    np.testing.assert_allclose(new, factor * old, atol=1e-3)
    assert is_replaced(after.op) == gains


@pytest.mark.parametrize("size", [3, 1])
@pytest.mark.parametrize("shape", [[8, 4, 6, 4], [3, 4, 6, 4], [8, 6, 4, 4], [8, 5, 5, 4]])
def test_a_false_static_shape_gives_tensorflows_result(shape, size, from_two_images):
    feeds = fed([None, None, None, 4], [size, size, 4, 4])
    x, kernel = feeds
    claimed = tf.identity(x)
    claimed.set_shape([8, 4, 6, 4])
    y = plain(claimed, kernel)
    feeds[x] = np.random.RandomState(0).randn(*shape)
    assert compare([y, *tf.gradients(y, [claimed, kernel], y)], feeds) == (shape == [8, 4, 6, 4])


def test_static_shapes_that_contradict_each_other(from_two_images):
    feeds = fed([2, None, None, None], [3, 3, 3, 4])
    x, kernel = feeds
    claimed = tf.identity(x)
    y = plain(claimed, kernel)
    claimed.set_shape([2, 3, 3, 7])
    assert not compare([y], feeds)


@pytest.mark.skipif(not processor.has_avx512(), reason="without oneDNN's kernels, TensorFlow adds up in sixteen bits")
@pytest.mark.parametrize(
    ("shape", "kernel_size", "stride", "padding"),
    [
        ((4, 25, 256), 3, 1, "SAME"),
        ((2, 25, 256), 2, 1, "VALID"),
        ((14, 14, 128), 3, 1, "SAME"),
        ((20, 20, 128), 9, 2, "VALID"),
    ],
)
def test_bfloat16_kernels_keep_their_stated_error(shape, kernel_size, stride, padding, from_two_images):
    feeds = fed([2, *shape], [kernel_size, kernel_size, shape[-1], 8])
    exact = tf.nn.conv2d(*feeds, stride, padding)
    rounded = tf.nn.conv2d(*(tf.cast(x, tf.bfloat16) for x in feeds), stride, padding)
    weights = tf.constant(np.random.RandomState(0).randn(*exact.shape), tf.float32)
    with session_with(faster_kernels()) as session:
        outputs = (exact, tf.cast(rounded, tf.float32))
        results = session.run([[y, *tf.gradients(y, list(feeds), weights)] for y in outputs], feeds)
    for expected, found in zip(*results):
        assert np.linalg.norm(found - expected) < 0.015 * np.linalg.norm(expected)
