"""What ours is timed beside, besides PyTorch. Each trains on one batch in memory until it is killed."""

import timeit
from functools import partial
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from legacy_towers import TowerTrainer
from legacy_towers.training.loop import Loop

from .own_loop import with_own_loop
from .timing import record
from .workloads import ENDLESS, Workload

_SIDE = 2048


def keras_mirrored(workload: Workload) -> None:
    import keras

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * workload.towers)
    images, labels = np.load("batch.npz").values()
    with tf.distribute.MirroredStrategy([f"CPU:{n}" for n in range(workload.towers)]).scope():
        layers = [keras.Input((48, 128, 1))]
        for _ in range(4):
            layers += [keras.layers.Conv2D(64, 3, padding="same"), keras.layers.MaxPool2D(), keras.layers.ReLU()]
        layers += [keras.layers.Flatten(), keras.layers.Dense(1024, "relu"), keras.layers.Dense(5 * 59)]
        model = keras.Sequential([*layers, keras.layers.Reshape((5, 59))])
        model.set_weights(list(np.load("weights.npz").values()))
        model.compile(keras.optimizers.Adam(1e-4), keras.losses.CategoricalCrossentropy(from_logits=True))

    pixels = np.float32(images[..., None] / 255 - 0.5)
    batches = tf.data.Dataset.from_tensors((pixels, np.float32(labels))).repeat()
    report = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: record("keras_mirrored", logs["loss"]))
    model.fit(batches, steps_per_epoch=ENDLESS, callbacks=[report], verbose=0)


def bare_loop(workload: Workload) -> None:
    """Our own graph, with no reading, hooks, summaries or saves."""
    in_memory = tf.data.Dataset.from_tensors(tuple(np.load("batch.npz").values())).repeat()
    construct = TowerTrainer.__init__

    def construct_in_memory(trainer: TowerTrainer, tower_loss: Any, optimizer: Any, _inputs: Any, **more: Any) -> None:
        construct(trainer, tower_loss, optimizer, in_memory, **more)

    def run_bare(loop: Loop) -> None:
        while True:
            record("bare_loop", loop.session.run_untracked(loop.step.fetches)["losses"]["loss"].mean())

    with mock.patch.object(TowerTrainer, "__init__", construct_in_memory):
        with_own_loop(workload, run_bare)


def matrix_product_rate(precision: str) -> float:
    """The GFLOP/s of a large product, which is the machine's ceiling."""
    matrix = tf.cast(tf.random.normal([_SIDE, _SIDE]), precision)
    seconds = timeit.repeat(partial(tf.matmul, matrix, matrix), number=1, repeat=15)
    return 2 * _SIDE**3 / median(seconds) / 1e9
