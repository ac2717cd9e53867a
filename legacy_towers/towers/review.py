"""What old model code may leave in a tower that cannot run, or cannot be repeated."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import listing, warn
from ..errors import Failure
from .randomness import is_stateful_random

_STATEFUL_CALLS = ("If", "While", "Case", "StatefulPartitionedCall")
_ASSIGNMENTS = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")


def review_tower(loss: tf.Tensor, *, side_by_side: bool) -> None:
    """`side_by_side` says that other towers run at the same time as this one."""
    operations = _needed_by(loss.op)
    if unfed := sorted(op.name for op in operations if op.type == "Placeholder"):
        raise Failure(
            f"the loss needs the placeholder {listing(unfed)}, and nothing feeds a tower. "
            "Take data from `batch`, and make any other value a constant or a function of tower.step."
        )
    if random := _stateful_random(operations, loss.graph):
        warn(
            f"the towers use stateful random ops ({listing(random, 2)}), so a resumed run will not be exact. "
            "Use tower.dropout(x, keep_prob), or a tf.random.stateless_* op with seed=tower.seed()."
        )
    if side_by_side and (assignments := sorted(op.name for op in operations if op.type in _ASSIGNMENTS)):
        warn(
            f"every tower changes variables in place ({listing(assignments, 2)}), so they race and runs will not "
            "repeat. Put such updates in UPDATE_OPS; for batch norm, delete updates_collections=None."
        )


def _needed_by(last: tf.Operation) -> set[tf.Operation]:
    waiting, seen = [last], set()
    while waiting:
        if (operation := waiting.pop()) not in seen:
            seen.add(operation)
            waiting += [*(tensor.op for tensor in operation.inputs), *operation.control_inputs]
    return seen


def _stateful_random(operations: set[tf.Operation], graph: tf.Graph) -> list[str]:
    found = [op for op in operations if is_stateful_random(op)]
    if calls := [op for op in operations if op.type in _STATEFUL_CALLS]:
        functions = {function.signature.name: function for function in graph.as_graph_def().library.function}
        found += [op for op in calls if _calls_random_op(op.node_def, functions)]
    return sorted(op.name for op in found)


def _calls_random_op(node: tf.NodeDef, functions: Mapping[str, Any]) -> bool:
    called = (function.name for value in node.attr.values() for function in (value.func, *value.list.func))
    inside = (inner for name in called if name in functions for inner in functions[name].node_def)
    return any("seed2" in inner.attr or _calls_random_op(inner, functions) for inner in inside)
