"""Rules for faster kernels, and how they become the nodes that a Session runs in place of ops.

A rule builds with TensorFlow's Python API, once for each type of op and its shapes, on a copy of the op in a scratch
graph. What it builds is a template for every op like it, since copying nodes is many times quicker than building them.
docs/extending.md shows how to add a rule.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from .._tf.rewritten_sessions import Nodes
from ..graph.ops import without_ref, writes_variable
from ..graph.walk import Ops, ancestors, followers, in_v1_loops, walk

Build = Callable[[tf.Operation], tf.Tensor | Sequence[tf.Tensor] | None]
Compute = Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]

# Counters and batch norm's statistics are no larger, and the weights of a layer that we transform are.
_SMALL_VARIABLE = 4096


class Rule(NamedTuple):
    """A faster way to compute some ops.

    Attributes:
        build: Given a copy of the op that reads placeholders, it builds the outputs, or returns None to keep the op.
        applies_to: Given the op in the user's graph, whether the ops around it allow the replacement.
    """

    op_types: Collection[str]
    build: Build
    applies_to: Callable[[tf.Operation], bool] = lambda _op: True


def outputs_of(build: Build, op: tf.Operation) -> list[tf.Tensor] | None:
    replacement = build(op)
    return None if replacement is None else tf.nest.flatten(replacement)


def similar_op(op: tf.Operation, inputs: Sequence[tf.Tensor], op_type: str = "", **changes: Any) -> tf.Operation:
    """An op with other inputs, and with other values for the attributes named. Each is bytes or a list of integers."""
    attributes = dict(op.node_def.attr)
    for name, value in changes.items():
        attributes[name] = tf.AttrValue(s=value) if isinstance(value, bytes) else tf.AttrValue(list={"i": value})
    return op.graph.create_op(op_type or op.type, inputs, [output.dtype for output in op.outputs], attrs=attributes)


def with_fallback(op: tf.Operation, conditions: Sequence[tf.Tensor], compute: Compute) -> list[tf.Tensor]:
    """The op's outputs: from `compute` if all the conditions hold, and otherwise from TensorFlow's kernel.

    A rule sees the declared shapes, which `set_shape` may have made false, so a kernel checks here the sizes that it
    relies on. Each input has a condition of its own, so that ops which read one tensor share what they compute from it.
    """
    assert len(conditions) == len(op.inputs), f"{op.type} needs one condition for each of its {len(op.inputs)} inputs"
    suits = reduce(tf.logical_and, conditions)
    checked = [tf.raw_ops.Switch(data=x, pred=condition).output_true for x, condition in zip(op.inputs, conditions)]
    ours = [tf.raw_ops.Switch(data=output, pred=suits).output_true for output in compute(checked)]

    # Every input is switched, or oneDNN would merge this op with a neighbour, which would then be skipped with it.
    inputs = [tf.raw_ops.Switch(data=x, pred=suits).output_false for x in op.inputs]
    dtypes = [output.dtype for output in op.outputs]
    plain = op.graph.create_op(op.type, inputs, dtypes, name="fallback", attrs=dict(op.node_def.attr))
    return [tf.raw_ops.Merge(inputs=list(pair)).output for pair in zip(plain.outputs, ours)]


def true_shape(tensor: tf.Tensor) -> tf.Tensor:
    """`tf.shape` would believe the declared shape."""
    return tf.raw_ops.Shape(input=tensor)


def fits(sizes: tf.Tensor, expected: Sequence[int | None], at_least: int = 1) -> tf.Tensor:
    """Whether the sizes are those expected. None stands for any size from `at_least` on."""
    if None not in expected:
        return tf.reduce_all(tf.equal(sizes, expected))
    least = [at_least if size is None else size for size in expected]
    most = [tf.int32.max if size is None else size for size in expected]
    return tf.reduce_all((sizes >= least) & (sizes <= most))


class _Node(NamedTuple):
    """A node of a template. Its inputs are (node, output) pairs, and `kind` is its type and attributes."""

    name: str
    kind: bytes
    inputs: list[tuple[str, int]]
    control_inputs: list[str]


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

    def __call__(self, nodes: Nodes) -> Nodes:
        templates = {op: template for op in nodes if (template := self._first_template(op))}
        kept = _unsafe_to_replace(templates)
        shared: dict[Hashable, str] = {}
        return {op: _instantiate(template, op, shared) for op, template in templates.items() if op not in kept}

    def _first_template(self, op: tf.Operation) -> _Template | None:
        for rule in self._rules:
            template = self._template(rule, op) if op.type in rule.op_types else None
            if template and rule.applies_to(op):
                return template
        return None

    def _template(self, rule: Rule, op: tf.Operation) -> _Template | None:
        # Attributes with an underscore say where or how to run the op.
        attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
        shapes = [str(tensor.shape) for tensor in (*op.inputs, *op.outputs)]
        signature = (rule.build, _kind(op.type, attributes), *shapes)
        if signature not in self._templates:
            self._templates[signature] = _trace(rule, op, attributes)
        return self._templates[signature]


def _unsafe_to_replace(templates: Mapping[tf.Operation, _Template]) -> Ops:
    """The ops that follow a write to a reference variable, and those in a v1 loop, which constants cannot enter.

    An op that runs after such a write sees the new value, even through an earlier read. It may wait for the write
    through just one of its inputs, and a transform of the other would then see the old value.
    """
    if not templates:
        return set()
    graph = next(iter(templates)).graph
    if not any(without_ref(op.type) == "Enter" or _writes_large_reference(op) for op in graph.get_operations()):
        return set()  # which spares most launches the walks

    earlier = ancestors(templates)
    after = followers(earlier)
    after_writes = walk(filter(_writes_large_reference, earlier), lambda op: after[op])
    in_loops = in_v1_loops(earlier) & templates.keys()
    return {*after_writes, *(op for op in in_loops if templates[op].has_constants)}


def _writes_large_reference(op: tf.Operation) -> bool:
    if not writes_variable(op.type):
        return False
    variable = op.inputs[0]
    size = variable.shape.num_elements()
    is_reference = variable.dtype != variable.dtype.base_dtype
    return is_reference and (size is None or size > _SMALL_VARIABLE)


def _instantiate(template: _Template, op: tf.Operation, shared: dict[Hashable, str]) -> list[tf.NodeDef]:
    arguments = {name: tensor.name for name, tensor in zip(template.arguments, op.inputs)}
    control_inputs = [f"^{control.name}" for control in op.control_inputs]
    names: dict[str, str] = {}
    copies = []
    for node in template.nodes:
        inputs = [arguments.get(source) or f"{names[source]}:{index}" for source, index in node.inputs]
        inputs += [f"^{names[source]}" for source in node.control_inputs]
        if any(source in arguments for source, _ in node.inputs):
            inputs += control_inputs

        key = (node.kind, op.device, *inputs)
        is_last = node is template.nodes[-1]
        if is_last or key not in shared:
            new = tf.NodeDef.FromString(node.kind)
            new.name = op.name if is_last else f"{op.name}/cpu_kernel/{node.name}"
            new.device = op.device
            new.input.extend(inputs)
            copies.append(new)
            if not is_last:
                shared[key] = new.name
        names[node.name] = shared.get(key, op.name)
    return copies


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
        outputs = outputs_of(rule.build, copy)
        if outputs is None:
            return None
        last = tf.identity(outputs[0]).op if len(outputs) == 1 else tf.identity_n(outputs)[0].op

    # Ops are listed after their inputs, so one pass backwards finds all that are needed.
    needed = {last}
    nodes = []
    for built in reversed(graph.get_operations()):
        if built in needed and built.type != "Placeholder":
            tensors = list(map(_unchanged_source, built.inputs))
            needed.update([tensor.op for tensor in tensors], built.control_inputs)
            inputs = [(tensor.op.name, tensor.value_index) for tensor in tensors]
            control_inputs = [control.name for control in built.control_inputs]
            nodes.append(_Node(built.name, _kind(built.type, built.node_def.attr), inputs, control_inputs))
    return _Template([argument.op.name for argument in arguments], nodes[::-1])


def _unchanged_source(tensor: tf.Tensor) -> tf.Tensor:
    """The same value, from before any padding or slicing that does nothing. Each node costs memory in every tower."""
    while tensor.op.type in ("Pad", "Slice"):
        source = tensor.op.inputs[0]
        if not source.shape.is_fully_defined() or tensor.shape.as_list() != source.shape.as_list():
            break
        tensor = source
    return tensor
