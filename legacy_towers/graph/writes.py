"""A graph's variables, and the ops that change them."""

import re
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf.op_registry import op_definition
from . import ops
from .nodes import Nodes, node_of

_APPLY = re.compile(r"(Resource)?(?P<sparse>Sparse)?Apply(?P<rule>\w+?)(V2)?$")


@dataclass(frozen=True)
class Apply:
    """One of TensorFlow's optimizer ops, with its inputs sorted by their part.

    Attributes:
        rule: Such as "Adam" or "Momentum".
        gradient: The tensor of a dense gradient; None for a sparse one.
        slots: The optimizer's variables, by the op's names for them.
        settings: The tensors of the learning rate and the like, by the op's names for them.
    """

    node: str
    rule: str
    variable: str
    gradient: str | None
    slots: dict[str, str]
    settings: dict[str, str]

    def shared_settings(self, other: "Apply") -> list[str]:
        return [part for part in self.settings if part in other.settings]


def variables_of(nodes: Nodes) -> list[str]:
    return [name for name, kind in nodes.types.items() if ops.is_variable(kind)]


def variable_type(nodes: Nodes, variable: str) -> tf.DType:
    return tf.as_dtype(nodes.attribute(variable, "dtype").type)


def variable_behind(nodes: Nodes, tensor: str) -> str | None:
    """The variable that a reference, a handle or a plain reading stands for."""
    name = node_of(tensor)
    while _stands_for_its_input(nodes.types[name]):
        name = nodes.producers(name)[0]
    return name if ops.is_variable(nodes.types[name]) else None


def find_writers(nodes: Nodes) -> dict[str, list[str]]:
    """For each op that changes variables, those variables."""
    writers = {}
    for name, kind in nodes.types.items():
        if _APPLY.match(kind) and op_definition(kind):
            arguments = zip(op_definition(kind).input_arg, nodes.inputs[name])
            targets = [tensor for argument, tensor in arguments if _is_variable(argument)]
        elif ops.writes_variable(kind):
            targets = nodes.inputs[name][:1]
        elif any(ops.writes_variable(node.op) for node in nodes.called_nodes(name)):
            targets = nodes.inputs[name]
        else:
            continue
        written = [variable_behind(nodes, tensor) for tensor in targets]
        if any(written):
            writers[name] = [variable for variable in written if variable]
    return writers


def increment_of(nodes: Nodes, variable: str, writers: list[str]) -> float:
    """What those writers together add to a scalar variable, if they only add constants; otherwise 0."""
    if nodes.attribute(variable, "shape").shape.dim:
        return 0
    increment = 0.0
    for writer in writers:
        value = nodes.inputs[writer][-1]
        total = node_of(nodes.behind(value, ("Identity", "Switch")))
        terms = []
        if nodes.types[writer].startswith("AssignAdd"):
            terms = [value]
        elif nodes.types[writer] in ("Assign", "AssignVariableOp") and nodes.types[total] in ("Add", "AddV2"):
            terms = [term for term in nodes.inputs[total] if variable_behind(nodes, term) != variable]

        amount = nodes.constant(terms[0]) if len(terms) == 1 else None
        if amount is None or amount.size != 1 or amount <= 0:
            return 0
        increment += float(amount.item())
    return increment


def as_apply(nodes: Nodes, name: str) -> Apply | None:
    kind = _APPLY.match(nodes.types[name])
    definition = op_definition(nodes.types[name])
    if not kind or not definition:
        return None

    gradient = None
    slots = {}
    settings = {}
    for argument, tensor in zip(definition.input_arg, nodes.inputs[name]):
        variable = variable_behind(nodes, tensor)
        if argument.name in ("grad", "delta"):
            gradient = None if kind["sparse"] else tensor
        elif variable and (_is_variable(argument) or argument.name.endswith("_power")):
            slots[argument.name] = variable
        elif argument.name != "indices":
            settings["lr" if argument.name == "alpha" else argument.name] = tensor
    if "var" not in slots:
        return None
    return Apply(name, kind["rule"], slots.pop("var"), gradient, slots, settings)


def _stands_for_its_input(kind: str) -> bool:
    return ops.forwards_input(kind) or ops.writes_variable(kind) or kind == "ReadVariableOp"


def _is_variable(argument: Any) -> bool:
    return argument.is_ref or argument.type == tf.resource.as_datatype_enum
