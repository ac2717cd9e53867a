"""Small parts of a graph, such as a learning rate's schedule, as functions that can be called by themselves."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import tensorflow.compat.v1 as tf

from ..graph import ops
from ..graph.nodes import Nodes, node_of
from ..graph.walk import walk

# A counter of examples or tokens goes far beyond any step number.
_LARGEST_COUNT = 2**40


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

    variables = {name for name in needed if ops.is_variable(nodes.types[name])}
    others = (variables | set(map(node_of, inputs))) - set(map(node_of, steps))
    from_steps_alone = set(walk(map(node_of, steps), users)) - set(walk(others, users))
    return set(walk(from_steps_alone, operands))
