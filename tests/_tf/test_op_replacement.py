"""These fail if TensorFlow's private op callbacks stop working as the replacement of ops needs them to."""

import pytest
import tensorflow.compat.v1 as tf

from legacy_towers._tf.op_replacement import replacing_ops


def negative_for_square(op):
    return tf.negative(op.inputs[0]) if op.type == "Square" else None


def hundred_for_negative(op):
    return tf.constant(100.0) if op.type == "Neg" else None


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def test_an_op_is_replaced_only_inside_the_block(session):
    with replacing_ops(negative_for_square):
        inside = tf.square(3.0)
    assert session.run([inside, tf.square(3.0)]) == [-3, 9]


def test_an_op_in_a_branch_is_replaced(session):
    with replacing_ops(negative_for_square):
        chosen = tf.cond(tf.placeholder_with_default(True, []), lambda: tf.square(3.0), lambda: 0.0)
    assert session.run(chosen) == -3


def test_what_one_rule_builds_is_offered_to_the_others(session):
    with replacing_ops(hundred_for_negative), replacing_ops(negative_for_square):
        replaced_twice = tf.square(3.0)
    assert session.run(replaced_twice) == 100
