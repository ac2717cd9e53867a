"""Where in a graph an op cannot be replaced by several."""

from collections.abc import Iterable, Sequence

import tensorflow.compat.v1 as tf

_LOOP_DEPTH_CHANGES = {"Enter": 1, "RefEnter": 1, "Exit": -1, "RefExit": -1}
_WRITERS = ("Assign", "Apply", "SparseApply", "Scatter")
# Counters and batch norm's statistics are no larger, and the weights of a layer that we transform are.
_SMALL_VARIABLE = 4096


class ControlFlow:
    """What precedes each op that it has been shown.

    An op that runs after a write to a reference variable sees the new value, even through an earlier read. It may
    wait for the write through just one of its inputs, and a transform of the other would then see the old value.
    """

    def __init__(self) -> None:
        self._loop_depths: dict[tf.Operation, int] = {}
        self._after_writes: set[tf.Operation] = set()
        self._has_write_in_loop = False

    def add(self, ops: Iterable[tf.Operation]) -> None:
        """Takes the graph's new ops, in the order in which they were built."""
        for op in ops:
            is_plain_so_far = not self._loop_depths and not self._after_writes
            sources = [] if is_plain_so_far else [*(tensor.op for tensor in op.inputs), *op.control_inputs]
            self._note_loop(op, sources)
            self._note_write(op, sources)

    def is_in_v1_loop(self, op: tf.Operation) -> bool:
        return op in self._loop_depths

    def follows_write(self, op: tf.Operation) -> bool:
        return op in self._after_writes

    def _note_loop(self, op: tf.Operation, sources: Sequence[tf.Operation]) -> None:
        depth = max((self._loop_depths.get(source, 0) for source in sources), default=0)
        depth += _LOOP_DEPTH_CHANGES.get(op.type, 0)
        if depth > 0:
            self._loop_depths[op] = depth

    def _note_write(self, op: tf.Operation, sources: Sequence[tf.Operation]) -> None:
        writes = _writes_large_reference(op)
        if writes and self.is_in_v1_loop(op):
            self._has_write_in_loop = True

        # A loop's results wait for its body only through edges that point backwards.
        leaves_writing_loop = self._has_write_in_loop and op.type.endswith("Exit")
        if writes or leaves_writing_loop or not self._after_writes.isdisjoint(sources):
            self._after_writes.add(op)


def _writes_large_reference(op: tf.Operation) -> bool:
    if not op.type.startswith(_WRITERS):
        return False
    variable = op.inputs[0]
    size = variable.shape.num_elements()
    is_reference = variable.dtype != variable.dtype.base_dtype
    return is_reference and (size is None or size > _SMALL_VARIABLE)
