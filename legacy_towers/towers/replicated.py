"""--variable_update=replicated: each device has a copy of the variables, and applies the same update to it.

Model code and optimizers see only the first device's variables, which are the ones with the legacy names.
What they build is then pointed at each other device's copies, or repeated there.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..console import note
from ..graph.walk import Ops, ancestors, built_since, followers, in_program_order, walk
from . import dependencies
from .builder import TowerBuilder
from .collectives import Collectives, packed_sums
from .dependencies import handles_taken, variables_touched, variables_written, wait_for
from .gradients import GradientList, each_row_once, sum_gradients
from .placement import Placement
from .variable_update import SharedVariables
from .variables import GLOBAL_STEP

_MANY_DEVICES = 4
_HEAVY_TRAFFIC = 250e6  # bytes: some 20 ms each way over PCIe 3


class _Change(NamedTuple):
    names: set[str]  # of the variables that were written
    written: tf.Tensor  # waits for the writes
    copied: tf.Operation  # is to wait until the copies have them


class ReplicatedVariables(SharedVariables):
    def __init__(self, placement: Placement, collectives: Collectives) -> None:
        super().__init__(placement, collectives)
        self._first, *others = placement.devices
        self._replicas = {device: Replica(number, device, self._first) for number, device in enumerate(others, 1)}
        self._copied: set[str] = set()
        self._changes: list[_Change] = []

    def connect_towers(self, builder: TowerBuilder, backward_passes: Sequence[Sequence[tf.Tensor]]) -> None:
        penalties = ancestors(builder.penalties.shared)
        for forward, backward in zip(builder.passes, backward_passes):
            if forward.tower.device == self._first:
                continue
            ops = built_since(forward.first_op, [*forward.results, *backward])
            self._copy_variables(builder.unchanged_variables() & set(handles_taken(*ops, *penalties)))
            replica = self._replicas[forward.tower.device]
            replica.repeat(penalties)
            replica.adopt(ops)

    def average_gradients(
        self, tower_gradients: Sequence[GradientList], *, mean: bool, after: Sequence[tf.Tensor]
    ) -> GradientList:
        is_dense = [any(isinstance(g, tf.Tensor) for g, _ in pairs) for pairs in zip(*tower_gradients)]
        dense = [[pair for pair, wanted in zip(pairs, is_dense) if wanted] for pairs in tower_gradients]
        sparse = [[pair for pair, wanted in zip(pairs, is_dense) if not wanted] for pairs in tower_gradients]
        dense_sums = self._all_reduce(dense, mean, wait_for(after))

        # A sparse gradient's rows are gathered on the first device, which sends them on.
        last_bucket = [gradient for gradient, _ in dense_sums[:1]]  # the first variable travels last
        sparse_sums = super().average_gradients(sparse, mean=mean, after=[*after, *last_bucket])
        reduced = {id(variable): gradient for gradient, variable in dense_sums + sparse_sums}
        return [(reduced[id(variable)], variable) for _, variable in tower_gradients[0]]

    def ready_to_apply(self, gradients: GradientList) -> GradientList:
        """A GPU adds up repeated rows in any order, so only one device may, or the copies would drift apart."""
        return [(each_row_once(gradient), variable) for gradient, variable in gradients]

    def on_every_copy(self, build: Callable[[], tf.Tensor]) -> tf.Tensor:
        first_op = tf.get_default_graph().version
        result = build()
        ops = built_since(first_op, [result])
        self._copy_variables(variables_written(*ops))
        for replica in self._replicas.values():
            replica.repeat(ops)
        return dependencies.after([result, *(replica.replica_of(result) for replica in self._replicas.values())])

    def copy_changes(self, written: tf.Tensor) -> tf.Tensor:
        # Which of these variables have copies is known only once the updates are built.
        copied = dependencies.after([written])
        self._changes.append(_Change(variables_written(*ancestors([written])), written, copied.op))
        return copied

    def finish(self, train: tf.Operation) -> tf.Operation:
        for names, written, copied in self._changes:
            with tf.control_dependencies([written]):
                assignments = [self._copy_op(name) for name in sorted(names & self._copied)]
            graphs.add_control_inputs(copied, assignments)
        self.copy_ops = {name: self._copy_op(name) for name in sorted(self._copied)}

        # The step has copies only if a hand-written update counts it up.
        with tf.control_dependencies([train]):
            return self._copy_op(GLOBAL_STEP) if GLOBAL_STEP in self._copied else train

    def _all_reduce(self, tower_gradients: Sequence[GradientList], mean: bool, start: tf.Operation) -> GradientList:
        """Returns the first device's sums, and tells each replica its own."""
        self._collectives.check_same(tower_gradients[0])
        # The last layers' gradients are ready first.
        parts = {device: self._sum_on(device, tower_gradients)[::-1] for device in self._placement.devices}
        workers = self._collectives.size
        factor = 1 / (workers * len(tower_gradients)) if mean else 1
        sums = packed_sums(parts, workers, start, factor)

        for device, replica in self._replicas.items():
            replica.pair(sums[self._first], sums[device])
        return list(zip(sums[self._first][::-1], (variable for _, variable in tower_gradients[0])))

    def _sum_on(self, device: str, tower_gradients: Sequence[GradientList]) -> list[tf.Tensor]:
        """The sum of the dense gradients of that device's towers."""
        own = [pairs for pairs, used in zip(tower_gradients, self._placement.towers) if used == device]
        sums = []
        with tf.device(device):
            for gradient, variable in sum_gradients(own):
                dense = tf.zeros(variable.shape, variable.dtype) if gradient is None else tf.convert_to_tensor(gradient)
                dense.set_shape(variable.shape)
                sums.append(dense)
        return sums

    def _copy_variables(self, names: Iterable[str]) -> None:
        graph = tf.get_default_graph()
        for name in sorted(set(names) - self._copied):
            self._copied.add(name)
            for replica in self._replicas.values():
                replica.add_variable(graph.get_operation_by_name(name))

    def _copy_op(self, name: str) -> tf.Operation:
        handle = tf.get_default_graph().get_tensor_by_name(f"{name}:0")
        with tf.device(self._first):
            value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=handle.op.get_attr("dtype"))
            return tf.group([replica.assign(handle, value) for replica in self._replicas.values()])


