"""Seven convolutions and two bidirectional LSTM layers (Shi, Bai and Yao, 2015)."""

import math
from collections.abc import Sequence

import tensorflow.compat.v1 as tf
import tf_slim as slim

from ...cpu import lstm
from .. import layers
from . import transformer
from .settings import Settings

_EPSILON = 1e-3


def logits(
    images: tf.Tensor,
    settings: Settings,
    *,
    training: bool,
    dtype: tf.DType = tf.float32,
    unrolled: bool = False,
) -> tf.Tensor:
    """From uint8 [batch, 32, width, 1] to [frames, batch, classes]. `unrolled` LSTMs suit CPUs and converters."""
    paper = settings.variant == "paper"

    def block(
        x: tf.Tensor, number: int, channels: int, *, norm: bool = False, pool: tuple[str, int] | None = None
    ) -> tf.Tensor:
        """`pool` is the pooling's padding and its stride across the image."""
        size = 2 if number == 7 else 3
        padding = "VALID" if number == 7 else "SAME"
        shape = [size, size, x.shape[-1], channels]
        kernel, bias = layers.weights_and_biases(f"conv{number}", shape, None, names=("kernel", "bias"))
        if norm and not paper:
            kernel, bias = _with_frozen_norm(kernel, bias, f"bn{number}")
        x = layers.convolve(x, kernel, padding)

        # A maximum commutes with the bias and the ReLU, which then have less to do.
        if pool:
            pool_padding, pool_stride = pool
            x = tf.nn.max_pool2d(x, 2, [2, pool_stride], pool_padding)

        x = layers.add_bias(x, bias)
        if norm and paper:
            x = slim.batch_norm(x, 0.9, scale=True, epsilon=_EPSILON, is_training=training, scope=f"bn{number}")
        return tf.nn.relu(x)

    x = scaled(images)
    if settings.with_spatial_transform:
        x = transformer.transform(x, paper=paper)

    # The convolutions leave one row, of 24 columns for a width of 100.
    x = block(tf.cast(x, dtype), 1, 64, pool=("VALID", 2))
    x = block(x, 2, 128, pool=("VALID", 2))
    x = block(x, 3, 256, norm=True)
    x = block(x, 4, 256, pool=("SAME", 1))
    x = block(x, 5, 512, norm=True)
    x = block(x, 6, 512, pool=("SAME", 1))
    x = block(x, 7, 512, norm=True)

    # Each column is a frame for the LSTMs.
    frames = tf.transpose(tf.cast(x[:, 0], tf.float32), [1, 0, 2])
    hidden = settings.hidden_size
    for layer in range(2):
        shape = [frames.shape[-1] + hidden, 4 * hidden]
        cells = [
            layers.weights_and_biases(f"{layer}/{direction}/basic_lstm_cell", shape, None, names=("kernel", "bias"))
            for direction in ("fw", "bw")
        ]
        frames = lstm.bidirectional(frames, cells, dtype) if unrolled else bidirectional(frames, cells)

    classes = len(settings.alphabet) + 1
    scores = layers.dense(tf.reshape(frames, [-1, 2 * hidden]), classes, "proj")
    if not paper:
        scores = tf.nn.relu(scores)
    return tf.reshape(scores, [settings.frames, -1, classes])


def scaled(images: tf.Tensor) -> tf.Tensor:
    return (tf.cast(images, tf.float32) - 128) / 128


def _with_frozen_norm(kernel: tf.Tensor, bias: tf.Tensor, scope: str) -> tuple[tf.Tensor, tf.Tensor]:
    """Batch norm with mean 0 and variance 1 is a scale and a shift, which fold into the convolution."""
    with tf.variable_scope(scope):
        gamma = tf.get_variable("gamma", bias.shape, initializer=tf.ones_initializer())
        beta = tf.get_variable("beta", bias.shape, initializer=tf.zeros_initializer())
    scale = gamma / math.sqrt(1 + _EPSILON)
    return kernel * scale, bias * scale + beta


def bidirectional(frames: tf.Tensor, cells: Sequence[tuple[tf.Tensor, tf.Tensor]]) -> tf.Tensor:
    forward_cell, backward_cell = cells
    backwards = _lstm(tf.reverse(frames, [0]), *backward_cell)
    backwards = tf.reverse(backwards, [0])
    forwards = _lstm(frames, *forward_cell)
    return tf.concat([forwards, backwards], -1)


def _lstm(frames: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """BasicLSTMCell's arithmetic and tensors, as one op."""
    hidden = bias.shape[0] // 4
    state = tf.zeros([tf.shape(frames)[1], hidden])
    no_peephole = tf.zeros([hidden])
    outputs = tf.raw_ops.BlockLSTM(
        seq_len_max=frames.shape[0],
        x=frames,
        cs_prev=state,
        h_prev=state,
        w=kernel,
        wci=no_peephole,
        wcf=no_peephole,
        wco=no_peephole,
        b=bias,
        forget_bias=1.0,
        cell_clip=-1.0,
    )
    return outputs.h
