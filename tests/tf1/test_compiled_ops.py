"""Estimators and the Cudnn RNNs in a port, where the rest of the process is TensorFlow 2. See also conformance/."""

from pathlib import Path
from textwrap import dedent

import pytest
import tensorflow.compat.v1 as tf
from processes import ROOT, refusal, run

from legacy_towers.checkpoints import matching, read

OLD = """
    import tensorflow as tf

    def recurrent(sequences):
        layer = tf.contrib.cudnn_rnn.CudnnLSTM(2, 3, direction="bidirectional", dropout=0.5, name="lstm2")
        outputs, _ = layer(tf.transpose(sequences, [1, 0, 2]))
        return outputs[-1]

    def fitted_slope():
        def model(features, labels, mode):
            loss = tf.losses.mean_squared_error(labels, features * tf.get_variable("slope", initializer=0.0))
            step = tf.train.GradientDescentOptimizer(0.25).minimize(loss, tf.train.get_global_step())
            return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

        inputs = lambda: tf.data.Dataset.from_tensors(([1.0], [8.0])).repeat()
        estimator = tf.estimator.Estimator(model, "model").train(inputs, steps=2).train(inputs, steps=1)
        return estimator.get_variable_value("slope"), estimator.evaluate(inputs, steps=1)["loss"]
"""
PORT = """
    import sys
    import numpy as np
    import tensorflow.compat.v1 as tf
    import legacy_towers as lt

    sys.path.insert(0, ".")
    with lt.tf1_imports():
        import old
"""


def port(body):
    Path("old.py").write_text(dedent(OLD))
    Path("port.py").write_text(dedent(PORT) + dedent(body))
    run("port.py")


def test_an_estimator_runs_while_eager_execution_is_on():
    port("assert old.fitted_slope() == (7, 1) and tf.executing_eagerly()")


@pytest.mark.slow
def test_a_cudnn_lstm_with_dropout_trains_on_two_towers_and_resumes_exactly():
    port("""
        def train(folder, steps):
            inputs = lt.array_inputs(np.random.RandomState(0).rand(16, 4, 2).astype("f"), batch_size=4)
            loss = lambda tower, batch: tf.reduce_mean((old.recurrent(batch[0]) - 1) ** 2)
            adam = lambda step: tf.train.AdamOptimizer(0.1)
            lt.TowerTrainer(loss, adam, inputs, train_dir=folder, num_towers=2).train(steps)
            return tf.train.load_variable(folder, "lstm2/opaque_kernel")

        halfway = train("resumed", 2)
        resumed = train("resumed", 4)
        assert np.array_equal(resumed, train("whole", 4)) and not np.allclose(resumed, halfway)
    """)


@pytest.mark.parametrize("form", ["gru2/opaque_kernel", "gru2/stack_bidirectional_rnn/", "tanh1/opaque", "tanh1/rnn/"])
def test_a_net_needs_only_one_form_of_an_old_cudnn_layers_weights(form):
    tensors = read.read(ROOT / "tests/conformance/recorded/cudnn/model.ckpt").tensors
    with tf.Graph().as_default():
        variables = {name: tf.Variable(value) for name, value in tensors.items() if name.startswith(form)}

    other_layers = sorted(name for name in tensors if name.split("/")[0] != form.split("/")[0])
    assert matching.mismatch(tensors, variables, variables).unused == other_layers


def test_an_op_that_is_lacking_names_itself_and_the_line_that_called_it():
    Path("old.py").write_text("from tensorflow.contrib import image\nimage.bipartite_match([[1.0]], 1)\n")
    assert "old.py, line 2: the op bipartite_match was C++ code" in refusal("run", "old.py")


def test_old_code_can_do_without_an_op_as_on_a_build_that_lacked_its_library():
    Path("old.py").write_text(
        dedent("""
            import tensorflow as tf
            try:
                peak = tf.contrib.memory_stats.MaxBytesInUse()
            except tf.errors.NotFoundError as error:
                print(error.message)
        """)
    )
    assert "line 4: the op max_bytes_in_use was C++ code" in run("run", "old.py").out
