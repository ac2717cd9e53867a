"""Making every random number a function of the run's seed."""

import hashlib

import tensorflow.compat.v1 as tf

from ..tf1 import compat


def mix(*keys: object) -> int:
    """A 63-bit number, never 0, that any change in the keys changes."""
    return int.from_bytes(hashlib.sha256(repr(keys).encode()).digest()[:8], "little") >> 1 | 1


def is_stateful_random(operation: tf.Operation) -> bool:
    return any(attribute.name == "seed2" for attribute in operation.op_def.attr)


def seed_by_name(graph: tf.Graph, seed: int) -> None:
    """Seeds each unseeded random op from its name.

    A graph-level seed would go by the op's position, and the starting weights would then change
    with the number of towers or the form of the inputs.
    """
    operations = graph.get_operations()
    kinds = {operation.type: operation for operation in operations}
    random = {kind for kind, operation in kinds.items() if is_stateful_random(operation)}
    for operation in operations:
        if operation.type in random and not operation.get_attr("seed") and not operation.get_attr("seed2"):
            compat.seed_op(operation, mix(seed), mix(operation.name))
