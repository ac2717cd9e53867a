"""A Keras model, whose Session a Saver keeps."""

import sys

import numpy as np
import tensorflow as tf
from tensorflow import keras

layers = [keras.layers.Dense(6, "tanh", input_shape=[4]), keras.layers.BatchNormalization(), keras.layers.Dropout(0.25)]
model = keras.Sequential(layers + [keras.layers.Dense(3, "softmax")])
model.compile(keras.optimizers.Adam(0.01, decay=1e-4), "sparse_categorical_crossentropy", ["accuracy"])
random = np.random.RandomState(0)
model.fit(random.randn(32, 4), random.randint(3, size=32), batch_size=8, verbose=0)
tf.train.Saver(save_relative_paths=True).save(keras.backend.get_session(), sys.argv[1] + "/model.ckpt")
