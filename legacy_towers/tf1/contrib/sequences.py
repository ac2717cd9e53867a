"""The parts of `tf.contrib.rnn` that work on whole sequences: block LSTMs and stacks of bidirectional layers."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from ..views import fetch

__all__ = [
    *("FusedRNNCellAdaptor", "LSTMBlockCell", "LSTMBlockFusedCell", "TimeReversedFusedRNN"),
    *("stack_bidirectional_dynamic_rnn", "stack_bidirectional_rnn"),
]

_cells: Any = fetch("tf_keras.src.layers.rnn.legacy_cells")
_layers: Any = fetch("tf_keras.src.legacy_tf_layers.base")


class _BlockLSTM:
    """The variables and the op that both block cells use."""

    add_weight: Any

    def _configure(self, num_units: int, forget_bias: float, cell_clip: float | None, use_peephole: bool) -> None:
        self._num_units = num_units
        self._forget_bias = forget_bias
        self._cell_clip = -1 if cell_clip is None else cell_clip
        self._use_peephole = use_peephole

    @property
    def num_units(self) -> int:
        return self._num_units

    def build(self, input_shape: Any) -> None:
        units = self._num_units
        self._kernel = self.add_weight("kernel", [int(input_shape[-1]) + units, 4 * units])
        self._bias = self.add_weight("bias", [4 * units], initializer=tf.zeros_initializer())
        if self._use_peephole:
            self._peepholes = [self.add_weight(f"w_{gate}_diag", [units]) for gate in "ifo"]
        self.built = True

    def _unroll(self, inputs: Any, memory: Any, hidden: Any, steps: Any) -> tuple[Any, Any]:
        """The cell state and the output after each step."""
        zeros = tf.zeros([self._num_units], inputs.dtype)
        input_peephole, forget_peephole, output_peephole = self._peepholes if self._use_peephole else [zeros] * 3
        result = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.cast(steps, tf.int64),
            x=inputs,
            cs_prev=memory,
            h_prev=hidden,
            w=self._kernel,
            wci=input_peephole,
            wcf=forget_peephole,
            wco=output_peephole,
            b=self._bias,
            forget_bias=self._forget_bias,
            cell_clip=self._cell_clip,
            use_peephole=self._use_peephole,
        )
        return result.cs, result.h


class LSTMBlockCell(_BlockLSTM, _cells.LayerRNNCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(_reuse=reuse, dtype=dtype, name=name)
        self._configure(num_units, forget_bias, cell_clip, use_peephole)

    @property
    def state_size(self) -> Any:
        return _cells.LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> int:
        return self._num_units

    def call(self, inputs: Any, state: Any) -> Any:
        memory, hidden = state
        memories, outputs = self._unroll(inputs[tf.newaxis], memory, hidden, steps=1)
        return outputs[0], _cells.LSTMStateTuple(memories[0], outputs[0])


class LSTMBlockFusedCell(_BlockLSTM, _layers.Layer):
    """Takes a whole sequence, time first."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(_reuse=reuse, dtype=dtype, name=name)
        self._configure(num_units, forget_bias, cell_clip, use_peephole)

    def call(self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None) -> Any:
        steps = tf.shape(inputs)[0]
        zeros = tf.zeros([tf.shape(inputs)[1], self._num_units], inputs.dtype)
        memory, hidden = (zeros, zeros) if initial_state is None else initial_state

        memories, outputs = self._unroll(inputs, memory, hidden, steps)
        if sequence_length is None:
            return outputs, _cells.LSTMStateTuple(memories[-1], outputs[-1])

        # Each example ends at its own length: its outputs are zero from there, and its state stays.
        lengths = tf.cast(sequence_length, tf.int32)
        outputs *= tf.transpose(tf.sequence_mask(lengths, steps, inputs.dtype))[..., tf.newaxis]
        ends = tf.stack([lengths, tf.range(tf.size(lengths))], axis=1)
        last_memory = tf.gather_nd(tf.concat([[memory], memories], axis=0), ends)
        last_hidden = tf.gather_nd(tf.concat([[hidden], outputs], axis=0), ends)
        return outputs, _cells.LSTMStateTuple(last_memory, last_hidden)


class FusedRNNCellAdaptor:
    """Lets a cell take a whole sequence, as a list or as a tensor with time first."""

    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell = cell
        self._use_dynamic_rnn = use_dynamic_rnn

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> Any:
        is_list = isinstance(inputs, list)
        options = {"initial_state": initial_state, "dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        if self._use_dynamic_rnn:
            outputs, state = tf.nn.dynamic_rnn(self._cell, tf.stack(inputs), time_major=True, **options)
            return (tf.unstack(outputs) if is_list else outputs), state

        outputs, state = tf.nn.static_rnn(self._cell, inputs if is_list else tf.unstack(inputs), **options)
        return (outputs if is_list else tf.stack(outputs)), state


class TimeReversedFusedRNN:
    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> Any:
        outputs, state = self._cell(
            _reversed(inputs, sequence_length),
            initial_state=initial_state,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=scope,
        )
        return _reversed(outputs, sequence_length), state


def _reversed(sequence: Any, lengths: Any) -> Any:
    if isinstance(sequence, list):
        return tf.unstack(_reversed(tf.stack(sequence), lengths))
    if lengths is None:
        return tf.reverse(sequence, [0])
    return tf.reverse_sequence(sequence, lengths, seq_axis=0, batch_axis=1)


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> Any:
    def layer(forward: Any, backward: Any, inputs: Any, *states: Any) -> Any:
        here = tf.get_variable_scope()
        return tf.nn.static_bidirectional_rnn(forward, backward, inputs, *states, dtype, sequence_length, here)

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> Any:
    def layer(forward: Any, backward: Any, inputs: Any, *states: Any) -> Any:
        outputs, last_states = tf.nn.bidirectional_dynamic_rnn(
            forward, backward, inputs, sequence_length, *states, dtype, parallel_iterations, swap_memory, time_major
        )
        return tf.concat(outputs, axis=2), *last_states

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def _stack(
    layer: Callable[..., Any],
    forward_cells: Sequence[Any],
    backward_cells: Sequence[Any],
    values: Any,
    forward_starts: Any,
    backward_starts: Any,
    scope: Any,
) -> Any:
    """Each layer reads both directions of the one below."""
    unset = [None] * len(forward_cells)
    layers = zip(forward_cells, backward_cells, forward_starts or unset, backward_starts or unset, strict=True)

    forward_states = []
    backward_states = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for number, (forward, backward, *starts) in enumerate(layers):
            with tf.variable_scope(f"cell_{number}"):
                values, forward_state, backward_state = layer(forward, backward, values, *starts)
            forward_states.append(forward_state)
            backward_states.append(backward_state)
    return values, tuple(forward_states), tuple(backward_states)
