"""A model small enough to work by hand: w * x + b against y, from w = 1 and b = 0."""

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_towers import Options, TowerTrainer, array_inputs

X, Y = np.float32([1, 2, 3, 4]), np.float32([2, 4, 6, 8])


def line(tower, batch):
    x, y = batch
    w, b = tf.get_variable("w", initializer=1.0), tf.get_variable("b", initializer=0.0)
    return tf.reduce_mean(tf.square(w * x + b - y))


def noisy_line(tower, batch):
    return line(tower, (tower.dropout(batch[0], 0.7), batch[1]))


def sgd(_step):
    return tf.train.GradientDescentOptimizer(0.01)


def adam(_step):
    return tf.train.AdamOptimizer(0.01)


def trainer(loss=line, optimizer=sgd, *, folder="run", towers=2, batch=2, data=(X, Y), inputs=None, more=(), **options):
    inputs = array_inputs(*data, batch_size=batch) if inputs is None else inputs
    settings = Options(**{"shuffle": False} | options)
    return TowerTrainer(loss, optimizer, inputs, num_towers=towers, train_dir=folder, options=settings, **dict(more))


def train(steps, *parts, **options):
    trainer(*parts, **options).train(steps)
