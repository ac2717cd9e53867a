"""One further device's copies of the variables, and of the ops that compute from them."""

from collections import defaultdict
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..graph.walk import Ops, in_program_order, predecessors, walk
from .dependencies import variables_touched


class Replica:
    """It keeps, for ops of the first device, their twins on this one."""

    def __init__(self, number: int, device: str, first_device: str) -> None:
        self._scope = f"replica_{number}"
        self._device = device
        self._first_device = first_device
        self._twins: dict[tf.Operation, tf.Operation] = {}

    def twin_of(self, tensor: tf.Tensor) -> tf.Tensor:
        """The tensor itself, if all devices share it."""
        return self._twins.get(tensor.op, tensor.op).outputs[tensor.value_index]

    def pair(self, tensors: Sequence[tf.Tensor], twins: Sequence[tf.Tensor]) -> None:
        self._twins |= {tensor.op: twin.op for tensor, twin in zip(tensors, twins)}

    def add_variable(self, handle: tf.Operation) -> None:
        """The copy is in no collection, so model code, hooks and checkpoints never meet it."""
        name = f"{self._scope}/{handle.name}"
        shape = tf.TensorShape(handle.get_attr("shape"))
        with tf.device(self._device), tf.name_scope(None):
            copy = tf.raw_ops.VarHandleOp(dtype=handle.get_attr("dtype"), shape=shape, shared_name=name, name=name)
        self._twins[handle] = copy.op

    def assign(self, handle: tf.Tensor, value: tf.Tensor) -> tf.Operation:
        with tf.device(self._device):
            return tf.raw_ops.AssignVariableOp(resource=self.twin_of(handle), value=value)

    def adopt(self, ops: Ops) -> None:
        """Makes a tower's ops read this device's copies, and brings here those that were tied to the first's."""
        for op in ops:
            for tensor in [tensor for tensor in op.inputs if tensor.op in self._twins]:
                graphs.replace_input(op, tensor, self.twin_of(tensor))
            if op.device == self._first_device:
                graphs.move_to(op, self._device)

    def repeat(self, ops: Ops) -> None:
        """Builds again, on this device, those of the ops that follow from something of which it has its own."""
        repeated = in_program_order(self._following_from_twins(ops))
        inside = set(repeated)
        constants = {tensor.op for op in repeated for tensor in op.inputs if tensor.op.type == "Const"}
        repeated += in_program_order(constants - inside - self._twins.keys())
        inside.update(repeated)

        outside = {tensor for op in repeated for tensor in op.inputs if tensor.op not in inside}
        inputs = {tensor.name: self.twin_of(tensor) for tensor in outside}
        twins = graphs.copy_ops(repeated, inputs, self._scope, self._device)
        self._twins |= dict(zip(repeated, twins))
        for op, twin in zip(repeated, twins):
            waited_for = [self._twins.get(other, other) for other in op.control_inputs if other not in inside]
            graphs.add_control_inputs(twin, waited_for)

    def _following_from_twins(self, ops: Ops) -> Ops:
        """The rest, such as a learning rate or a Python function, is computed once and sent here."""
        candidates = {op for op in ops - self._twins.keys() if not op.op_def.is_stateful or variables_touched(op)}
        followers = defaultdict(list)
        for op in candidates:
            for source in predecessors(op):
                followers[source].append(op)

        # A v1 loop cannot be repeated in part.
        starts = [op for op in candidates if op.type == "Enter"]
        starts += [op for source in followers.keys() & self._twins.keys() for op in followers[source]]
        return set(walk(starts, lambda op: followers[op]))
