"""Where TensorFlow would run each op of a step, and the bytes that would then cross between devices."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf.op_registry import gpu_kernel
from ..graph.walk import Ops
from ..towers.dependencies import variables_touched
from ..towers.review import called_nodes

HOST = "/device:CPU:0"

# TensorFlow replaces these with the ops of their functions.
_CALLS = ("If", "StatelessIf", "While", "StatelessWhile", "PartitionedCall", "StatefulPartitionedCall")


class Traffic:
    """One step's cost, by device.

    Attributes:
        ops: How many it runs, constants aside.
        sent: Bytes. A tensor goes to each other device once, however many ops read it there.
        received: Bytes.
        without_gpu_kernel: The ops that were meant for a GPU, and fall back to the host.
        of_unknown_size: The tensors that cross and are not counted.
    """

    def __init__(self, ops: Ops) -> None:
        self.ops: Counter[str] = Counter()
        self.sent: Counter[str] = Counter()
        self.received: Counter[str] = Counter()
        self.without_gpu_kernel: list[tf.NodeDef] = []
        self.of_unknown_size: list[tf.Tensor] = []

        sources = {}
        transfers = set()
        for op in ops:
            device, in_host_memory = self._place(op)
            if op.type != "Const":
                self.ops[device] += 1
            for tensor, argument in zip(op.outputs, _argument_names(op, op.op_def.output_arg)):
                sources[tensor] = HOST if argument in in_host_memory else device
            for tensor, argument in zip(op.inputs, _argument_names(op, op.op_def.input_arg)):
                transfers.add((tensor, HOST if argument in in_host_memory else device))
            if op.type == "CollectiveReduceV2":
                self._count_all_reduce(op, device)

        for tensor, destination in transfers:
            if sources[tensor] != destination and tensor.dtype != tf.resource:
                self._count(tensor, sources[tensor], destination)

    def _place(self, op: tf.Operation) -> tuple[str, Sequence[str]]:
        """The op's device, and the names of the arguments that its kernel keeps in the host's memory."""
        is_call = op.type in _CALLS
        variables = [] if is_call else sorted(variables_touched(op))
        leader = op.graph.get_operation_by_name(variables[0]) if variables else op
        device = leader.device or HOST
        if "GPU" not in device:
            return device, ()
        if is_call:
            inner = (node for node in called_nodes(op) if node.op not in _CALLS)
            self.without_gpu_kernel += [node for node in inner if not gpu_kernel(node)]
            return device, ()

        kernel = gpu_kernel(op.node_def)
        if not kernel:
            self.without_gpu_kernel.append(op.node_def)
            return HOST, ()
        return device, kernel.host_memory_arg

    def _count(self, tensor: tf.Tensor, source: str, destination: str) -> None:
        if not tensor.shape.is_fully_defined():
            self.of_unknown_size.append(tensor)
            return
        self.sent[source] += size_of(tensor)
        self.received[destination] += size_of(tensor)

    def _count_all_reduce(self, op: tf.Operation, device: str) -> None:
        size = all_reduce_bytes(size_of(op.inputs[0]), int(tf.get_static_value(op.inputs[1])))
        self.sent[device] += size
        self.received[device] += size


def size_of(tensor: tf.Tensor | tf.Variable) -> int:
    return tensor.shape.num_elements() * tensor.dtype.size


def all_reduce_bytes(size: int, devices: int) -> int:
    """What each device of a ring sends, and receives."""
    return 2 * (devices - 1) * size // devices


def _argument_names(op: tf.Operation, arguments: Sequence[Any]) -> Iterator[str]:
    """One for each tensor: some arguments are lists."""
    for argument in arguments:
        if argument.number_attr:
            yield from [argument.name] * op.get_attr(argument.number_attr)
        elif argument.type_list_attr:
            yield from [argument.name] * len(op.get_attr(argument.type_list_attr))
        else:
            yield argument.name
