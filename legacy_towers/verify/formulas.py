"""Small parts of a graph, such as a learning rate's schedule, as functions that can be called by themselves."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph.nodes import Nodes, node_of, reachable
from ..graph.writes import VARIABLES, variable_behind
from .editing import Editor

# A counter of examples or tokens goes far beyond any step number.
_LARGEST_COUNT = 2**40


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

    def __call__(self, values: Mapping[str, Any]) -> list[np.ndarray]:
        feeds = {placeholder: values[argument] for argument, placeholder in self._placeholders}
        return self._session.run(self._tensors, feeds)


def whole_numbers_in(nodes: Nodes, names: set[str]) -> set[int]:
    """The constants among those nodes and their functions that could count steps, epochs or examples."""
    constants = [nodes.by_name[name] for name in names]
    constants += [node for name in names for node in nodes.called_nodes(name)]
    numbers = set()
    for node in constants:
        if node.op != "Const" or node.attr["dtype"].type == tf.string.as_datatype_enum:
            continue
        for value in tf.make_ndarray(node.attr["value"].tensor).ravel()[:100].tolist():
            if 2 <= value < _LARGEST_COUNT:
                numbers.add(int(value))
    return numbers


def with_products(numbers: set[int]) -> set[int]:
    """A schedule may change at the 30th epoch of 391 steps, and hold only those two numbers."""
    return numbers | {a * b for a, b in combinations(numbers, 2) if a * b < _LARGEST_COUNT}


def step_arithmetic(nodes: Nodes, steps: Sequence[str], needed: set[str], inputs: Iterable[str]) -> set[str]:
    """The needed nodes that compute something from the steps alone, with their constants."""

    # A value inside a cond is not computed from the condition.
    def operands(name: str) -> list[str]:
        return nodes.producers(name)[: 1 if nodes.types[name].endswith("Switch") else None]

    def users(name: str) -> list[str]:
        return [user for user in nodes.consumers[name] if user in needed and name in operands(user)]

    variables = {name for name in needed if nodes.types[name] in VARIABLES}
    others = (variables | set(map(node_of, inputs))) - set(map(node_of, steps))
    return reachable(reachable(steps, users) - reachable(others, users), operands)
