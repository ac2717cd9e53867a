"""cuDNN's recurrent nets from ordinary ops, so that they run on any device. These stand for `gen_cudnn_rnn_ops`.

All of a net's parameters are one vector, laid out as cuDNN 7 did it: the matrices, and then the biases. Both come layer
by layer, forward before backward, those for the input before those for the state, and gate by gate.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from ...errors import Failure
from ..missing import located

__all__ = [
    "cudnn_rnn",
    "cudnn_rnn_canonical_to_params",
    "cudnn_rnn_params_size",
    "cudnn_rnn_params_to_canonical",
    "cudnn_rnnv2",
    "cudnn_rnnv3",
]

# The output, and after it the memory if the cell has one.
State = tuple[tf.Tensor, ...]
# Given what the input and the last output add to the gates, and the last state, returns the next.
Cell = Callable[[tf.Tensor, tf.Tensor, State], State]


def _lstm(from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
    admit, keep, candidate, emit = tf.split(from_input + from_state, 4, axis=1)
    memory = tf.sigmoid(keep) * state[1] + tf.sigmoid(admit) * tf.tanh(candidate)
    return tf.sigmoid(emit) * tf.tanh(memory), memory


def _gru(from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
    """Unlike in GRUCell, the reset gate acts after the state's matrix."""
    reset, keep, _ = tf.split(tf.sigmoid(from_input + from_state), 3, axis=1)
    candidate = tf.tanh(tf.split(from_input, 3, axis=1)[2] + reset * tf.split(from_state, 3, axis=1)[2])
    return ((1 - keep) * candidate + keep * state[0],)


# Each mode's cell, and its number of gates.
_MODES: dict[str, tuple[Cell, int]] = {
    "lstm": (_lstm, 4),
    "gru": (_gru, 3),
    "rnn_tanh": (lambda from_input, from_state, _: (tf.tanh(from_input + from_state),), 1),
    "rnn_relu": (lambda from_input, from_state, _: (tf.nn.relu(from_input + from_state),), 1),
}


