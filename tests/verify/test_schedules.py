"""What changes as training goes on: counters, schedules, and the state that a step adjusts."""

import ports
import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def counting(rate_at, *, name="count", start=0.0, pace=1, adds_first=False):
    """A hand-written update, whose rate follows a counter of its own."""

    def update(pairs):
        count = tf.get_variable(name, initializer=start, trainable=False)
        updates = [count.assign_add(pace)] if adds_first else []
        rate = rate_at(count)
        updates += [weight.assign_sub(rate * gradient) for gradient, weight in pairs]
        if pace and not adds_first:
            updates.append(count.assign_add(pace))
        return tf.group(updates)

    return ports.small(optimizer=lambda _step: update)


def drop_after(epochs):
    return lambda count: tf.where(count / 391 < epochs, 0.1, 0.01)


@pytest.mark.parametrize(("epochs", "words"), [(30, "SAME"), (31, "at step 11730")])
def test_a_schedule_that_reads_its_own_counter_is_swept(old_runs, epochs, words):
    verdict = counting(drop_after(epochs)).verify(old_runs / "counted")
    assert words in str(verdict) and bool(verdict) == (epochs == 30), verdict


@pytest.mark.parametrize(("boundary", "word"), [(500_000_000, "SAME"), (501_000_000, "DIFFERENT")])
def test_a_counter_of_tokens_is_swept_as_far_as_its_type_goes(old_runs, boundary, word):
    port = counting(lambda tokens: tf.where(tokens < boundary, 0.1, 0.01), name="tokens", start=0, pace=4000)
    verdict = port.verify(old_runs / "long_haul")
    assert verdict.verdict == word, verdict


@pytest.mark.parametrize(("boundary", "words"), [(10000, "SAME"), (10001, "learning rate at step 10000")])
def test_the_step_may_stand_for_an_old_counter(old_runs, boundary, words):
    port = ports.small(optimizer=lambda step: tf.train.GradientDescentOptimizer(tf.where(step < boundary, 0.1, 0.01)))
    assert words in str(port.verify(old_runs / "scheduled"))


def test_a_counter_that_the_port_never_advances_is_a_difference(old_runs):
    verdict = counting(drop_after(30), pace=0).verify(old_runs / "racing")
    assert "count: old updated, port not updated" in str(verdict.differences[0])


def test_a_counter_that_starts_elsewhere_is_a_difference(old_runs):
    verdict = counting(drop_after(30), start=1.0).verify(old_runs / "racing")
    assert "the start of count: old 0, port 1" in str(verdict.differences[0])


def test_a_race_with_the_counter_is_named(old_runs):
    verdict = counting(drop_after(30), adds_first=True).verify(old_runs / "racing")
    assert verdict.verdict == "UNDECIDED", verdict
    assert "race: it reads its counter count" in verdict.reasons[0]

    verdict = counting(drop_after(30)).verify(old_runs / "racing")
    assert verdict, verdict
    assert "raced with its counter count" in verdict.repaired[0]


@pytest.mark.parametrize(("factor", "word"), [(0.99, "SAME"), (None, "DIFFERENT")])
def test_a_scalar_that_the_loss_reads_must_be_updated(old_runs, factor, word):
    def balance():
        return tf.get_variable("balance", initializer=1.0, trainable=False)

    def loss_of(*batch):
        if factor:
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, balance().assign(balance() * factor))
        return ports.classify(*batch) * balance()

    verdict = ports.small(loss_of).verify(old_runs / "balanced")
    assert verdict.verdict == word, verdict


def test_an_epoch_that_python_set_is_named_with_the_flag_that_settles_it(old_runs):
    def verify(epochs, **options):
        def tower_loss(tower, batch):
            return ports.classify(*batch) * tf.minimum(tf.cast(tower.step // 2 + 1, tf.float32) / epochs, 1)

        inputs = lt.array_inputs(*ports.points(), batch_size=4)
        return ports.trainer(tower_loss, ports.descend(), inputs, **options).verify(old_runs / "annealed")

    assert "epoch=step//N" in verify(20).reasons[0]
    assert verify(20, verify_feed=("epoch=step//2",))
    assert verify(21, verify_feed=("epoch=step//2",)).verdict == "DIFFERENT"


def test_an_epoch_that_both_sides_keep_is_swept_and_its_changes_are_not_seen(old_runs):
    def verify(epochs):
        def loss_of(*batch):
            epoch = tf.get_variable("epoch", dtype=tf.int32, initializer=0, trainable=False)
            return ports.classify(*batch) * tf.minimum(tf.cast(epoch + 1, tf.float32) / 20, epochs / 20)

        return ports.small(loss_of).verify(old_runs / "annealed")

    verdict = verify(20)
    assert verdict and "Whether the port changes epoch" in str(verdict), verdict
    assert verify(21).verdict == "DIFFERENT"


def test_update_ops_that_the_old_script_never_ran_are_named_with_their_flag(old_runs):
    def verify(**options):
        port = ports.small(lambda *batch: ports.classify(*batch, normalizer_fn=slim.batch_norm), **options)
        return port.verify(old_runs / "forgetful")

    assert "--update_ops=none" in str(verify().differences[0])
    assert verify(update_ops="none")
    assert ports.fed(update_ops="none").verify(old_runs / "fed").verdict != "SAME"
