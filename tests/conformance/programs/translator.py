"""An old model file: an encoder with a CRF, and an attention decoder with beam search."""

import numpy as np
import tensorflow as tf
from tensorflow.contrib import crf, layers, rnn, seq2seq

WORDS, TAGS, STEPS, UNITS = 6, 3, 4, 4
START, END = 0, 1


def examples():
    random = np.random.RandomState(0)
    source = random.randint(2, WORDS, (12, STEPS)).astype(np.int32)
    lengths = random.randint(2, STEPS + 1, 12).astype(np.int32)
    return source, lengths, source % TAGS, source[:, ::-1].copy()


def encode(source, lengths, training, keep):
    vectors = layers.embed_sequence(source, WORDS, UNITS, regularizer=layers.l2_regularizer(0.01))
    vectors = tf.layers.conv1d(vectors, UNITS, 3, padding="same", use_bias=False, kernel_regularizer=tf.nn.l2_loss)
    vectors = tf.layers.batch_normalization(vectors, momentum=0.5, training=training)
    vectors = tf.layers.dropout(vectors, 1 - keep, training=training)
    cell = rnn.DropoutWrapper(rnn.LSTMCell(UNITS), output_keep_prob=keep)
    return tf.nn.dynamic_rnn(cell, vectors, lengths, dtype=tf.float32)


def decoder_parts(memory, state, lengths):
    attention = seq2seq.BahdanauAttention(UNITS, memory, lengths)
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(UNITS), attention, UNITS)
    start = cell.zero_state(tf.shape(memory)[0], tf.float32).clone(cell_state=state.h)
    return cell, start, tf.layers.Dense(WORDS), tf.get_variable("target_embedding", [WORDS, UNITS])


def loss(source, lengths, tags, target, keep=1.0):
    memory, state = encode(source, lengths, True, keep)
    scores = layers.fully_connected(memory, TAGS, None, weights_regularizer=layers.l2_regularizer(0.1))
    likelihood, _ = crf.crf_log_likelihood(scores, tags, lengths)

    cell, start, output_layer, table = decoder_parts(memory, state, lengths)
    previous = tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=START)
    helper = seq2seq.TrainingHelper(tf.nn.embedding_lookup(table, previous), lengths)
    logits = seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, helper, start, output_layer))[0].rnn_output
    mask = tf.sequence_mask(lengths, dtype=tf.float32)
    translation = seq2seq.sequence_loss(logits, target[:, : tf.shape(logits)[1]], mask)
    return translation - tf.reduce_mean(likelihood) + tf.losses.get_regularization_loss()


def answers(source):
    lengths = tf.fill(tf.shape(source)[:1], STEPS)
    memory, state = encode(source, lengths, False, 1.0)
    scores = layers.fully_connected(memory, TAGS, None)
    tags, _ = crf.crf_decode(scores, tf.get_variable("transitions", [TAGS, TAGS]), lengths)

    cell, start, output_layer, table = decoder_parts(*seq2seq.tile_batch((memory, state, lengths), 2))
    decoder = seq2seq.BeamSearchDecoder(cell, table, tf.fill(tf.shape(lengths), START), END, start, 2, output_layer)
    outputs, final, _ = seq2seq.dynamic_decode(decoder, maximum_iterations=STEPS)
    return {"tags": tags, "words": outputs.predicted_ids, "likelihoods": final.log_probs}
