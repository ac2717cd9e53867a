"""What old model code may leave in a step that cannot run, or cannot be repeated."""

from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..console import listing, warn
from ..errors import Failure
from ..graph.ops import calls_function, is_stateful_random, waits_for_queue
from ..graph.walk import Ops, called_functions


def review_step(ops: Ops) -> None:
    """Refuses a step that could not run, and warns of one that would not repeat. `ops` are all that it needs."""
    unfed = sorted(op.name for op in ops if op.type == "Placeholder")
    if unfed:
        raise Failure(
            f"the step needs the placeholder {listing(unfed)}, which is never fed. In a tower, bind it with "
            "tower.feed({placeholder: value}). For a value that Python sets, use a variable and run.assign in a hook."
        )

    nodes = [(op.name, op.node_def) for op in ops if is_stateful_random(op.type) or waits_for_queue(op.type)]
    nodes += [(f"{node.name} in {op.name}", node) for op in ops for node in called_nodes(op)]
    queues = sorted(name for name, node in nodes if waits_for_queue(node.op))
    if queues:
        raise Failure(
            f"the step reads from a queue ({listing(queues, 2)}), and would wait for ever: no queue runner is started. "
            "Take the data from `batch`, and read files with record_inputs or example_inputs."
        )
    warn_of_stateful_ops(name for name, node in nodes if _draws_at_every_run(node))


def stateful_ops_in(definition: tf.GraphDef) -> list[str]:
    nodes = [node for function in definition.library.function for node in _used_nodes(function)]
    return [node.name for node in nodes if _draws_at_every_run(node)]


def warn_of_stateful_ops(names: Iterable[str]) -> None:
    names = sorted(set(names))
    if names:
        warn(
            f"these random ops cannot be made repeatable, so a resumed run will not be exact: {listing(names, 3)}. "
            "docs/porting.md says which can."
        )


def _draws_at_every_run(node: tf.NodeDef) -> bool:
    is_fixed = "deterministic" in node.attr and node.attr["deterministic"].b
    return is_stateful_random(node.op) and not is_fixed


def called_nodes(op: tf.Operation) -> list[tf.NodeDef]:
    """The nodes of the branches, loop bodies and other functions that an op calls, at any depth."""
    if not calls_function(op.type):
        return []

    def body_of(name: str) -> list[tf.NodeDef] | None:
        function = graphs.function_definition(op.graph, name)
        return _used_nodes(function) if function else None

    return [node for name in called_functions([op.node_def], body_of) for node in body_of(name) or ()]


def _used_nodes(function: graphs.FunctionDef) -> list[tf.NodeDef]:
    """A stateful op that was replaced stays in its function, with nothing reading it."""
    read = [tensor for node in function.node_def for tensor in node.input]
    read += function.ret.values()
    used = {tensor.lstrip("^").partition(":")[0] for tensor in read}
    return [node for node in function.node_def if node.name in used]
