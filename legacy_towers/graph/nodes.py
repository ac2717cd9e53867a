"""A GraphDef as data: its edges, types and shapes. Nothing here runs an op."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf.op_registry import op_definition
from . import ops
from .walk import called_functions, walk

Shape = tuple[int | None, ...] | None


def node_of(tensor: str) -> str:
    return tensor.partition(":")[0]


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def short_name(tensor: str) -> str:
    return tensor.removesuffix(":0")


class Nesting(NamedTuple):
    """Where a node lies in v1 control flow: in which loops, outermost first, and behind how many Switch ops."""

    loops: tuple[str, ...] = ()
    switches: int = 0


class Nodes:
    """Nodes go by their names, and tensors by `node:index`.

    Attributes:
        position: Each node's place in the order of creation.
        inputs: Each node's input tensors.
        controls: Each node's control inputs.
        consumers: The nodes that read any of a node's outputs.
        followers: Those, and the nodes that only wait for it.
    """

    def __init__(self, definition: tf.GraphDef) -> None:
        self.definition = definition
        self.by_name = {node.name: node for node in definition.node}
        self.types = {name: node.op for name, node in self.by_name.items()}
        self.position = {name: position for position, name in enumerate(self.by_name)}
        self.functions = {function.signature.name: function for function in definition.library.function}
        self.inputs: dict[str, list[str]] = {}
        self.controls: dict[str, list[str]] = {}
        self.consumers: dict[str, list[str]] = defaultdict(list)
        self.followers: dict[str, list[str]] = defaultdict(list)
        self._producers: dict[str, list[str]] = {}

        for name, node in self.by_name.items():
            edges = list(node.input)
            self.inputs[name] = [tensor_name(edge) for edge in edges if not edge.startswith("^")]
            if node.op == "Print":
                del self.inputs[name][1:]  # what it would print
            self.controls[name] = [edge[1:] for edge in edges if edge.startswith("^")]
            self._producers[name] = [node_of(tensor) for tensor in self.inputs[name]]
            for producer in self._producers[name]:
                self.consumers[producer].append(name)
            for predecessor in self.predecessors(name):
                self.followers[predecessor].append(name)

    def producers(self, name: str) -> list[str]:
        return self._producers[name]

    def predecessors(self, name: str) -> list[str]:
        return self._producers[name] + self.controls[name]

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self.position.__getitem__)

    def ancestors(self, names: Iterable[str], *, stop: Container[str] = (), control: bool = False) -> set[str]:
        """These nodes or tensors, and all that they need. A node in `stop` is included, but not what lies behind."""
        earlier = self.predecessors if control else self.producers
        return set(walk(map(node_of, names), lambda name: () if name in stop else earlier(name)))

    def descendants(self, names: Iterable[str], *, control: bool = False) -> set[str]:
        edges: Mapping[str, list[str]] = self.followers if control else self.consumers
        return set(walk(map(node_of, names), lambda name: edges.get(name, ())))

    def ordered_with(self, names: Collection[str]) -> set[str]:
        """The nodes that the graph itself runs before or after one of these."""
        return self.ancestors(names, control=True) | self.descendants(names, control=True)

    def tensors_read_by(self, names: Iterable[str]) -> set[str]:
        return {tensor for name in names for tensor in self.inputs[name]}

    def readers_of(self, variable: str) -> set[str]:
        """The nodes that use a variable. A reference variable is read only when its snapshot is used."""
        snapshots = {variable, *(name for name in self.consumers[variable] if self.types[name] == "Identity")}
        return {reader for name in snapshots for reader in self.consumers[name]} - snapshots

    def behind(self, tensor: str, types: Container[str] = ("Identity", "Cast")) -> str:
        """The tensor that ops of those types only pass on."""
        while self.types[node_of(tensor)] in types:
            tensor = self.inputs[node_of(tensor)][0]
        return tensor

    def attribute(self, name: str, key: str) -> Any:
        """An AttrValue, or its default where the node was saved without it. None if the op has no such attribute."""
        node = self.by_name[name]
        if key in node.attr:
            return node.attr[key]
        definition = op_definition(node.op)
        if not definition:
            return None
        return next((attr.default_value for attr in definition.attr if attr.name == key), None)

    def output_types(self, name: str) -> list[tf.DType]:
        definition = op_definition(self.types[name])
        types = []
        for output in definition.output_arg if definition else ():
            if output.type_list_attr:
                types += self.attribute(name, output.type_list_attr).list.type
                continue
            dtype = self.attribute(name, output.type_attr).type if output.type_attr else output.type
            count = self.attribute(name, output.number_attr).i if output.number_attr else 1
            types += [dtype] * count
        return [tf.as_dtype(dtype).base_dtype for dtype in types]

    def outputs(self, name: str) -> list[str]:
        return [f"{name}:{index}" for index in range(len(self.output_types(name)))]

    def dtype(self, tensor: str) -> tf.DType:
        name, _, index = tensor_name(tensor).partition(":")
        return self.output_types(name)[int(index)]

    def shape(self, tensor: str) -> Shape:
        """The static shape that was saved with the graph; None where even the rank is unknown."""
        name, _, index = tensor_name(tensor).partition(":")
        attributes = self.by_name[name].attr
        shapes = attributes["_output_shapes"].list.shape if "_output_shapes" in attributes else []
        if not shapes and "shape" in attributes:
            shapes = [attributes["shape"].shape]
        if int(index) >= len(shapes) or shapes[int(index)].unknown_rank:
            return None
        return tuple(None if dim.size < 0 else dim.size for dim in shapes[int(index)].dim)

    def constant(self, tensor: str) -> np.ndarray | None:
        name = node_of(self.behind(tensor, ("Identity", "Cast", "Enter", "Switch")))
        if self.types[name] != "Const":
            return None
        return tf.make_ndarray(self.by_name[name].attr["value"].tensor)

    def called_nodes(self, name: str) -> Iterator[tf.NodeDef]:
        """The NodeDefs in every function that the node may call."""
        for function in self.called_functions([self.by_name[name]]):
            yield from self.functions[function].node_def

    def called_functions(self, callers: Iterable[tf.NodeDef]) -> list[str]:
        def body_of(function: str) -> Iterable[tf.NodeDef] | None:
            return self.functions[function].node_def if function in self.functions else None

        return called_functions(callers, body_of) if self.functions else []

    def is_plain(self, name: str) -> bool:
        """Whether the node runs exactly once in every step, so that it can be fetched or waited for."""
        return self.nesting.get(node_of(name), Nesting()) == Nesting()

    def loops_around(self, name: str) -> tuple[str, ...]:
        """The v1 loops that enclose the node, outermost first."""
        return self.nesting.get(name, Nesting()).loops

    @cached_property
    def nesting(self) -> dict[str, Nesting]:
        """For the nodes in or after v1 control flow."""
        starts = [name for name, kind in self.types.items() if ops.without_ref(kind) in ("Enter", "Switch")]
        inside = self.descendants(starts, control=True)

        # Visit each node after its predecessors, leaving out the edges that close loops.
        def earlier(name: str) -> list[str]:
            return [other for other in self.predecessors(name) if not self.types[other].endswith("NextIteration")]

        unmet = {name: sum(other in inside for other in earlier(name)) for name in inside}

        def now_ready(name: str) -> list[str]:
            followers = [] if self.types[name].endswith("NextIteration") else self.followers.get(name, [])
            for follower in followers:
                unmet[follower] -= 1
            return [follower for follower in followers if not unmet[follower]]

        nesting: dict[str, Nesting] = {}
        for name in walk([name for name, count in unmet.items() if not count], now_ready):
            nesting[name] = self._nesting_of(name, [nesting.get(other, Nesting()) for other in earlier(name)])
        return nesting

    def _nesting_of(self, name: str, before: list[Nesting]) -> Nesting:
        loops = max((entry.loops for entry in before), key=len, default=())
        switches = max((entry.switches for entry in before), default=0)
        kind = ops.without_ref(self.types[name])
        if kind == "Enter":
            return Nesting((*loops, self.attribute(name, "frame_name").s.decode()), switches)
        if kind == "Exit":
            return Nesting(loops[:-1], max(switches - 1, 0))
        if kind == "Switch":
            return Nesting(loops, switches + 1)
        if kind == "Merge" and len(before) > 1:
            return Nesting(loops, max(switches - 1, 0))
        return Nesting(loops, switches)
