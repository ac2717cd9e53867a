"""Fixtures for the tests of our CPU kernels."""

import pytest
import tensorflow.compat.v1 as tf


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph
