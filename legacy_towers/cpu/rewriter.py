"""Turning rules that build with TensorFlow's Python API into the nodes that a Session runs in place of ops.

A rule is asked once for each kind of op and its shapes, on a copy of the op in a scratch graph. What it builds is then
stamped out for every op like it, which is many times quicker than building it again.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from .._tf.rewritten_sessions import Nodes
from .control_flow import ControlFlow


class Rule(NamedTuple):
    """A faster way to compute some ops.

    Attributes:
        build: Given a copy of the op that reads placeholders, it builds the outputs, or returns None to keep the op.
        applies_to: Given the op in the user's graph, whether the ops around it allow the replacement.
    """

    op_types: Collection[str]
    build: Callable[[tf.Operation], tf.Tensor | Sequence[tf.Tensor] | None]
    applies_to: Callable[[tf.Operation], bool] = lambda _op: True


class _Node(NamedTuple):
    """A node of a template. Its inputs are (node, output) pairs, and `kind` is all the rest but its name."""

    name: str
    kind: bytes
    inputs: list[tuple[str, int]]


class _Template(NamedTuple):
    arguments: list[str]  # the placeholder for each of the op's inputs
    nodes: list[_Node]  # each after its inputs; the last has the op's outputs

    @property
    def has_constants(self) -> bool:
        return any(not node.inputs for node in self.nodes)


class Rewriter:
    """A `Rewrite` for one Session. Each op is replaced by the first of the rules that builds something for it.

    Replacements share the nodes that they have in common, as a convolution and its gradients do.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._templates: dict[Hashable, _Template | None] = {}
        self._control_flow = ControlFlow()

    def __call__(self, ops: Collection[tf.Operation]) -> Nodes:
        self._control_flow.add(ops)
        shared: dict[Hashable, str] = {}
        templates = {op: self._first_template(op) for op in ops}
        return {op: _stamp(template, op, shared) for op, template in templates.items() if template}

    def _first_template(self, op: tf.Operation) -> _Template | None:
        for rule in self._rules:
            template = self._template(rule, op) if op.type in rule.op_types else None
            if template and self._may_stand_for(template, op) and rule.applies_to(op):
                return template
        return None

    def _may_stand_for(self, template: _Template, op: tf.Operation) -> bool:
        # Constants could not reach into a v1 loop.
        if template.has_constants and self._control_flow.is_in_v1_loop(op):
            return False
        return not self._control_flow.follows_write(op)

    def _template(self, rule: Rule, op: tf.Operation) -> _Template | None:
        # Attributes with an underscore say where or how to run the op.
        attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
        shapes = [str(tensor.shape) for tensor in (*op.inputs, *op.outputs)]
        signature = (rule.build, _kind(op.type, attributes), *shapes)
        if signature not in self._templates:
            self._templates[signature] = _trace(rule, op, attributes)
        return self._templates[signature]


def _stamp(template: _Template, op: tf.Operation, shared: dict[Hashable, str]) -> list[tf.NodeDef]:
    arguments = {name: tensor.name for name, tensor in zip(template.arguments, op.inputs)}
    control_inputs = [f"^{control.name}" for control in op.control_inputs]
    names: dict[str, str] = {}
    stamped = []
    for node in template.nodes:
        inputs = [arguments.get(source) or f"{names[source]}:{index}" for source, index in node.inputs]
        if any(source in arguments for source, _ in node.inputs):
            inputs += control_inputs

        key = (node.kind, op.device, *inputs)
        is_last = node is template.nodes[-1]
        if is_last or key not in shared:
            new = tf.NodeDef.FromString(node.kind)
            new.name = op.name if is_last else f"{op.name}/cpu_kernel/{node.name}"
            new.device = op.device
            new.input.extend(inputs)
            stamped.append(new)
            if not is_last:
                shared[key] = new.name
        names[node.name] = shared.get(key, op.name)
    return stamped


def _kind(op_type: str, attributes: Mapping[str, tf.AttrValue]) -> bytes:
    return tf.NodeDef(op=op_type, attr=attributes).SerializeToString(deterministic=True)


def _trace(rule: Rule, op: tf.Operation, attributes: dict[str, tf.AttrValue]) -> _Template | None:
    with tf.Graph().as_default() as graph:
        arguments = [tf.placeholder(tensor.dtype.base_dtype, tensor.shape) for tensor in op.inputs]
        try:
            copy = graph.create_op(op.type, arguments, [tensor.dtype for tensor in op.outputs], attrs=attributes)
            for tensor, original in zip(copy.outputs, op.outputs):
                tensor.set_shape(original.shape)
        except ValueError:
            return None  # `set_shape` has declared shapes that contradict each other
        replacement = rule.build(copy)
        if replacement is None:
            return None
        outputs = tf.nest.flatten(replacement)
        last = tf.identity(outputs[0]).op if len(outputs) == 1 else tf.identity_n(outputs)[0].op

    # Ops are listed after their inputs, so one pass backwards finds all that are needed.
    needed = {last}
    nodes = []
    for built in reversed(graph.get_operations()):
        if built in needed and built.type != "Placeholder":
            tensors = list(map(_unchanged_source, built.inputs))
            needed.update(tensor.op for tensor in tensors)
            inputs = [(tensor.op.name, tensor.value_index) for tensor in tensors]
            nodes.append(_Node(built.name, _kind(built.type, built.node_def.attr), inputs))
    return _Template([argument.op.name for argument in arguments], nodes[::-1])


def _unchanged_source(tensor: tf.Tensor) -> tf.Tensor:
    """The same value, from before any padding or slicing that does nothing. Each node costs memory in every tower."""
    while tensor.op.type in ("Pad", "Slice"):
        source = tensor.op.inputs[0]
        if not source.shape.is_fully_defined() or tensor.shape.as_list() != source.shape.as_list():
            break
        tensor = source
    return tensor
