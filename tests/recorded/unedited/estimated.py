"""An Estimator on tf.data, which does nothing if its run has reached the last step."""

import sys

import numpy as np
import tensorflow as tf


def examples():
    rows = np.random.RandomState(0).randn(32, 4).astype("f")
    features = {"rows": rows, "colour": ["red", "blue"] * 16}
    dataset = tf.data.Dataset.from_tensor_slices((features, (rows[:, 0] > 0).astype("i")))
    return dataset.map(lambda features, label: (dict(features, rows=features["rows"] / 2.0), label)).repeat().batch(8)


colour = tf.feature_column.categorical_column_with_vocabulary_list("colour", ["red", "blue"])
columns = [tf.feature_column.numeric_column("rows", 4), tf.feature_column.embedding_column(colour, 2)]
tf.estimator.DNNClassifier([5], columns, sys.argv[1], dropout=0.25).train(examples, max_steps=3)
