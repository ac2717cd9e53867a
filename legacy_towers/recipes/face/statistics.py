"""Estimating the batch-norm statistics that the legacy script never updated."""

from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from ..._tf import compat, patches
from ..._tf.gpus import gpu_config
from ..._tf.slim import old_layers
from ...checkpoints.read import Checkpoint
from ...console import progress
from ...cpu.batch_of_one import fast_batch_of_one
from ...inputs.examples import Examples, stack
from ..base import Tensors
from . import net
from .settings import SIZE, Settings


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
    with tf.Graph().as_default(), old_layers(), fast_batch_of_one():
        images = tf.placeholder(tf.uint8, [None, SIZE, SIZE, 3])
        # With no decay, an update leaves exactly its batch's statistics.
        net.build(images, replace(settings, batch_norm_decay=0.0), batch_statistics=True)
        updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        variables = {variable.op.name: variable for variable in tf.global_variables()}
        statistics = {name: variable for name, variable in variables.items() if "/moving_" in name}

        # The classifier comes after every batch norm, and a warm start may be replacing it.
        body = {name: variable for name, variable in variables.items() if "/logits/" not in name}
        if not _fits(checkpoint.tensors, body):
            return checkpoint  # whoever loads it reports this
        weights = {variable.initial_value: checkpoint.tensors[name] for name, variable in body.items()}

        seen = []
        with compat.repeatable_kernels(settings.deterministic), _session(settings) as session:
            session.run([variable.initializer for variable in body.values()], weights)
            for batch in progress(batches, "estimating statistics", unit=" batches"):
                usable = [example for _, example in examples.usable(batch.tolist())]
                if usable:
                    session.run(updates, {images: stack(usable)[0]})
                    seen.append(session.run(statistics))
    estimates = {name: np.mean([batch[name] for batch in seen], 0) for name in statistics}
    return replace(checkpoint, tensors=checkpoint.tensors | estimates)


def _fits(tensors: Tensors, variables: dict[str, tf.Variable]) -> bool:
    return all(name in tensors and variable.shape == tensors[name].shape for name, variable in variables.items())


def _session(settings: Settings) -> tf.Session:
    patches.TENSOR_FLOAT_32(settings.tensor_float_32)
    config = gpu_config()
    # Grappler reorders sums, and a warm start must repeat exactly.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.Session(config=config)
