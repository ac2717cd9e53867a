"""Losses that are written out by hand."""

import numpy as np
import ports
import tensorflow.compat.v1 as tf

ROWS = np.random.RandomState(0).randn(16, 3).astype(np.float32)
LABELS = np.arange(16) % 2


def margins(rows, labels, absent=0.5):
    scores = tf.sigmoid(rows @ tf.get_variable("w", [3, 2]))
    present = tf.one_hot(labels, 2)
    return tf.reduce_mean(present * tf.square(0.9 - scores) + absent * (1 - present) * tf.square(scores - 0.1))


def save_old_run(loss_of):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        loss = loss_of(tf.placeholder(tf.float32, [4, 3], "rows"), tf.placeholder(tf.int64, [4], "labels"))
        ports.descend()(None).minimize(loss, tf.train.create_global_step())
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "old/model.ckpt", 0)


def verify(loss_of, **options):
    return ports.small(loss_of, arrays=(ROWS, LABELS), towers=1, **options).verify("old")


def test_a_term_that_reads_the_labels_is_put_down_to_the_loss():
    save_old_run(margins)
    assert verify(lambda *batch: margins(*batch, absent=0.4)).differences[0].cause == "loss"


def test_a_term_that_a_later_epoch_switches_on_is_not_overlooked():
    def with_warm_up(*batch):
        epoch = tf.get_variable("current_epoch", initializer=0, trainable=False)
        return margins(*batch) * tf.where(epoch > 3, 2.0, 1.0)

    save_old_run(with_warm_up)
    verdict = verify(margins)
    assert verdict.verdict == "UNDECIDED" and "current_epoch=step//N" in verdict.reasons[0], verdict
    assert verify(margins, verify_feed=("current_epoch=0",))
    assert verify(margins, verify_feed=("current_epoch=step//100",)).verdict == "DIFFERENT"
