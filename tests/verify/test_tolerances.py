"""Checkpoints whose weights hide a mistake, or magnify rounding."""

import ports
import pytest
import tensorflow.compat.v1 as tf

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


@pytest.mark.parametrize(
    ("decayed", "factor", "words"),
    [(".*weights", 4e-5, "SAME"), (None, 4e-5, "on hidden/biases"), (".*weights", 5e-5, "factor")],
    ids=["right", "on biases too", "another factor"],
)
def test_small_weight_decay_is_compared_even_on_biases_near_zero(old_runs, decayed, factor, words):
    def loss_of(*batch):
        error = ports.classify(*batch)
        return error + factor * tf.add_n([tf.nn.l2_loss(weight) for weight in tf.trainable_variables(decayed)])

    verdict = ports.small(loss_of, ports.descend(1e-3)).verify(old_runs / "decayed")
    assert bool(verdict) == (words == "SAME"), verdict
    assert factor != 4e-5 or words in str(verdict), verdict


def written_out(points, labels):
    return -tf.reduce_mean(tf.reduce_sum(tf.one_hot(labels, 3) * tf.log(tf.nn.softmax(ports.logits_of(points))), 1))


def smoothed(points, labels):
    return tf.losses.softmax_cross_entropy(tf.one_hot(labels, 3), ports.logits_of(points), label_smoothing=1e-4)


def leaky(points, labels):
    return ports.classify(points, labels, activation_fn=lambda x: tf.nn.leaky_relu(x, 0.01))


@pytest.mark.parametrize(("loss_of", "word"), [(written_out, "SAME"), (smoothed, "DIFFERENT"), (leaky, "DIFFERENT")])
def test_a_converged_checkpoint_tells_rounding_from_a_mistake(old_runs, loss_of, word):
    port = ports.small(loss_of, lambda _step: tf.train.AdamOptimizer(0.1), batch_size=32)
    verdict = port.verify(old_runs / "converged")
    assert verdict.verdict == word, verdict
