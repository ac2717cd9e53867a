"""Plain random ops draw afresh for each step, tower, loop iteration and example, and a resumed run repeats them."""

import random

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
import toy
from processes import program, run
from pytest import approx
from samples import assert_same_run, metrics, tensors

from legacy_towers import example_inputs

ONES = np.ones(64, "f4")


def bounding_box():
    begin, size, _ = tf.image.sample_distorted_bounding_box([999, 999, 3], [[[0.0, 0.0, 1.0, 1.0]]])
    return tf.concat([begin, size], 0)


DRAWS = {
    "uniform": lambda: tf.random_uniform([8]),
    "integers": lambda: tf.random_uniform([8], 0, 1000, tf.int32),
    "normal": lambda: tf.random_normal([8]),
    "truncated": lambda: tf.truncated_normal([8]),
    "parameterized": lambda: tf.raw_ops.ParameterizedTruncatedNormal(
        shape=[2, 4], means=[0.0, 9.0], stdevs=1.0, minvals=-2.0, maxvals=11.0
    ),
    "multinomial": lambda: tf.multinomial(tf.zeros([1, 99]), 8),
    "shuffle": lambda: tf.random_shuffle(tf.range(32)),
    "gamma": lambda: tf.random_gamma([4], [2.0, 3.0]),
    "poisson": lambda: tf.random_poisson([50.0, 90.0], [8]),
    "box": bounding_box,
    "dropout": lambda: tf.nn.dropout(ONES, 0.5),
    "slim": lambda: slim.dropout(ONES),
    "layers": lambda: tf.layers.dropout(ONES, training=True),
    "image": lambda: tf.image.random_brightness(tf.ones([1, 1, 3]), 0.5),
    "seeded": lambda: tf.random_normal([8], seed=3),
}


def assert_all_differ(draws):
    assert len({np.asarray(draw).tobytes() for draw in draws}) == len(draws)


def test_every_kind_differs_by_step_tower_call_and_seed_and_resumes(capsys):
    def draw(tower, batch):
        return {name: [make() for _ in range(1 if name == "seeded" else 2)] for name, make in DRAWS.items()}

    whole = toy.watch(3, draw, folder="whole")
    other_seed = toy.watch(1, draw, folder="other", seed=1)
    resumed = toy.watch(1, draw) + toy.watch(3, draw)
    np.testing.assert_equal(resumed, whole)
    for name in DRAWS:
        assert_all_differ([value for towers in whole + other_seed for tower in towers for value in tower[name]])
    assert "warning" not in capsys.readouterr().err


def test_the_distributions_are_kept():
    def draw(tower, batch):
        parameters = {"means": [0.0, 9.0], "stdevs": [1.0, 0.1], "minvals": [0.0, 0.0], "maxvals": [9.0, 99.0]}
        return {
            "gamma": tf.random_gamma([4000], [2.0, 5.0]),
            "poisson": tf.random_poisson([3.0, 30.0], [4000]),
            "truncated": tf.raw_ops.ParameterizedTruncatedNormal(shape=[2, 4000], **parameters),
            "integers": tf.random_uniform([4000], 3, 6, tf.int64),
            "shuffled": tf.random_shuffle(tf.range(50)),
        }

    ((found,),) = toy.watch(1, draw, towers=1)
    assert found["gamma"].mean(0) == approx([2, 5], rel=0.05) and found["poisson"].mean(0) == approx([3, 30], rel=0.05)
    assert found["truncated"].mean(1) == approx([(2 / np.pi) ** 0.5, 9], rel=0.05)
    assert set(found["integers"]) == {3, 4, 5} and sorted(found["shuffled"]) == list(range(50))


LOOPS = """
    if sys.argv[1] == "v1":
        tf.disable_v2_behavior()

    def loss(tower, batch):
        w = tf.get_variable("w", [32], initializer=tf.ones_initializer())

        def inner(_):
            plain = tf.cond(tower.step >= 0, lambda: tf.nn.dropout(w, 0.5), lambda: w)
            return tf.stack([plain, tower.dropout(w, 0.5)])

        masks = tf.map_fn(lambda _: tf.map_fn(inner, tf.zeros(2)), tf.zeros(3))
        tower.outputs["masks"] = masks > 0
        return tf.reduce_mean(masks * batch[0][0])

    hook = toy.Outputs()
    for folder, steps in (("whole", 3), ("resumed", 1), ("resumed", 3)):
        toy.train(steps, loss, folder=folder, more={"hooks": [hook]})
    np.save("masks.npy", [[tower["masks"] for tower in towers] for towers in hook.steps])
"""


