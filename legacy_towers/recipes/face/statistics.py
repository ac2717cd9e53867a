"""Estimating the batch-norm statistics that the legacy script never updated."""

from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints import matching
from ...checkpoints.read import Checkpoint, Tensors
from ...console import progress
from ...inputs.examples import Examples, stack
from ...tf1 import compat
from ...towers.placement import session_config
from ...towers.variables import by_name, shared_variables
from . import net
from .settings import Settings


def are_untrained(tensors: Tensors) -> bool:
    means = [value for name, value in tensors.items() if name.endswith("/moving_mean")]
    variances = [value for name, value in tensors.items() if name.endswith("/moving_variance")]
    means_are_zero = not any(mean.any() for mean in means)
    variances_are_one = all((variance == 1).all() for variance in variances)
    return bool(means) and means_are_zero and variances_are_one


def estimate(checkpoint: Checkpoint, examples: Examples, settings: Settings) -> Checkpoint:
    """Averages the statistics of batches drawn, by the seed, from all over the examples."""
    chosen = np.random.RandomState(settings.seed).permutation(len(examples))[: settings.statistics_examples]
    batches = np.array_split(chosen, max(len(chosen) // settings.batch_size, 1))
    with tf.Graph().as_default(), shared_variables():
        images = tf.placeholder(tf.uint8, [None, net.SIZE, net.SIZE, 3])
        # With no decay, an update leaves exactly its batch's statistics.
        net.build(images, replace(settings, batch_norm_decay=0.0), batch_statistics=True)
        updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        variables = by_name(tf.global_variables())
        statistics = {name: v for name, v in variables.items() if "/moving_" in name}

        # The classifier comes after every batch norm, and a warm start may be replacing it.
        body = {name: v for name, v in variables.items() if "/logits/" not in name}
        mismatch = matching.mismatch(checkpoint.tensors, body, body)
        if mismatch.missing or mismatch.reshaped:
            return checkpoint  # whoever loads it reports this

        seen = []
        with compat.repeatable_kernels(settings.deterministic), tf.Session(config=session_config(settings)) as session:
            matching.initialize(session, body, checkpoint.tensors)
            for batch in progress(batches, "estimating statistics", unit=" batches"):
                if usable := [example for _, example in examples.usable(batch.tolist())]:
                    session.run(updates, {images: stack(usable)[0]})
                    seen.append(session.run(statistics))
    estimates = {name: np.mean([batch[name] for batch in seen], 0) for name in statistics}
    return replace(checkpoint, tensors=checkpoint.tensors | estimates)
