"""The check searches for inputs and random draws under which the programs agree. A wrong port must not profit."""

import re

import numpy as np
import ports
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

TEXT = np.random.RandomState(0).randint(7, size=(64, 6))
WORDS, TARGETS = TEXT[:, :-1], TEXT[:, 1:]


def next_word(words, targets):
    vectors = tf.gather(tf.get_variable("embedding", [7, 4]), words)
    return tf.losses.sparse_softmax_cross_entropy(targets, slim.fully_connected(vectors, 7, None, scope="out"))


def suggested_feeds(verdict):
    assert verdict.verdict == "UNDECIDED", verdict
    return tuple(re.search(r"--verify_feed=(\S+)\.", verdict.reasons[0])[1].split(","))


def test_the_order_of_like_shaped_inputs_is_reported_as_unknown(old_runs):
    verdict = ports.small(next_word, arrays=(WORDS, TARGETS)).verify(old_runs / "next_word")
    assert verdict, verdict
    assert "like-shaped inputs words and targets" in str(verdict)


@pytest.mark.parametrize(
    ("loss_of", "arrays"),
    [
        (lambda words, _targets: next_word(words, words), (WORDS, TARGETS)),
        (lambda text: next_word(text[:, :-1], text[:, :-1]), (TEXT,)),
        (next_word, (WORDS, WORDS)),
    ],
    ids=["in the tower", "in a slice", "in the data"],
)
def test_a_port_that_takes_its_inputs_for_its_targets_is_not_the_same(old_runs, loss_of, arrays):
    verdict = ports.small(loss_of, arrays=arrays).verify(old_runs / "next_word")
    assert verdict.verdict == "UNDECIDED", verdict
    assert "takes its inputs for its targets" in verdict.reasons[0]


@pytest.mark.parametrize(("targets", "word"), [("batch[0]", "SAME"), ("batch[1]", "DIFFERENT")])
def test_the_users_word_settles_what_the_targets_were(old_runs, targets, word):
    fed = ("words=batch[0]", f"targets={targets}")
    port = ports.small(lambda words, _targets: next_word(words, words), arrays=(WORDS, TARGETS), verify_feed=fed)
    assert port.verify(old_runs / "next_word").verdict == word


def test_inputs_that_are_swapped_against_their_names_are_not_the_same(old_runs):
    examples = [{"words": words, "targets": targets} for words, targets in zip(WORDS, TARGETS)]
    inputs = lt.example_inputs(examples, batch_size=4)
    port = ports.trainer(lambda _tower, batch: next_word(batch["targets"], batch["words"]), ports.descend(), inputs)
    assert "were swapped" in port.verify(old_runs / "next_word").reasons[0]


def remembering(arrays=(WORDS, TARGETS), order=(0, 1), activation=tf.tanh, **more):
    def tower_loss(tower, batch):
        words, targets = (batch[index] for index in order)
        memories = tower.state("memories", [tf.zeros([6, words.shape[0], 3])] * 3)
        vectors = tf.gather(tf.get_variable("embedding", [7, 3]), words)
        outputs = []
        for memory in memories:
            vectors = activation(vectors + tf.reduce_mean(memory, 0)[:, None])
            outputs.append(tf.concat([memory[-1:], tf.transpose(vectors, [1, 0, 2])], 0))
        tower.set_state("memories", outputs)
        vectors = tf.nn.dropout(tf.boolean_mask(vectors, tf.reduce_any(words >= 0, 1)), keep_prob=0.75)
        return tf.losses.sparse_softmax_cross_entropy(targets, slim.fully_connected(vectors, 7, None, scope="out"))

    inputs = lt.array_inputs(*arrays, batch_size=more.pop("batch_size", 4))
    return ports.trainer(tower_loss, ports.descend(), inputs, **more)


def test_the_batch_size_is_the_iterators_and_not_a_states_first_axis(old_runs):
    verdict = remembering(batch_size=2).verify(old_runs / "remembering")
    assert verdict and "2 towers of 4 examples" in verdict.paired[0], verdict
    assert "the carried state[2]" in str(verdict) and str(verdict).count("passes to `tower.set_state`") == 1


def test_outputs_of_one_iterator_that_are_swapped_need_the_users_word(old_runs):
    old_run = old_runs / "remembering"
    assert "against the order" in remembering(order=(1, 0)).verify(old_run).reasons[0]

    rightly_reversed = {"arrays": (TARGETS, WORDS), "order": (1, 0)}
    fed = suggested_feeds(remembering(**rightly_reversed).verify(old_run))
    assert remembering(**rightly_reversed, verify_feed=(*fed, "tower_0/memory=state[0]")).verify(old_run)


def test_a_mistake_before_dropout_is_not_blamed_on_the_dropout(old_runs):
    verdict = remembering(activation=tf.nn.softsign).verify(old_runs / "remembering")
    assert "the first tensor that departs is tower_0/Tanh," in str(verdict.differences[0]), verdict