def suggest_replication(placement: Placement, gradients: GradientList) -> None:
    """Says so where one device would be the bottleneck. A sparse gradient costs the same in both modes."""
    devices = len(placement.devices)
    dense = [variable for gradient, variable in gradients if isinstance(gradient, tf.Tensor)]
    size = sum(variable.shape.num_elements() * variable.dtype.size for variable in dense)
    senders = len(set(placement.devices) - {placement.variables})
    is_busy = devices >= _MANY_DEVICES or size * senders >= _HEAVY_TRAFFIC
    if size and devices > 1 and is_busy and not placement.replicated:
        note(
            f"every step, the device that holds the variables sends and receives them {senders} times over "
            f"({size * senders / 1e6:,.0f} MB each way); "
            "--variable_update=replicated spreads that traffic over all devices"
        )


class Replica:
    """One further device's copies of the variables, and its replicas of the ops that compute from them."""

    def __init__(self, number: int, device: str, first_device: str) -> None:
        self._scope = f"replica_{number}"
        self._device = device
        self._first_device = first_device
        self._replica_ops: dict[tf.Operation, tf.Operation] = {}

    def replica_of(self, tensor: tf.Tensor) -> tf.Tensor:
        """The tensor itself, if all devices share it."""
        return self._replica_ops.get(tensor.op, tensor.op).outputs[tensor.value_index]

    def pair(self, tensors: Sequence[tf.Tensor], replicas: Sequence[tf.Tensor]) -> None:
        self._replica_ops |= {tensor.op: replica.op for tensor, replica in zip(tensors, replicas)}

    def add_variable(self, handle: tf.Operation) -> None:
        """The copy is in no collection, so model code, hooks and checkpoints never meet it."""
        name = f"{self._scope}/{handle.name}"
        shape = tf.TensorShape(handle.get_attr("shape"))
        with tf.device(self._device), tf.name_scope(None):
            copy = tf.raw_ops.VarHandleOp(dtype=handle.get_attr("dtype"), shape=shape, shared_name=name, name=name)
        self._replica_ops[handle] = copy.op

    def assign(self, handle: tf.Tensor, value: tf.Tensor) -> tf.Operation:
        with tf.device(self._device):
            return tf.raw_ops.AssignVariableOp(resource=self.replica_of(handle), value=value)

    def adopt(self, ops: Ops) -> None:
        """Makes a tower's ops read this device's copies, and brings here those that were tied to the first's."""
        for op in ops:
            for tensor in [tensor for tensor in op.inputs if tensor.op in self._replica_ops]:
                graphs.replace_input(op, tensor, self.replica_of(tensor))
            if op.device == self._first_device:
                graphs.move_to(op, self._device)

    def repeat(self, ops: Ops) -> None:
        """Builds again, on this device, those of the ops that follow from something of which it has its own."""
        repeated = in_program_order(self._following_from_replicas(ops))
        inside = set(repeated)
        constants = {tensor.op for op in repeated for tensor in op.inputs if tensor.op.type == "Const"}
        repeated += in_program_order(constants - inside - self._replica_ops.keys())
        inside.update(repeated)

        outside = {tensor for op in repeated for tensor in op.inputs if tensor.op not in inside}
        inputs = {tensor.name: self.replica_of(tensor) for tensor in outside}
        replicas = graphs.copy_ops(repeated, inputs, self._scope, self._device)
        self._replica_ops |= dict(zip(repeated, replicas))
        for op, replica in zip(repeated, replicas):
            waited_for = [self._replica_ops.get(other, other) for other in op.control_inputs if other not in inside]
            graphs.add_control_inputs(replica, waited_for)

    def _following_from_replicas(self, ops: Ops) -> Ops:
        """The rest, such as a learning rate or a Python function, is computed once and sent here."""
        candidates = {op for op in ops - self._replica_ops.keys() if not op.op_def.is_stateful or variables_touched(op)}
        after = followers(candidates)

        # A v1 loop cannot be repeated in part.
        starts = [op for op in candidates if op.type == "Enter"]
        starts += [op for source in after.keys() & self._replica_ops.keys() for op in after[source]]
        return set(walk(starts, lambda op: after[op]))
