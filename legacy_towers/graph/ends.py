"""Where a saved graph's net probably starts and ends. These are suggestions for a user, who names the tensors."""

import re
from functools import cached_property

import tensorflow.compat.v1 as tf

from . import ops
from .nodes import Nodes, node_of
from .walk import walk
from .writes import variable_behind

_GRADIENT = re.compile(r"(^|/)gradients(_\d+)?/")
# The scopes that TensorFlow's loss functions open. What they do to their argument first is not the net's.
_IN_A_LOSS = re.compile(r"(entropy|xent|logistic_loss|_error|_loss|CTCLoss)[^/]*/[^/]+$", re.IGNORECASE)
_LOSS_OP = re.compile(r"Loss|Entropy|^CTC")
_FLOATS = [dtype.as_datatype_enum for dtype in (tf.float16, tf.float32, tf.float64)]
_NO_RESULT = re.compile(r"Summary$|^(Save|Restore|Assert|Print|NoOp|StackPush|Enter$|Switch$|NextIteration$)|Enqueue")


def gives_data(op_type: str) -> bool:
    """Whether its outputs come from outside: from a feed, a queue or an iterator."""
    return op_type.startswith(("Placeholder", "IteratorGetNext")) or ops.waits_for_queue(op_type)


class Ends:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        backward = nodes.descendants(filter(_GRADIENT.search, nodes.types))
        writes = nodes.descendants(name for name, kind in nodes.types.items() if ops.writes_variable(kind))
        self._forward = nodes.types.keys() - backward - writes
        self._layers = {name for name in self._forward if self._applies_weights(name)}

    @cached_property
    def inputs(self) -> list[str]:
        """The data that reaches the most layers, as each tower's does. Labels reach none."""
        reached = {tensor: len(after & self._layers) for tensor, after in self._after.items()}
        ranks = {tensor: len(self._nodes.shape(tensor) or ()) for tensor in reached}
        merits = {tensor: (count, ranks[tensor]) for tensor, count in reached.items() if count}
        return [tensor for tensor, merit in merits.items() if merit == max(merits.values())]

    def outputs(self, input_tensor: str) -> list[str]:
        """The last tensors that follow from an input and need no labels, those behind the most layers first."""
        nodes = self._nodes
        after_input = self._following(input_tensor)
        labelled = set().union(*(after for after in self._after.values() if not after & self._layers))
        net = nodes.descendants(after_input & self._layers) & after_input - labelled
        net = {name for name in net if not _NO_RESULT.search(nodes.types[name])}
        for loss in [name for name in net if self._is_loss(name)]:
            net -= {loss} | self._following(f"{loss}:0")

        ends = {self._before_loss(name) for name in net if self._is_end(name, net)} & net

        # Of equally deep ones, that which was trained comes before one that nothing reads.
        def rank(name: str) -> tuple[int, bool, int]:
            return -len(nodes.ancestors([name]) & self._layers), not nodes.consumers[name], nodes.position[name]

        return [f"{name}:0" for name in sorted(ends, key=rank)]

    def _is_loss(self, name: str) -> bool:
        kind = self._nodes.types[name]
        return bool(_LOSS_OP.search(kind)) or (kind in ("Mean", "Sum") and self._nodes.shape(name) == ())

    def _is_end(self, name: str, net: set[str]) -> bool:
        nodes = self._nodes
        readers = [reader for reader in nodes.consumers[name] if not ops.reads_only_shape(nodes.types[reader])]
        outside = [reader for reader in readers if reader in self._forward and reader not in net]
        is_last = any(not _NO_RESULT.search(nodes.types[reader]) for reader in outside) or not readers
        return is_last and bool(nodes.outputs(name)) and not nodes.loops_around(name)

    def _before_loss(self, name: str) -> str:
        while _IN_A_LOSS.search(name) and name not in self._layers and self._nodes.producers(name):
            name = self._nodes.producers(name)[0]
        return name

    @cached_property
    def _after(self) -> dict[str, set[str]]:
        """For each tensor that brings a batch of data, the forward nodes that follow from it."""
        nodes = self._nodes
        sources = [tensor for name, kind in nodes.types.items() if gives_data(kind) for tensor in nodes.outputs(name)]
        return {tensor: self._following(tensor) for tensor in sources if self._may_be_batch(tensor)}

    def _may_be_batch(self, tensor: str) -> bool:
        return self._nodes.shape(tensor) != () and not self._nodes.dtype(tensor).is_bool

    def _following(self, tensor: str) -> set[str]:
        nodes = self._nodes

        def using(readers: list[str]) -> list[str]:
            return [name for name in readers if name in self._forward and not ops.reads_only_shape(nodes.types[name])]

        first = [name for name in nodes.consumers[node_of(tensor)] if tensor in nodes.inputs[name]]
        return set(walk(using(first), lambda name: using(nodes.consumers[name])))

    def _applies_weights(self, name: str) -> bool:
        """Whether it reads a matrix or a kernel that is a variable, or was one before the graph was frozen."""
        nodes = self._nodes
        for tensor in nodes.inputs[name]:
            source = variable_behind(nodes, tensor) or node_of(nodes.behind(tensor, ("Identity", "Enter", "Switch")))
            kind = nodes.types[source]
            if kind == "Const" or ops.is_variable(kind):
                shape = nodes.attribute(source, "value").tensor.tensor_shape if kind == "Const" else None
                sizes = (shape or nodes.attribute(source, "shape").shape).dim
                if len(sizes) > 1 and nodes.attribute(source, "dtype").type in _FLOATS:
                    return True
        return False