def test_a_part_of_the_batch_that_is_left_unused_needs_the_users_word(old_runs):
    def verify(**options):
        arrays = (WORDS, TARGETS, np.arange(64.0))
        port = ports.small(lambda words, targets, _extra: next_word(words, targets), arrays=arrays, **options)
        return port.verify(old_runs / "next_word")

    verdict = verify()
    assert "No old input was given the port's batch[2]" in verdict.reasons[0]
    assert verify(verify_feed=suggested_feeds(verdict))


def test_a_tower_that_reverses_its_input_is_not_the_same(old_runs):
    port = ports.small(lambda words, targets: next_word(words[:, ::-1], targets), arrays=(WORDS, TARGETS))
    assert "words=tower_0/strided_slice" in suggested_feeds(port.verify(old_runs / "next_word"))


def test_ones_in_place_of_the_examples_weights_are_not_the_same(old_runs):
    def loss_of(points, labels, weights=None):
        weights = tf.fill(tf.shape(labels), 1.0) if weights is None else weights
        logits = slim.fully_connected(points, 3, None, scope="out")
        return tf.reduce_mean(weights * tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))

    arrays = (*ports.points(), np.linspace(0, 1, 64, dtype=np.float32))
    assert ports.small(loss_of, arrays=arrays).verify(old_runs / "weighted")
    assert not ports.small(loss_of).verify(old_runs / "weighted")


@pytest.mark.parametrize(("name", "cause"), [("repeating", "towers read the same"), ("python_split", "py_func")])
def test_what_the_old_graph_leaves_unclear_is_named_with_the_flag_that_settles_it(old_runs, name, cause):
    verdict = ports.small().verify(old_runs / name)
    assert cause in verdict.reasons[0]
    fed = suggested_feeds(verdict)
    assert ports.small(verify_feed=fed).verify(old_runs / name)

    wrong = ports.small(lambda *batch: ports.classify(*batch, activation_fn=tf.tanh), verify_feed=fed)
    assert wrong.verify(old_runs / name).verdict == "DIFFERENT"


FRAMES = np.float32(np.random.RandomState(0).randn(64, 6, 2))
LETTERS = np.int32(TEXT[:, :2] % 4)


def as_sparse(letters):
    places = tf.where(tf.not_equal(letters, -1))
    return tf.SparseTensor(places, tf.gather_nd(letters, places), tf.shape(letters, out_type=tf.int64))


def spelling(x, letters, frames=6):
    logits = slim.fully_connected(x, 5, None, scope="out")
    return tf.reduce_mean(tf.nn.ctc_loss(letters, logits, [frames] * 4, time_major=False))


def test_sparse_labels_are_joined_for_an_old_graph_that_splits_them(old_runs):
    def inputs(_share):
        batches = tf.data.Dataset.from_tensor_slices((FRAMES, LETTERS)).repeat().batch(8, drop_remainder=True)
        return batches.map(lambda x, letters: (x, as_sparse(letters)))

    assert ports.trainer(lambda _tower, batch: spelling(*batch), ports.descend(), inputs).verify(old_runs / "spelling")


@pytest.mark.parametrize(("frames", "word"), [(6, "SAME"), (5, "DIFFERENT")])
def test_padded_labels_may_stand_for_sparse_ones(old_runs, frames, word):
    port = ports.small(lambda x, letters: spelling(x, as_sparse(letters), frames), arrays=(FRAMES, LETTERS))
    verdict = port.verify(old_runs / "spelling")
    assert verdict.verdict == word, verdict


def test_sparse_labels_that_the_port_does_not_have_are_named(old_runs):
    def loss_of(x, letters):
        return tf.losses.sparse_softmax_cross_entropy(letters, slim.fully_connected(x, 5, None, scope="out")[:, :2])

    reason = ports.small(loss_of, arrays=(FRAMES, LETTERS)).verify(old_runs / "spelling").reasons[0]
    assert "letters/" in reason and "Bridge(inputs=" in reason


@pytest.mark.parametrize(
    ("seeds", "words"),
    [
        ((3, 3, None), "SAME"),
        ((None, None, None), "old the same, port independent"),
        ((3, 3, 3), "old independent, port the same"),
    ],
    ids=str,
)
def test_random_ops_share_a_seed_on_both_sides_or_on_neither(old_runs, seeds, words):
    def loss_of(x, labels):
        for layer, seed in enumerate(seeds):
            x = tf.nn.dropout(slim.fully_connected(x, 6, tf.tanh, scope=f"layer{layer}"), 0.8, seed=seed)
        return ports.classify(x, labels)

    assert words in str(ports.small(loss_of).verify(old_runs / "masked"))


@pytest.mark.parametrize(("classes", "words"), [(50, "SAME"), (40, "old 50, port 40")])
def test_a_samplers_range_is_compared(old_runs, classes, words):
    def loss_of(points, labels):
        weights, biases = tf.get_variable("weights", [50, 6]), tf.get_variable("biases", [50])
        return tf.reduce_mean(tf.nn.sampled_softmax_loss(weights, biases, labels[:, None], points, 5, classes))

    assert words in str(ports.small(loss_of).verify(old_runs / "sampled"))
