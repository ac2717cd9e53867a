"""TowerTrainer's contract: its arithmetic against values worked by hand, its seeds and its arguments."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from pytest import approx
from samples import assert_same_run, contents, losses, metrics, saved, summaries, tensors
from tensorflow.python.framework import config

from legacy_towers import Failure, Hook, TowerTrainer, array_inputs, average_gradients


def test_two_weights_by_hand():
    toy.train(1)
    # Residuals are -x. The towers' gradients are (-5, -3) and (-25, -7), and their mean (-15, -5).
    (row,) = metrics("run")
    assert (row["tower_losses"], row["loss"], row["learning_rate"]) == ([2.5, 12.5], 7.5, None)
    assert [tensors("run")[name] for name in ("w", "b", "global_step")] == approx([1.15, 0.05, 1])


@pytest.mark.parametrize("towers", [2, 4])
def test_towers_equal_one_tower_on_the_joined_batch(towers):
    data = np.random.RandomState(0).rand(2, 50).astype("f4")
    toy.train(20, folder="one", towers=1, batch=8, data=data, shuffle=True)
    toy.train(20, folder="many", towers=towers, batch=8 // towers, data=data, shuffle=True)
    assert [row["loss"] for row in metrics("many")] == approx([row["loss"] for row in metrics("one")], rel=1e-5)
    assert tensors("many")["w"] == approx(tensors("one")["w"], rel=1e-6)


def test_the_contract_needs_only_three_functions():
    shares = []

    def inputs(share):
        shares.append((share.first_step, share.first_tower, share.local_towers, share.total_towers))
        return tf.data.Dataset.from_tensors({"x": toy.X, "y": toy.Y}).repeat()

    def tower_loss(tower, batch):
        assert tower.scope == f"tower_{tower.index}/"
        return toy.line(tower, (batch["x"], batch["y"]))

    trainer = TowerTrainer(tower_loss, toy.sgd, inputs, num_towers=2, train_dir="run")
    trainer.train(max_steps=2)
    trainer.train(max_steps=3)
    assert shares == [(0, 0, 2, 2), (2, 0, 2, 2)]
    assert [row["step"] for row in metrics("run")] == [0, 1, 2]
    assert tf.executing_eagerly()


def test_sparse_gradients_stay_sparse():
    variable = tf.Variable([0.0, 0.0, 0.0])
    towers = [
        [(tf.IndexedSlices(tf.constant([g]), tf.constant([row]), tf.constant([3])), variable)]
        for g, row in ((2.0, 0), (4.0, 2))
    ]
    ((mean, _),) = average_gradients(towers)
    assert isinstance(mean, tf.IndexedSlices)
    assert tf.convert_to_tensor(mean).numpy().tolist() == [1, 0, 2]


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_dense_sparse_and_missing_gradients(seed):
    random, variable = np.random.RandomState(seed), tf.Variable(np.zeros((4, 2), "f4"))
    towers, expected = [], np.zeros((4, 2))
    for kind in random.choice(["dense", "sparse", "missing"], random.randint(1, 6)):
        rows = np.arange(4) if kind == "dense" else random.randint(4, size=3 * (kind == "sparse"))
        values = tf.constant(random.rand(len(rows), 2), tf.float32)
        np.add.at(expected, rows, values)
        sparse = tf.IndexedSlices(values, tf.constant(rows), tf.constant([4, 2]))
        towers.append([({"dense": values, "sparse": sparse, "missing": None}[kind], variable)])
    ((mean, _),) = average_gradients(towers)
    assert (mean is None) == (not expected.any())
    assert mean is None or tf.convert_to_tensor(mean).numpy() == approx(expected / len(towers))


def test_an_unused_variable_is_named_once_and_left_alone(capsys):
    def loss(tower, batch):
        tf.get_variable("idle", initializer=3.0)
        return toy.line(tower, batch)

    toy.train(3, loss, toy.adam)
    assert capsys.readouterr().err.count("warning: the loss does not depend on idle,") == 1
    assert tensors("run")["idle"] == 3 and tensors("run")["w"] > 1


def test_adam_and_ema_have_one_set_of_slots():
    toy.train(2, toy.line, toy.adam, more={"ema_decay": 0.9})
    slots = {f"{name}{slot}" for name in "wb" for slot in ("", "/Adam", "/Adam_1", "/ExponentialMovingAverage")}
    assert tensors("run").keys() == slots | {"beta1_power", "beta2_power", "global_step", "legacy_towers/step"}


def test_ema_and_decayed_rate_by_hand():
    def rate(step):
        return tf.train.exponential_decay(1.0, step, 2, 0.5, staircase=True)

    more = {"learning_rate": rate, "ema_decay": 0.3}
    loss = lambda tower, batch: tf.get_variable("w", initializer=10.0) * 1  # noqa: E731
    toy.train(4, loss, lambda step: tf.train.GradientDescentOptimizer(rate(step)), more=more, checkpoint_every=1)
    assert [row["learning_rate"] for row in metrics("run")] == [1, 1, 0.5, 0.5]
    # w goes 9, 8, 7.5, 7. The decay goes 2/11, 3/12, and then meets its ceiling of 0.3.
    averages = [tensors(f"run/model.ckpt-{n}")["w/ExponentialMovingAverage"] for n in range(4)]
    assert averages == approx([9.181818, 8.295455, 7.738636, 7.221591])


def test_clipping():
    toy.train(1, clip_norm=1.0)
    assert tensors("run")["w"] == approx(1 + 0.01 * 15 / 250**0.5)


def test_clipping_counts_a_repeated_sparse_row_once():
    loss = lambda tower, batch: 3 * tf.gather(tf.get_variable("table", initializer=[0.0, 0.0]), 0)  # noqa: E731
    toy.train(1, loss, clip_norm=1.0)
    assert tensors("run")["table"] == approx([-0.01, 0])


@pytest.mark.parametrize("make", [lambda name: tf.get_variable(name, []), lambda name: tf.Variable(0.0, name=name)])
def test_a_second_tower_may_not_create_a_variable(make):
    with pytest.raises(Failure, match="tower 1 created .*stray"):
        toy.train(1, lambda tower, batch: toy.line(tower, batch) + (make("stray") if tower.index else 0))


@pytest.mark.parametrize(
    ("poison", "fault"), [(np.nan, "loss is nan"), (np.inf, "loss is inf"), (0, "gradient is NaN")]
)
@pytest.mark.parametrize("tower", [0, 1])
def test_a_step_that_is_not_finite_is_not_applied(poison, fault, tower, monkeypatch):
    def read_then_close(session, close=tf.Session.close):
        if not weights:
            weights.extend(session.run(session.graph.get_collection("trainable_variables")))
        close(session)

    def loss(tower, batch):
        return tf.reduce_mean(tf.sqrt(tf.get_variable("w", initializer=1.0) * batch[0]))

    x, weights = np.ones(12, "f4"), []
    x[9 + 2 * tower] = poison
    monkeypatch.setattr(tf.Session, "close", read_then_close)
    examples = ["8, 9", "10, 11"][tower]
    with pytest.raises(Failure, match=f"step 2, tower {tower}: (the|a) {fault}.*{examples} .*ckpt-1, is good.*--seed"):
        toy.train(5, loss, data=[x], checkpoint_every=1)
    assert saved("run") == [0, 1] and len(metrics("run")) == 2
    assert weights[0] == tensors("run")["w"]


def test_float16_overflow_skips_the_update_and_lowers_the_saved_scale():
    def loss(tower, batch):
        return tf.cast(tf.get_variable("w", [], tower.dtype, tf.ones_initializer()) * 3, tf.float32)

    toy.train(2, loss, precision="float16", checkpoint_every=1)
    first, second = (tensors(f"run/model.ckpt-{n}") for n in range(2))
    assert (first["w"], first["legacy_towers/loss_scale"], first["w"].dtype) == (1, 2**14, np.float32)
    assert (second["w"], second["legacy_towers/loss_scale"]) == (approx(0.97), 2**14)


def test_deterministic_gives_the_same_run_and_is_switched_off_again():
    loss = lambda tower, batch: toy.noisy_line(tower, batch) * tf.get_variable("random", [])  # noqa: E731

    class Watch(Hook):
        def begin(self, run):
            switched_on.append(config.is_op_determinism_enabled())

    switched_on = []
    for folder, steps, deterministic in (("run", 2, True), ("run", 4, True), ("plain", 4, False)):
        toy.train(steps, loss, folder=folder, deterministic=deterministic, more={"hooks": [Watch()]})
    assert switched_on == [True, True, False]
    assert_same_run("run", "plain")


def test_one_seed_gives_one_run_even_when_resumed():
    data = np.random.RandomState(0).rand(2, 30).astype("f4")
    for folder, seed, stops in (("a", 1, [20]), ("b", 1, [20]), ("resumed", 1, [9, 20]), ("other", 2, [20])):
        for steps in stops:
            toy.train(steps, toy.noisy_line, toy.adam, folder=folder, data=data, shuffle=True, seed=seed)
    assert_same_run("a", "b")
    assert_same_run("a", "resumed")
    assert losses("a") != losses("other")


def test_dropout_differs_by_step_tower_and_layer_and_keeps_the_mean():
    class Masks(Hook):
        def build(self, graph):
            self.wanted = [tower.outputs["masks"] for tower in graph.towers]

        def fetches(self, run, number):
            return self.wanted

        def after_step(self, run, step):
            masks.extend(np.concatenate(step.fetched))

    def loss(tower, batch):
        tower.outputs["masks"] = [tower.dropout(tf.ones(4000), 0.25) for _ in range(2)]
        return toy.line(tower, batch)

    masks = []
    toy.train(2, loss, more={"hooks": [Masks()]})
    assert np.unique(masks).tolist() == [0, 4]
    assert np.mean(masks, 1) == approx(np.ones(8), abs=0.1)
    assert abs(np.corrcoef(masks) - np.eye(8)).max() < 0.08


def test_starting_weights_follow_the_seed_alone():
    loss = lambda tower, batch: 0 * tf.reduce_sum(tf.get_variable("w", [5]) + tf.get_variable("v", [5]))  # noqa: E731
    for folder, towers, seed in (("a", 1, 0), ("b", 3, 0), ("c", 1, 1)):
        toy.train(1, loss, folder=folder, towers=towers, seed=seed)
    a, b, c = (tensors(folder) for folder in "abc")
    assert (a["w"] == b["w"]).all() and (a["w"] != c["w"]).all() and (a["w"] != a["v"]).all()


def test_graph_size_ignores_the_amount_of_data():
    class Size(Hook):
        def begin(self, run):
            sizes.append(run.session.graph_def.ByteSize())

    sizes = []
    for count in (100, 10_000):
        toy.train(1, folder=str(count), data=np.ones((2, count), "f4"), more={"hooks": [Size()]})
    assert sizes[1] == approx(sizes[0], abs=100)


def test_summaries_run_file_and_profile(capsys):
    toy.train(7, summary_every=3, profile=True, seed=5, more={"learning_rate": lambda step: 0.25})
    assert [step for step, value in summaries("run") if value.tag == "loss"] == [0, 3, 6]
    assert {value.simple_value for _, value in summaries("run") if value.tag == "learning_rate"} == {0.25}
    described = json.loads(Path("run/run.json").read_text())
    assert (described["format_version"], described["flags"]["seed"], described["data"]["examples"]) == (1, 5, 4)
    assert "Square" in {event["name"] for event in json.loads(Path("run/profile.json").read_text())["traceEvents"]}
    assert "for input" in capsys.readouterr().err


def test_a_plain_dataset_resumes_where_it_was():
    data = np.random.RandomState(0).rand(2, 24).astype("f4")
    plain = lambda: tf.compat.v2.data.Dataset.from_tensor_slices(tuple(data)).shuffle(24, seed=1).batch(4)  # noqa: E731
    for folder, steps in (("whole", 15), ("resumed", 8), ("resumed", 15)):
        toy.train(steps, folder=folder, inputs=plain())
    assert_same_run("whole", "resumed")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (lambda share: tf.data.Dataset.from_tensors((toy.X, toy.Y)).repeat(3), "inputs ended at step 3"),
        (
            lambda share: tf.data.Dataset.from_tensors((toy.X[0], toy.Y[0])).repeat(13).batch(4),
            "step 3.*drop_remainder",
        ),
    ],
)
def test_inputs_that_run_out_cost_no_step(inputs, message):
    with pytest.raises(Failure, match=message):
        toy.train(9, inputs=inputs)
    assert saved("run") == [0, 2]


def test_arguments_that_make_no_sense():
    with pytest.raises(ValueError, match="num_towers"):
        toy.trainer(towers=0)
    with pytest.raises(ValueError, match=r"one length, not \[4, 3\]"):
        array_inputs(toy.X, toy.Y[:3], batch_size=1)
    with pytest.raises(Failure, match="scalar"):
        toy.train(1, lambda tower, batch: batch[0])


def test_float32_means_float32_unless_tensor_float_32_is_asked_for():
    toy.train(1, tensor_float_32=True)
    assert tf.config.experimental.tensor_float_32_execution_enabled()
    toy.train(2)
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_a_whole_float_is_a_step_count_and_text_may_have_accents():
    words = np.array(["é", "日本", "a", ""])
    seen = toy.watch(1e0, lambda tower, batch: batch[0], data=[words])
    assert np.ravel(seen).tolist() == [word.encode() for word in words]


def batches():
    yield toy.X, toy.Y


@pytest.mark.parametrize(
    ("steps", "arguments", "message"),
    [
        (1.5, {}, "max_steps must be a whole number"),
        (None, {}, "max_steps must be a whole number"),
        (1, {"optimizer": [toy.sgd, toy.adam]}, "a list for `optimizer` must hold one or more Update"),
        (1, {"optimizer": tf.train.AdamOptimizer()}, "optimizer must be a function"),
        (1, {"inputs": batches()}, "not a generator.*generator_inputs"),
        (1, {"inputs": lambda share: batches()}, "must return a tf.data.Dataset.*generator_inputs"),
        (1, {"more": {"hooks": [Hook]}}, "an instance of a subclass of Hook"),
        (1, {"more": {"learning_rate": 0.1}}, "learning_rate must be a function"),
        (1, {"init_checkpoint": "s3://bucket/start"}, "--init_checkpoint must be a local .* Mount the bucket"),
        (1, {"folder": "gs://bucket/run"}, "train_dir must be a local .* Mount the bucket"),
        (1, {"folder": Path("gs://bucket/run")}, "train_dir must be a local .* Mount the bucket"),
    ],
)
def test_a_senseless_argument_is_refused_before_anything_is_moved(steps, arguments, message):
    toy.train(1)
    before = contents(".")
    with pytest.raises(Failure, match=message):
        toy.train(steps, restore=False, **arguments)
    assert contents(".") == before
