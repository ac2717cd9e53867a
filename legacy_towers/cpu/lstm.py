"""LSTMs with only the recurrence computed frame by frame, and the rest as a few large matrix products."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from .rules import fits, true_shape, with_fallback

_FRAMES = range(8, 101)  # each adds nodes, and so time at launch
_FEWEST_WEIGHTS = 2**17


def bidirectional(frames: tf.Tensor, cells: Sequence[tuple[tf.Tensor, tf.Tensor]], dtype: tf.DType) -> tf.Tensor:
    """From [time, batch, depth] to [time, batch, 2 * hidden], given each direction's kernel and bias.

    The inputs' share of every gate is one product over all frames, and both directions step together.
    Products are in `dtype`, and the state is in float32.
    """
    time, _, depth = frames.shape
    kernels = tf.stack([kernel for kernel, _ in cells])
    biases = tf.stack([bias for _, bias in cells])
    units = biases.shape[-1] // 4
    input_weights, recurrent_weights = tf.split(tf.cast(kernels, dtype), [depth, units], 1)

    # What the inputs and biases add to the gates, for all frames at once.
    both_directions = tf.cast(tf.stack([frames, tf.reverse(frames, [0])]), dtype)
    projected = tf.matmul(tf.reshape(both_directions, [2, -1, depth]), input_weights)
    projected = tf.cast(projected, tf.float32)
    forget_bias = tf.repeat([0.0, 0.0, 1.0, 0.0], units)
    projected += (biases + forget_bias)[:, None]

    # The recurrence, from a state of zeros.
    cell = 0.0
    outputs: list[tf.Tensor] = []
    for gates in tf.split(projected, time, 1):
        if outputs:
            recurrent = tf.matmul(tf.cast(outputs[-1], dtype), recurrent_weights)
            gates += tf.cast(recurrent, tf.float32)
        input_gate, candidate, forget_gate, output_gate = tf.split(gates, 4, 2)
        cell = cell * tf.sigmoid(forget_gate) + tf.sigmoid(input_gate) * tf.tanh(candidate)
        outputs.append(tf.tanh(cell) * tf.sigmoid(output_gate))

    forwards, backwards = tf.unstack(tf.stack(outputs, 1))
    return tf.concat([forwards, tf.reverse(backwards, [0])], -1)


def faster_lstm_gradient(op: tf.Operation) -> list[tf.Tensor] | None:
    """For BlockLSTM, the op of `LSTMBlockFusedCell`, whose own gradient goes through all the weights at each frame."""
    length, frames, _, _, kernel, *_ = op.inputs
    time = tf.compat.dimension_value(frames.shape[0])
    if op.get_attr("use_peephole") or op.get_attr("T") != tf.float32:
        return None
    if time not in _FRAMES or (kernel.shape.num_elements() or 0) < _FEWEST_WEIGHTS:
        return None
    depth, gates = kernel.shape.as_list()
    uses_all_frames = tf.equal(length, time)
    has_shapes = fits(true_shape(frames), [time, None, depth - gates // 4]) & fits(true_shape(kernel), [depth, gates])
    return with_fallback(op, [uses_all_frames & has_shapes] * len(op.inputs), _gradients)


def _gradients(inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    _, frames, first_cell, first_hidden, kernel, peephole, _, _, _, *saved, cell_grads, hidden_grads = inputs
    input_gate, cells, forget_gate, output_gate, candidate, squashed_cells, hiddens = saved
    time = frames.shape.as_list()[0]
    depth, gates = kernel.shape.as_list()
    units = gates // 4
    input_weights, recurrent_weights = tf.split(tf.transpose(kernel), [depth - units, units], 1)

    # For all frames at once: how the output varies with the cell, and they with the gates before their activation.
    previous_cells = tf.concat([first_cell[None], cells[:-1]], 0)
    slopes = [
        candidate * input_gate * (1 - input_gate),
        input_gate * (1 - tf.square(candidate)),
        previous_cells * forget_gate * (1 - forget_gate),
        squashed_cells * output_gate * (1 - output_gate),
    ]
    output_slope = output_gate * (1 - tf.square(squashed_cells))
    by_frame = [cell_grads, hidden_grads, forget_gate, output_slope, tf.concat(slopes, 2)]

    # The recurrence, from the last frame back.
    cell_grad = hidden_grad = tf.zeros_like(first_cell)
    gate_grads: list[tf.Tensor] = []
    unstacked = [tf.unstack(tensor, time) for tensor in by_frame]
    for values in reversed(list(zip(*unstacked))):
        own_cell_grad, own_hidden_grad, forget, to_cell, to_gates = values
        hidden_grad += own_hidden_grad
        cell_grad += own_cell_grad + hidden_grad * to_cell
        gate_grads.insert(0, tf.concat([cell_grad, cell_grad, cell_grad, hidden_grad], 1) * to_gates)
        hidden_grad = tf.matmul(gate_grads[0], recurrent_weights)
        cell_grad *= forget

    # One product each for the frames and the kernel.
    rows = tf.concat(gate_grads, 0)
    previous_hiddens = tf.concat([first_hidden[None], hiddens[:-1]], 0)
    cell_inputs = tf.reshape(tf.concat([frames, previous_hiddens], 2), [-1, depth])
    frame_grads = tf.reshape(tf.matmul(rows, input_weights), [time, -1, depth - units])
    kernel_grad = tf.matmul(cell_inputs, rows, transpose_a=True)
    peephole_grads = [tf.zeros_like(peephole)] * 3
    return [frame_grads, cell_grad, hidden_grad, kernel_grad, *peephole_grads, tf.reduce_sum(rows, 0)]
