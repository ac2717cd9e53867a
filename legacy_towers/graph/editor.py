"""Running an edited copy of part of a saved graph. It is the only way by which an old graph's ops come to run.

A saved graph is data from elsewhere, so none of its ops may touch files, the network or Python.
"""

import re
from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike

from .._tf.gpus import gpu_config
from .._tf.op_registry import op_definition
from ..errors import Failure, cause_of
from . import ops
from .nodes import Nodes, node_of, tensor_name
from .walk import walk
from .writes import variable_behind, variable_type

# A node's attribute: an AttrValue, a type, a list of types, a switch, a number or a TensorProto.
Attribute = object

_SCOPE = "legacy_towers_verify"
# The pass that merges these ops ends the process if one has a control input.
_MERGED_BY_ONEDNN = ("Conv2D", "Conv2DBackpropFilter", "BiasAdd", "BiasAddGrad", "Pad")
# An op with state may run only if it is known to keep that state inside the Session.
_HARMLESS_STATE = re.compile(
    r"(ReadVariableOp|VarIsInitializedOp|VariableShape|ResourceGather(Nd)?|TemporaryVariable|Assert|CheckNumerics"
    r"|TensorArray\w*|Stack(Push|Pop|Close)?(V2)?|If|While|Case|StatefulPartitionedCall|MutexV2|MutexLock"
    r"|ConsumeMutexLock|Random(Uniform(Int)?|StandardNormal|Shuffle|Gamma|Poisson(V2)?|Crop)|Multinomial"
    r"|(Parameterized)?TruncatedNormal|SampleDistortedBoundingBox(V2)?|(Log)?UniformCandidateSampler)$"
)
# These reach outside although TensorFlow calls them stateless.
_REACHES_OUTSIDE = re.compile(
    r"^_|PyFunc|File|Save|Restore|Checkpoint|Reader|Writer|Dataset|Iterator|Rpc|Remote|Debug|Print|Abort|Immutable"
    r"|Remap|Vocab|Collective|Nccl|Send|Recv|Xla|TPU|Proto|Table|Cache|Embedding|FixedUnigram|Summary|Infeed|Outfeed"
)


class CannotRun(Failure):
    """The graph has an op that may not run, or that this TensorFlow cannot load."""


