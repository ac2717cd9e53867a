"""A model small enough to work by hand: w * x + b against y, from w = 1 and b = 0."""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_towers import Hook, Options, TowerTrainer, array_inputs
from legacy_towers.checkpoints.write import write_bundle

X = np.float32([1, 2, 3, 4])
Y = np.float32([2, 4, 6, 8])


def line(tower, batch):
    x, y = batch
    w = tf.get_variable("w", initializer=1.0)
    b = tf.get_variable("b", initializer=0.0)
    return tf.reduce_mean(tf.square(w * x + b - y))


def noisy_line(tower, batch):
    return line(tower, (tower.dropout(batch[0], 0.7), batch[1]))


def slope(tower, batch):
    """A loss whose gradient is 1, whatever the batch."""
    return tf.get_variable("w", initializer=0.0) * 1


def sgd(_step):
    return tf.train.GradientDescentOptimizer(0.01)


def unit_sgd(_step):
    return tf.train.GradientDescentOptimizer(1.0)


def adam(_step):
    return tf.train.AdamOptimizer(0.01)


def trainer(loss=line, optimizer=sgd, *, folder="run", towers=2, batch=2, data=(X, Y), inputs=None, more=(), **options):
    inputs = array_inputs(*data, batch_size=batch) if inputs is None else inputs
    settings = Options(**{"shuffle": False} | options)
    return TowerTrainer(loss, optimizer, inputs, num_towers=towers, train_dir=folder, options=settings, **dict(more))


def train(steps, *parts, **options):
    trainer(*parts, **options).train(steps)


class Outputs(Hook):
    """Keeps every tower's `outputs` at every step."""

    def __init__(self):
        self.steps = []

    def build(self, graph):
        self._outputs = [tower.outputs for tower in graph.towers]

    def fetches(self, run, number):
        return self._outputs

    def after_step(self, run, step):
        self.steps.append(step.fetched)


def watch(steps, compute, **options):
    """What `compute(tower, batch)` gives, by step and tower."""

    def loss(tower, batch):
        tower.outputs["value"] = compute(tower, batch)
        return slope(tower, batch)

    hook = Outputs()
    train(steps, loss, more={"hooks": [hook]}, **options)
    return [[outputs["value"] for outputs in towers] for towers in hook.steps]


def legacy_checkpoint(path, **more):
    write_bundle(Path(path), {"w": np.float32(1.5), "b": np.float32(0.5)} | more)