@pytest.mark.parametrize("control_flow", ["v1", "v2"])
def test_nested_loops_in_two_towers_on_one_device(control_flow):
    assert "warning" not in run(program(LOOPS), control_flow).err
    masks = np.load("masks.npy")
    assert_all_differ(masks[:3].reshape(-1, 32))
    assert (masks[:3] == masks[3:]).all()
    assert_same_run("whole", "resumed")


def test_ops_with_one_seed_draw_alike_as_old_code_expects():
    for towers in toy.watch(2, lambda tower, batch: [tf.random_uniform([4], seed=seed) for seed in (1, 1, 2)]):
        for image, label, other in towers:
            assert (image == label).all() and (image != other).all()


def test_a_graph_seed_does_not_make_branches_draw_alike():
    def draw(tower, batch):
        tf.set_random_seed(1)
        return [tf.cond(tower.step >= 0, lambda: tf.random_normal([4]), lambda: tf.zeros(4)) for _ in range(2)]

    assert_all_differ(np.reshape(toy.watch(2, draw), [-1, 4]))


def test_each_example_has_draws_of_its_own_whatever_the_towers():
    def parse(example, seed):
        return tf.stack([tf.random_uniform([]), tf.random.stateless_uniform([], seed)])

    def watch(steps, towers, folder, **options):
        inputs = example_inputs([0, 1, 2], batch_size=4 // towers, parse=parse)
        seen = toy.watch(steps, lambda tower, batch: batch, inputs=inputs, towers=towers, folder=folder, **options)
        return np.ravel(seen).tolist()

    whole = watch(3, 2, "whole")
    assert_all_differ(whole + watch(1, 2, "other", seed=1))
    assert watch(3, 1, "one") == whole == watch(1, 2, "resumed") + watch(3, 2, "resumed")


def in_a_function(tower, batch):
    return toy.line(tower, (tf.function(lambda x: tf.nn.dropout(x, 0.5))(batch[0]), batch[1]))


def vectorized(tower, batch):
    return toy.line(tower, (tf.vectorized_map(lambda x: x + tf.random_normal([]), batch[0]), batch[1]))


def sampled(tower, batch):
    weights = tf.get_variable("weights", [9, 1])
    return tf.reduce_mean(tf.nn.nce_loss(weights, tf.zeros(9), tf.constant([[0], [1]]), batch[0][:, None], 3, 9))


def pooled(tower, batch):
    images = tf.get_variable("images", [1, 8, 8, 1])
    return tf.reduce_mean(tf.nn.fractional_max_pool(images, [1, 1.4, 1.4, 1])[0])


@pytest.mark.parametrize(
    ("loss", "named"),
    [(in_a_function, "RandomUniform"), (vectorized, "loop_body"), (sampled, "Sampler"), (pooled, "FractionalMaxPool")],
)
def test_an_op_that_cannot_be_made_repeatable_trains_and_is_named_once(loss, named, capsys):
    toy.train(2, loss)
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "cannot be made repeatable" in line]
    assert named in warning and len(metrics("run")) == 2


@pytest.mark.parametrize("plain", [False, True])
def test_a_random_op_in_a_users_own_map_is_named(plain, capsys):
    def dataset(_share=None):
        return tf.data.Dataset.from_tensors((toy.X, toy.Y)).repeat().map(lambda x, y: (x + tf.random_normal([]), y))

    toy.train(1, inputs=dataset() if plain else dataset)
    assert capsys.readouterr().err.count("cannot be made repeatable") == 1


def recurrent(tower, batch):
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicLSTMCell(4), tf.ones([2, 3, 5]), dtype=tf.float32)
    return tf.reduce_sum(tf.layers.dense(outputs, 2))


def from_numpy(tower, batch):
    return tf.reduce_sum(tf.get_variable("w", initializer=np.random.randn(4).astype("f4")))


def from_a_tensor(tower, batch):
    scaled = tf.get_variable("scaled", initializer=tf.random_normal([4]) * 0.1)
    return tf.reduce_sum(scaled + tf.get_variable("raw", initializer=tf.random_uniform([4])))


@pytest.mark.parametrize("loss", [recurrent, from_numpy, from_a_tensor])
def test_one_seed_gives_one_start_and_leaves_the_programs_generators_alone(loss):
    for launch, (folder, seed) in enumerate((("a", 0), ("b", 0), ("c", 1))):
        random.seed(launch)
        np.random.seed(launch)
        toy.train(1, loss, folder=folder, seed=seed)
        assert np.random.rand() == np.random.RandomState(launch).rand()
    assert_same_run("a", "b")
    assert metrics("a")[0]["loss"] != metrics("c")[0]["loss"] and len(tensors("a")) > 2
