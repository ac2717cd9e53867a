"""Fixtures for the tests of our CPU kernels."""

import pytest
import tensorflow.compat.v1 as tf

from legacy_towers.cpu import convolutions


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.fixture
def small_layers_gain(monkeypatch):
    """Winograd's algorithm is chosen from two images on for layers of any size, so that small ones can test it."""
    monkeypatch.setattr(convolutions, "smallest_batch_that_pays", lambda _ours, _theirs: 2)
