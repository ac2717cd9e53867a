"""The RNN cells of `tf.contrib.rnn` that tf-keras lacks. A class's name gives its variables their scope."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim as slim

from ..views import fetch

__all__ = [
    *("ConvLSTMCell", "Conv1DLSTMCell", "Conv2DLSTMCell", "Conv3DLSTMCell", "EmbeddingWrapper", "GRUBlockCellV2"),
    *("InputProjectionWrapper", "LayerNormBasicLSTMCell", "OutputProjectionWrapper"),
]

_cells: Any = fetch("tf_keras.src.layers.rnn.legacy_cells")


def linear(
    args: Any, output_size: int, bias: bool, bias_initializer: Any = None, kernel_initializer: Any = None
) -> Any:
    """A dense layer on one tensor or several side by side, with its variables in the current scope."""
    inputs = tf.concat(tf.nest.flatten(args), axis=1)
    shape = [int(inputs.shape[1]), output_size]
    outputs = tf.matmul(inputs, tf.get_variable("kernel", shape, inputs.dtype, kernel_initializer))
    if not bias:
        return outputs

    initializer = bias_initializer or tf.zeros_initializer()
    return tf.nn.bias_add(outputs, tf.get_variable("bias", [output_size], inputs.dtype, initializer))


class GRUBlockCellV2(_cells.GRUCell):
    def __init__(self, num_units: Any = None, cell_size: Any = None, reuse: Any = None, name: str = "gru_cell") -> None:
        super().__init__(num_units or cell_size, reuse=reuse, name=name)


class LayerNormBasicLSTMCell(_cells.RNNCell):
    """An LSTM with layer normalisation on each gate and on the cell state, and dropout on the candidate values."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._activation = activation
        self._layer_norm = layer_norm
        self._norm_gain = norm_gain
        self._norm_shift = norm_shift
        self._keep_prob = dropout_keep_prob
        self._seed = dropout_prob_seed

    @property
    def state_size(self) -> Any:
        return _cells.LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> int:
        return self._num_units

    def call(self, inputs: Any, state: Any) -> Any:
        memory, hidden = state
        width = 4 * self._num_units
        gates = linear([inputs, hidden], width, bias=False)
        if not self._layer_norm:
            gates += tf.get_variable("bias", [width], gates.dtype)

        scopes = ("input", "transform", "forget", "output")
        input_gate, candidate, forget_gate, output_gate = map(self._normalize, tf.split(gates, 4, axis=1), scopes)

        candidate = self._activation(candidate)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            candidate = tf.nn.dropout(candidate, keep_prob=self._keep_prob, seed=self._seed)

        memory = memory * tf.sigmoid(forget_gate + self._forget_bias) + tf.sigmoid(input_gate) * candidate
        memory = self._normalize(memory, "state")
        hidden = self._activation(memory) * tf.sigmoid(output_gate)
        return hidden, _cells.LSTMStateTuple(memory, hidden)

    def _normalize(self, values: Any, scope: str) -> Any:
        if not self._layer_norm:
            return values

        # Made here so that they start from this cell's gain and shift.
        with tf.variable_scope(scope):
            for name, start in (("gamma", self._norm_gain), ("beta", self._norm_shift)):
                tf.get_variable(name, [self._num_units], values.dtype, tf.constant_initializer(start))
        return slim.layer_norm(values, reuse=True, scope=scope)


class ConvLSTMCell(_cells.RNNCell):
    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        super().__init__(name=name)
        if len(input_shape) != conv_ndims + 1:
            raise ValueError(f"input_shape {input_shape} does not suit a convolution in {conv_ndims} dimensions.")
        self._image_shape = tf.TensorShape(input_shape[:-1])
        self._input_channels = input_shape[-1]
        self._channels = output_channels
        self._kernel_shape = tf.TensorShape(kernel_shape)
        self._use_bias = use_bias
        self._skip_connection = skip_connection
        self._forget_bias = forget_bias

    @property
    def state_size(self) -> Any:
        shape = self._image_shape.concatenate(self._channels)
        return _cells.LSTMStateTuple(shape, shape)

    @property
    def output_size(self) -> Any:
        skipped = self._input_channels if self._skip_connection else 0
        return self._image_shape.concatenate(self._channels + skipped)

    def call(self, inputs: Any, state: Any) -> Any:
        memory, hidden = state
        joined = tf.concat([inputs, hidden], axis=-1)
        shape = self._kernel_shape.concatenate([int(joined.shape[-1]), 4 * self._channels])
        gates = tf.nn.convolution(joined, tf.get_variable("kernel", shape, joined.dtype), padding="SAME")
        if self._use_bias:
            gates += tf.get_variable("biases", [4 * self._channels], joined.dtype, tf.zeros_initializer())

        input_gate, candidate, forget_gate, output_gate = tf.split(gates, 4, axis=-1)
        memory = memory * tf.sigmoid(forget_gate + self._forget_bias) + tf.sigmoid(input_gate) * tf.tanh(candidate)
        hidden = tf.tanh(memory) * tf.sigmoid(output_gate)
        if self._skip_connection:
            hidden = tf.concat([hidden, inputs], axis=-1)
        return hidden, _cells.LSTMStateTuple(memory, hidden)


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_1d_lstm_cell", **options: Any) -> None:
        super().__init__(1, name=name, **options)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_2d_lstm_cell", **options: Any) -> None:
        super().__init__(2, name=name, **options)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_3d_lstm_cell", **options: Any) -> None:
        super().__init__(3, name=name, **options)


class _Wrapper(_cells.RNNCell):
    def __init__(self, cell: Any, reuse: Any) -> None:
        super().__init__(_reuse=reuse)
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class OutputProjectionWrapper(_Wrapper):
    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(cell, reuse)
        self._size = output_size
        self._activation = activation or tf.identity

    @property
    def output_size(self) -> int:
        return self._size

    def call(self, inputs: Any, state: Any) -> Any:
        outputs, state = self._cell(inputs, state)
        return self._activation(linear(outputs, self._size, bias=True)), state


class InputProjectionWrapper(_Wrapper):
    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        self._size = num_proj
        self._activation = activation or tf.identity

    def call(self, inputs: Any, state: Any) -> Any:
        return self._cell(self._activation(linear(inputs, self._size, bias=True)), state)


class EmbeddingWrapper(_Wrapper):
    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        self._classes = embedding_classes
        self._size = embedding_size
        self._initializer = initializer

    def call(self, inputs: Any, state: Any) -> Any:
        unit_variance = tf.random_uniform_initializer(-(3**0.5), 3**0.5)
        initializer = self._initializer or tf.get_variable_scope().initializer or unit_variance
        dtype = tf.nest.flatten(state)[0].dtype
        with tf.device("/cpu:0"):
            table = tf.get_variable("embedding", [self._classes, self._size], dtype, initializer)
            embedded = tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1]))
        return self._cell(embedded, state)