class Editor:
    """Collects changes, and leaves the graph that it was given as it is."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._changed: dict[str, tf.NodeDef] = {}
        earlier = (name.removeprefix(f"{_SCOPE}/") for name in nodes.by_name if name.startswith(_SCOPE))
        self._added = max((int(number) for number in earlier if number.isdecimal()), default=0)

    def node(self, name: str) -> tf.NodeDef:
        """The copy of a node, to be changed in place."""
        if name not in self._changed:
            self._changed[name] = tf.NodeDef()
            self._changed[name].CopyFrom(self._nodes.by_name[name])
        return self._changed[name]

    def new_name(self) -> str:
        self._added += 1
        return f"{_SCOPE}/{self._added}"

    def add(self, kind: str, inputs: Sequence[str] = (), *, name: str | None = None, **attributes: Attribute) -> str:
        """Adds a node, or replaces the one of that name. A control input starts with ^."""
        node = tf.NodeDef(name=name or self.new_name(), op=kind, input=inputs)
        for key, value in attributes.items():
            node.attr[key].CopyFrom(_attribute(value))
        self._changed[node.name] = node
        return node.name

    def placeholder(self, dtype: tf.DType) -> str:
        return self.add("Placeholder", dtype=dtype) + ":0"

    def constant(self, value: ArrayLike, dtype: tf.DType) -> str:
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

    def redirect(self, tensor: str, replacement: str) -> None:
        """The nodes that read a tensor read another instead."""
        for name in self._nodes.consumers[node_of(tensor)]:
            edges = self.node(name).input
            edges[:] = [replacement if tensor_name(edge) == tensor else edge for edge in edges]

    def read_references(self) -> None:
        """Branches and loops take the values of reference variables, which may then be replaced by any tensor."""
        for name, kind in self._nodes.types.items():
            if kind in ("RefSwitch", "RefEnter", "RefIdentity", "RefMerge", "RefExit", "RefNextIteration"):
                self.node(name).op = ops.without_ref(kind)

    def part(self, targets: Iterable[str]) -> Nodes:
        """What the targets need, as a graph of its own. Control inputs that only order ops are left out."""
        return Nodes(self._needed_by(targets, ordered=False))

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
                raise CannotRun(f"This TensorFlow cannot load the old graph: {cause_of(error)}.") from None

        # The graph must run as it was written.
        config = gpu_config()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        return tf.Session(graph=graph, config=config)

    def _needed_by(self, targets: Iterable[str], ordered: bool) -> tf.GraphDef:
        definition = tf.GraphDef(versions=self._nodes.definition.versions)
        edges_of: dict[str, list[str]] = {}
        for name in walk(map(node_of, targets), edges_of.__getitem__):
            node = definition.node.add()
            node.CopyFrom(self._changed.get(name) or self._nodes.by_name[name])

            # Drop the edges that are not wanted, and follow the rest.
            edges = [edge for edge in node.input if not edge.startswith("^") or self._keeps(edge[1:], ordered)]
            if node.op == "Print":
                edges = edges[:1] + [edge for edge in edges if edge.startswith("^")]
            node.input[:] = edges
            edges_of[name] = [node_of(edge.removeprefix("^")) for edge in edges]
            _clean(node)
            if node.op in _MERGED_BY_ONEDNN:
                self._move_control_inputs(node, definition)

        functions = self._nodes.called_functions(definition.node)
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


class VariableAccess:
    """Ops that set and read some variables of an edited graph."""

    def __init__(self, editor: Editor, nodes: Nodes, variables: list[str]) -> None:
        self._placeholders = {}
        self._assignments = {}
        self._readings = {}
        for name in variables:
            dtype = variable_type(nodes, name)
            value = editor.placeholder(dtype)
            self._placeholders[name] = value
            if nodes.types[name] == "VarHandleOp":
                self._assignments[name] = editor.add("AssignVariableOp", [name, value], dtype=dtype)
                self._readings[name] = editor.add("ReadVariableOp", [name], dtype=dtype) + ":0"
            else:
                self._assignments[name] = editor.add("Assign", [name, value], T=dtype, validate_shape=False)
                self._readings[name] = f"{name}:0"
        self.nodes = [*self._assignments.values(), *self._readings.values()]

    def load(self, session: tf.Session, values: Mapping[str, np.ndarray]) -> None:
        feeds = {placeholder: values[name] for name, placeholder in self._placeholders.items()}
        session.run(list(self._assignments.values()), feeds)

    def read(self, session: tf.Session) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in session.run(self._readings).items()}


class Formula:
    """Some tensors, as a function of the variables and the given nodes that they read.

    Attributes:
        arguments: The names of those variables, and of those nodes' tensors.
    """

    def __init__(
        self, nodes: Nodes, tensors: Sequence[str], given: Container[str] = (), *, trusted: bool = False
    ) -> None:
        self._tensors = list(tensors)
        self._placeholders: list[tuple[str, str]] = []
        editor = Editor(nodes)
        needed = nodes.ancestors(tensors, stop=given)
        read = nodes.tensors_read_by(name for name in needed if name not in given) | set(tensors)

        for name in needed:
            if name in given:
                fed = editor.feed_in_place_of(name, read.intersection(nodes.outputs(name)))
                self._placeholders += fed.items()
            elif nodes.types[name] in ("Variable", "VariableV2", "ReadVariableOp"):
                variable = variable_behind(nodes, name) or name
                editor.add("Placeholder", name=name, dtype=nodes.dtype(name))
                self._placeholders.append((variable, f"{name}:0"))
            elif nodes.types[name] == "RefSwitch":
                editor.node(name).op = "Switch"
        self.arguments = {argument for argument, _ in self._placeholders}
        self._session = editor.session(tensors, ordered=False, trusted=trusted)

    def __call__(self, values: Mapping[str, ArrayLike]) -> list[np.ndarray]:
        feeds = {placeholder: values[argument] for argument, placeholder in self._placeholders}
        return self._session.run(self._tensors, feeds)


def refuse_unsafe(nodes: Nodes, names: Iterable[str]) -> None:
    for name in names:
        reason = objection(nodes, name)
        if reason:
            raise CannotRun(f"The old step cannot be run: {reason}.")


def objection(nodes: Nodes, name: str) -> str | None:
    """Why the node may not run, if it may not."""
    kinds = {nodes.types[name], *(node.op for node in nodes.called_nodes(name))}
    for kind in sorted(kinds):
        # A function that takes the name of an op is judged as that op.
        definition = op_definition(kind)
        if definition is None and kind in nodes.functions:
            continue
        if definition is None:
            return f"{name} uses the custom op {kind}, which this TensorFlow does not have"
        is_harmless = ops.is_variable(kind) or ops.writes_variable(kind) or _HARMLESS_STATE.match(kind)
        if _REACHES_OUTSIDE.search(kind) or (definition.is_stateful and not is_harmless):
            return f"{name} uses the op {kind}, which may touch files, the network or Python, and so is never run"
    return None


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


def _attribute(value: Attribute) -> tf.AttrValue:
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
