"""Making every random number a function of the run's seed."""

import hashlib
from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from .. import compat
from ..console import listing, warn


def mix(*keys: object) -> int:
    """A 63-bit number, never 0, that any change in the keys changes."""
    return int.from_bytes(hashlib.sha256(repr(keys).encode()).digest()[:8], "little") >> 1 | 1


def _is_stateful_random(operation: tf.Operation) -> bool:
    return any(attribute.name == "seed2" for attribute in operation.op_def.attr)


def seed_by_name(graph: tf.Graph, seed: int) -> None:
    """Seeds each unseeded random op from its name.

    A graph-level seed would go by the op's position, and the starting weights would then change
    with the number of towers or the form of the inputs.
    """
    operations = graph.get_operations()
    kinds = {operation.type: operation for operation in operations}
    random = {kind for kind, operation in kinds.items() if _is_stateful_random(operation)}
    for operation in operations:
        if operation.type in random and not operation.get_attr("seed") and not operation.get_attr("seed2"):
            compat.seed_op(operation, mix(seed), mix(operation.name))


def warn_of_stateful_ops(outputs: Iterable[tf.Tensor]) -> None:
    """Such ops start their sequence again in a resumed run."""
    waiting, seen = [tensor.op for tensor in outputs], set()
    while waiting:
        if (operation := waiting.pop()) not in seen:
            seen.add(operation)
            waiting += [tensor.op for tensor in operation.inputs]
    if names := sorted(operation.name for operation in seen if _is_stateful_random(operation)):
        warn(
            f"the towers use stateful random ops ({listing(names, 2)}), so a resumed run will not be exact. "
            "Use tower.dropout(x, keep_prob), or a tf.random.stateless_* op with seed=tower.seed()."
        )
