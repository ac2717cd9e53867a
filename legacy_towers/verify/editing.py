"""An edited copy of part of a graph. It is the only way by which an old graph's ops come to run."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf.gpus import gpu_config
from ..graph.nodes import Nodes, node_of
from .safety import objection, refuse_unsafe
from .verdict import Undecided

_SCOPE = "legacy_towers_verify"
# The pass that merges these ops ends the process if one has a control input.
_MERGED_BY_ONEDNN = ("Conv2D", "Conv2DBackpropFilter", "BiasAdd", "BiasAddGrad", "Pad")


class Editor:
    """Collects changes, and leaves the graph that it was given as it is."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._changed: dict[str, tf.NodeDef] = {}
        self._added = 0

    def node(self, name: str) -> tf.NodeDef:
        """The copy of a node, to be changed in place."""
        if name not in self._changed:
            self._changed[name] = tf.NodeDef()
            self._changed[name].CopyFrom(self._nodes.by_name[name])
        return self._changed[name]

    def new_name(self) -> str:
        self._added += 1
        return f"{_SCOPE}/{self._added}"

    def add(self, kind: str, inputs: Sequence[str] = (), *, name: str | None = None, **attributes: Any) -> str:
        """Adds a node, or replaces the one of that name. A control input starts with ^."""
        node = tf.NodeDef(name=name or self.new_name(), op=kind, input=inputs)
        for key, value in attributes.items():
            node.attr[key].CopyFrom(_attribute(value))
        self._changed[node.name] = node
        return node.name

    def placeholder(self, dtype: tf.DType) -> str:
        return self.add("Placeholder", dtype=dtype) + ":0"

    def constant(self, value: Any, dtype: tf.DType) -> str:
        return self.add("Const", dtype=dtype, value=tf.make_tensor_proto(value, dtype))

    def moved(self, name: str) -> str:
        """Gives a node a new name, so that another can take its place."""
        node = self.node(name)
        node.name = self.new_name()
        self._changed[node.name] = node
        return node.name

    def feed_in_place_of(self, name: str, fed: Iterable[str]) -> dict[str, str]:
        """Replaces a node, and returns a placeholder for each of its output tensors in `fed`."""
        outputs = self._nodes.outputs(name)
        types = self._nodes.output_types(name)
        placeholders = {tensor: self.placeholder(self._nodes.dtype(tensor)) for tensor in fed}

        # An output that nothing reads still needs a value.
        inputs = []
        for index, tensor in enumerate(outputs):
            if tensor not in placeholders:
                types[index] = tf.float32
            inputs.append(placeholders.get(tensor) or self.constant(0, tf.float32))
        self.add("IdentityN", inputs, name=name, T=types)
        return placeholders

    def wait(self, name: str, others: Iterable[str]) -> None:
        self.node(name).input.extend(f"^{other}" for other in others)

    def session(self, targets: Iterable[str], *, ordered: bool = True, trusted: bool = False) -> tf.Session:
        """A Session with what the targets need.

        Args:
            ordered: Keep the control inputs that only order ops. Those of v1 control flow are always kept.
            trusted: The graph was built by the port, in this process.
        """
        definition = self._needed_by(targets, ordered)
        if not trusted:
            part = Nodes(definition)
            refuse_unsafe(part, part.by_name)

        with tf.Graph().as_default() as graph:
            try:
                tf.import_graph_def(definition, name="")
            except (ValueError, TypeError, tf.errors.OpError) as error:
                raise Undecided(f"This TensorFlow cannot load the old graph: {cause_of(error)}") from None

        # The graph must run as it was written.
        config = gpu_config()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        return tf.Session(graph=graph, config=config)

    def _needed_by(self, targets: Iterable[str], ordered: bool) -> tf.GraphDef:
        definition = tf.GraphDef(versions=self._nodes.definition.versions)
        found = set()
        waiting = [node_of(target) for target in targets]
        while waiting:
            name = waiting.pop()
            if name in found:
                continue
            found.add(name)
            node = definition.node.add()
            node.CopyFrom(self._changed.get(name) or self._nodes.by_name[name])

            # Drop the edges that are not wanted, and follow the rest.
            edges = [edge for edge in node.input if not edge.startswith("^") or self._keeps(edge[1:], ordered)]
            if node.op == "Print":
                edges = edges[:1] + [edge for edge in edges if edge.startswith("^")]
            node.input[:] = edges
            _clean(node)
            waiting += [node_of(edge.removeprefix("^")) for edge in node.input]
            if node.op in _MERGED_BY_ONEDNN:
                self._move_control_inputs(node, definition)

        functions = self._nodes.called_functions(list(definition.node))
        definition.library.function.extend(self._nodes.functions[name] for name in sorted(functions))
        for function in definition.library.function:
            for node in function.node_def:
                _clean(node)
        return definition

    def _move_control_inputs(self, node: tf.NodeDef, definition: tf.GraphDef) -> None:
        """Gives them to an Identity in front of the node."""
        controls = [edge for edge in node.input if edge.startswith("^")]
        if controls and "T" in node.attr:
            first, *others = node.input[: -len(controls)]
            waiting = definition.node.add(name=self.new_name(), op="Identity", input=[first, *controls])
            waiting.attr["T"].CopyFrom(node.attr["T"])
            node.input[:] = [waiting.name, *others]

    def _keeps(self, control: str, ordered: bool) -> bool:
        """An op that is only waited for, such as one that logs, is left out if it may not run."""
        if control not in self._nodes.by_name:
            return True
        if not ordered:
            return not self._nodes.is_plain(control)
        return control in self._changed or not objection(self._nodes, control)


def cause_of(error: BaseException) -> str:
    """The line of a TensorFlow error that says what went wrong. It comes just before the node's name."""
    text = getattr(error, "message", None) or str(error)
    before, node, _ = text.partition("[[")
    lines = before.strip().split("\n")
    return lines[-1 if node else 0].strip()


def _clean(node: tf.NodeDef) -> None:
    """Takes away the old devices, the saved shapes, which today's ops may refuse, and any printing."""
    node.device = ""
    dropped = [key for key in node.attr if key.startswith("_")]
    if node.op == "Print":
        node.op = "Identity"
        dropped = [key for key in node.attr if key != "T"]
    for key in dropped:
        del node.attr[key]
    if node.op == "VarHandleOp":
        node.attr["shared_name"].s = node.name.encode()


def _attribute(value: Any) -> tf.AttrValue:
    if isinstance(value, tf.AttrValue):
        return value
    if isinstance(value, tf.DType):
        return tf.AttrValue(type=value.as_datatype_enum)
    if isinstance(value, list):
        return tf.AttrValue(list={"type": [dtype.as_datatype_enum for dtype in value]})
    if isinstance(value, bool):
        return tf.AttrValue(b=value)
    if isinstance(value, int | np.integer):
        return tf.AttrValue(i=int(value))
    return tf.AttrValue(tensor=value)