@dataclass(frozen=True)
class _Layout:
    layers: int
    units: int
    input_size: int
    gates: int
    directions: int

    @property
    def shapes(self) -> list[list[int]]:
        """Each part's, with its gates stacked."""
        widths = [self.input_size, *[self.units * self.directions] * (self.layers - 1)]
        rows = self.gates * self.units
        pairs = [[[rows, width], [rows, self.units]] for width in widths for _ in range(self.directions)]
        matrices = [shape for pair in pairs for shape in pair]
        return matrices + [[rows]] * len(matrices)

    def split(self, params: Any) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """The matrices and the biases."""
        flat = tf.split(params, [math.prod(shape) for shape in self.shapes])
        parts = [tf.reshape(part, shape) for part, shape in zip(flat, self.shapes)]
        return parts[: len(parts) // 2], parts[len(parts) // 2 :]


def _layout(
    num_layers: Any,
    num_units: Any,
    input_size: Any,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    num_proj: int | None = 0,
    **unused: Any,
) -> _Layout:
    sizes = [tf.dimension_value(size) for size in (num_layers, num_units, input_size)]
    if not all(sizes):
        raise Failure(located("a Cudnn RNN must know the shape of its state and the width of its input. Set them."))
    layers, units, width = map(int, sizes)

    if num_proj or input_mode == "skip_input" or (input_mode == "auto_select" and units == width):
        raise Failure(located("a Cudnn RNN that projects its state, or skips its input's matrices, is not available."))
    return _Layout(layers, units, width, _MODES[rnn_mode][1], _directions(direction))


def _directions(direction: str) -> int:
    return 2 if direction == "bidirectional" else 1


def cudnn_rnn_params_size(S: tf.DType, **net: Any) -> tf.Tensor:
    return tf.constant([sum(map(math.prod, _layout(**net).shapes))], S)


# 1.15 asks for the next two on a GPU, where the real ops had to be.
def cudnn_rnn_canonical_to_params(weights: Sequence[Any], biases: Sequence[Any], **net: Any) -> tf.Tensor:
    size = sum(map(math.prod, _layout(**net).shapes))
    with tf.device(None):
        return tf.reshape(tf.concat([tf.reshape(part, [-1]) for part in (*weights, *biases)], axis=0), [size])


def cudnn_rnn_params_to_canonical(params: Any, **net: Any) -> tuple[list[tf.Tensor], ...]:
    layout = _layout(**net)
    with tf.device(None):
        kinds = layout.split(params)
        return tuple([gate for part in parts for gate in tf.split(part, layout.gates)] for parts in kinds)


def cudnn_rnnv3(
    input: Any,
    input_h: Any,
    input_c: Any,
    params: Any,
    sequence_lengths: Any = None,
    rnn_mode: str = "lstm",
    direction: str = "unidirectional",
    dropout: float = 0,
    seed2: int | None = None,
    is_training: bool = True,
    time_major: bool = True,
    name: str | None = None,
    **net: Any,
) -> tuple[Any, ...]:
    """Returns the outputs, the last outputs and memories of all layers, and two workspaces that nothing needs."""
    with tf.name_scope(name, "CudnnRNN"):
        starts = [input_h, input_c] if rnn_mode == "lstm" else [input_h]
        sequence, *starts = (_time_first(tensor, time_major) for tensor in (input, *starts))
        count, _, units = starts[0].shape.as_list()
        layers = count and count // _directions(direction)
        layout = _layout(layers, units, sequence.shape[2], rnn_mode, direction=direction, **net)
        matrices, biases = layout.split(params)

        steps, batch_size, _ = tf.unstack(tf.shape(sequence))
        lengths = tf.fill([batch_size], steps) if sequence_lengths is None else sequence_lengths
        is_running = tf.transpose(tf.sequence_mask(lengths, steps))[:, :, tf.newaxis]

        ends: list[State] = []
        for layer in range(layout.layers):
            if layer and dropout and is_training:
                sequence = tf.nn.dropout(sequence, rate=dropout, seed=seed2 + layer if seed2 else None)

            outputs = []
            for is_backward in [False, True][: layout.directions]:
                index = len(ends)
                pair = slice(2 * index, 2 * index + 2)
                start = tuple(tensor[index] for tensor in starts)
                states = _unroll(rnn_mode, matrices[pair], biases[pair], sequence, is_running, start, is_backward)
                outputs.append(tf.where_v2(is_running, states[0], tf.zeros_like(states[0])))
                ends.append(tuple(tensor[0 if is_backward else -1] for tensor in states))
            sequence = tf.concat(outputs, axis=2)

        results = [_time_first(tensor, time_major) for tensor in (sequence, *map(tf.stack, zip(*ends)))]
        nothing = tf.zeros([0], sequence.dtype)
        return (*results, *[nothing] * (5 - len(results)))


cudnn_rnnv2 = cudnn_rnnv3


def cudnn_rnn(*arguments: Any, **options: Any) -> tuple[Any, ...]:
    return cudnn_rnnv3(*arguments, **options)[:4]


def _time_first(tensor: Any, time_major: bool) -> tf.Tensor:
    """Also turns a result back. A batch-major net's states have the batch first too."""
    tensor = tf.ensure_shape(tensor, [None] * 3)
    return tensor if time_major else tf.transpose(tensor, [1, 0, 2])


def _unroll(
    mode: str,
    matrices: Sequence[tf.Tensor],
    biases: Sequence[tf.Tensor],
    sequence: tf.Tensor,
    is_running: tf.Tensor,
    start: State,
    is_backward: bool,
) -> State:
    """One direction of one layer: its state after each step. The state stands still past an example's length."""
    cell, _ = _MODES[mode]

    def step(state: State, now: tuple[tf.Tensor, tf.Tensor]) -> State:
        from_input, is_running = now
        from_state = tf.matmul(state[0], matrices[1], transpose_b=True) + biases[1]
        changed = (tf.where_v2(is_running, new, old) for new, old in zip(cell(from_input, from_state, state), state))
        return tuple(tf.ensure_shape(new, old.shape) for new, old in zip(changed, state))

    from_inputs = tf.tensordot(sequence, matrices[0], [[2], [1]]) + biases[0]
    return tf.scan(step, (from_inputs, is_running), start, reverse=is_backward)
