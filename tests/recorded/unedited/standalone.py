"""Keras 2.2.4, which lists its optimizer's settings, slots and statistics among the trainable variables."""

import sys

import keras
import numpy as np
import tensorflow as tf

layers = [keras.layers.Dense(5, input_shape=[4]), keras.layers.BatchNormalization(), keras.layers.Dense(1)]
model = keras.Sequential(layers)
model.compile(keras.optimizers.Adam(0.01), "mse")
random = np.random.RandomState(0)
model.fit(random.randn(32, 4), random.randn(32), batch_size=8, verbose=0)
tf.train.Saver(save_relative_paths=True).save(keras.backend.get_session(), sys.argv[1] + "/model.ckpt")
