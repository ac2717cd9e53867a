"""Probes that TensorFlow 0.12 and 1.1 both run, each with its own modules."""

import sys

import tensorflow as tf
from probes import RECORDING, given, graph_probe, kept, model_probe, numbers, probe, raised

LENGTHS = [3, 2]


def steps():
    return tf.unstack(given(2, 3, 4), axis=1)


def unrolled(cell, **options):
    return tf.nn.dynamic_rnn(cell, given(2, 3, 4), LENGTHS, dtype=tf.float32, **options)


def saved_net(cells):
    """Every kind of variable that a cell has, in a form that each version builds."""
    stack = cells.MultiRNNCell([cells.BasicLSTMCell(2), cells.GRUCell(2), cells.BasicRNNCell(2)])
    projected = [cells.LSTMCell(3, use_peepholes=True, num_proj=2) for _ in range(2)]
    first, _ = unrolled(cells.OutputProjectionWrapper(stack, 3))
    outputs, _ = tf.nn.bidirectional_dynamic_rnn(projected[0], projected[1], first, LENGTHS, dtype=tf.float32)
    tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_sum(outputs))
    return outputs


def restored(outputs, name):
    session, saver = tf.get_default_session(), tf.train.Saver()
    if RECORDING:
        for variable in tf.global_variables():
            session.run(variable.assign(numbers(variable.op.name, *variable.get_shape().as_list())))
        tf.train.Saver(write_version=1).save(session, kept(name), write_meta_graph=False, write_state=False)
    saver.restore(session, kept(name))
    return session.run(outputs)


def probe_cells(cells, seq2seq, linear, checkpoint):
    graph_probe(lambda: restored(saved_net(cells), checkpoint), "checkpoint")
    model_probe(lambda: saved_net(cells), "every_cell")
    model_probe(lambda: unrolled(cells.BasicLSTMCell(2, 0.5, None, False), scope="own"), "input_size_by_position")
    model_probe(lambda: linear([given(2, 3), given(2, 1)], 2, True, 0.5), "linear")
    model_probe(lambda: unrolled(cells.InputProjectionWrapper(cells.GRUCell(2), 3)), "input_projection")
    model_probe(lambda: unrolled(tf.contrib.rnn.LayerNormBasicLSTMCell(5)), "layer_norm_cell")
    model_probe(lambda: unrolled(tf.contrib.rnn.LSTMBlockCell(2)), "block_cell")
    model_probe(lambda: unrolled(tf.contrib.rnn.CoupledInputForgetGateLSTMCell(2)), "coupled_gates")
    model_probe(lambda: unrolled(tf.contrib.rnn.AttentionCellWrapper(cells.GRUCell(2), 2)), "attention_cell")

    @model_probe
    def flat_state():
        layers = [cells.BasicLSTMCell(size, state_is_tuple=False) for size in (2, 3)]
        return unrolled(cells.MultiRNNCell(layers, state_is_tuple=False))

    @model_probe
    def own_cells():
        class Plain(cells.RNNCell):
            state_size = output_size = 2

            def __init__(self):
                self.name = self.weights = "a name that a layer has"

            def __call__(self, inputs, state, scope=None):
                with tf.variable_scope(self.name[0]):
                    return [tf.tanh(linear([inputs, state], 2, True))] * 2

        class Halved(cells.GRUCell):
            def __call__(self, inputs, state, scope=None):
                return cells.GRUCell.__call__(self, self._activation(inputs) / self._num_units, state)

        layers = [Plain(), cells.DropoutWrapper(Halved(2))]
        assert all(isinstance(layer, cells.RNNCell) for layer in layers)
        return unrolled(cells.MultiRNNCell(layers))

    @model_probe
    def translator():
        words = [tf.constant([1, 2]), tf.constant([3, 0])]
        cell = cells.MultiRNNCell([cells.GRUCell(2), cells.GRUCell(2)])
        logits, _ = seq2seq.embedding_attention_seq2seq(words, words, cell, 4, 4, 2)

        def loss(first, second):
            return tf.reduce_sum(tf.reshape(tf.to_float(first), [2, -1]), 1)

        weights = [tf.ones([2])] * 2
        return [seq2seq.sequence_loss(logits, words, weights, softmax_loss_function=own) for own in (None, loss)]

    @model_probe
    def batch_norm_of_images():
        slim = tf.contrib.slim
        with slim.arg_scope([slim.batch_norm], decay=0.5):
            return slim.conv2d(given(2, 2, 1, 3), 2, 1, normalizer_fn=slim.batch_norm, biases_initializer=None)


def probe_flags():
    flags = tf.app.flags
    flags.DEFINE_boolean("train", True, "")
    flags.DEFINE_bool("use-gpu", "False", "")
    flags.DEFINE_integer("limit", 1e6, "")
    flags.DEFINE_float("rate", 1, "")
    flags.DEFINE_string("log_dir", 7, "")

    def own(settings):
        return {name: value for name, value in settings.items() if name != "unrolled_lstm"}  # a flag of 0.12's contrib

    def parsed(line):
        others = flags.FLAGS._parse_flags(line.split())
        return [others, own(flags.FLAGS.__dict__["__flags"])]

    lines = ["", "--train False", "--train=yes", "--notrain --use-gpu", "--lim 3 --rate -2", "a --log_dir b --c=d"]
    for line in lines:
        probe(lambda line=line: parsed(line), "flags " + line)
    probe(lambda: raised(getattr, flags.FLAGS, "unknown"), "unknown_flag")

    @probe
    def flags_as_an_object():
        flags.FLAGS.added = [1]
        settings = getattr(flags.FLAGS, "__flags")
        return [flags.FLAGS.added, flags.FLAGS.use_gpu, own(settings)]

    @probe
    def main_gets_the_other_words():
        flags.FLAGS.rate = 5.0
        try:
            tf.app.run(lambda words: [words[1:], flags.FLAGS.rate, flags.FLAGS.train], ["x", "--train", "0", "--y"])
        except SystemExit:
            return sys.exc_info()[1].code
