"""What old model code may leave in a step that cannot run, or cannot be repeated."""

from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..console import listing, warn
from ..errors import Failure
from ..graph.walk import Ops, ancestors
from .randomness import is_stateful_random

# Each waits for a thread that nobody starts.
_QUEUE_OPS = ("QueueDequeue", "QueueEnqueue", "ReaderRead", "Unstage", "MapUnstage", "OrderedMapUnstage", "BarrierTake")
# These compute nothing from a tensor's values.
_MOVING_OPS = ("Identity", "Reshape", "Transpose", "Squeeze", "ExpandDims", "StridedSlice", "Shape", "EnsureShape")


def review_step(ops: Ops) -> None:
    """Refuses a step that could not run, and warns of one that would not repeat. `ops` are all that it needs."""
    unfed = sorted(op.name for op in ops if op.type == "Placeholder")
    if unfed:
        raise Failure(
            f"the step needs the placeholder {listing(unfed)}, which is never fed. In a tower, bind it with "
            "tower.feed({placeholder: value}). For a value that Python sets, use a variable and run.assign in a hook."
        )

    one_of_each_type = {op.type: op for op in ops}.values()
    calling = {op.type for op in one_of_each_type if _calls_a_function(op)}
    random = {op.type for op in one_of_each_type if is_stateful_random(op)}
    nodes = [(op.name, op.node_def) for op in ops if op.type in random or op.type.startswith(_QUEUE_OPS)]
    for op in ops:
        if op.type in calling:
            nodes += [(f"{node.name} in {op.name}", node) for node in called_nodes(op.node_def, op.graph)]

    queues = sorted(name for name, node in nodes if node.op.startswith(_QUEUE_OPS))
    if queues:
        raise Failure(
            f"the step reads from a queue ({listing(queues, 2)}), and would wait for ever: no queue runner is started. "
            "Take the data from `batch`, and read files with record_inputs or example_inputs."
        )
    warn_of_stateful_ops(name for name, node in nodes if _draws_at_every_run(node))


def review_precision(losses: Iterable[tf.Tensor], precision: str) -> None:
    """Warns where `--precision` has no effect, because the tower computes in float32 all the same."""
    if precision == "float32":
        return
    ops = ancestors(losses)
    nodes = [op.node_def for op in ops]
    nodes += [node for op in ops if _calls_a_function(op) for node in called_nodes(op.node_def, op.graph)]
    computing = [node for node in nodes if "T" in node.attr and node.op not in _MOVING_OPS]
    if not any(tf.as_dtype(precision).as_datatype_enum == node.attr["T"].type for node in computing):
        warn(
            f"--precision={precision} has no effect: no op of the tower computes in {precision}. "
            "Cast the inputs to tower.dtype in tower_loss."
        )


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
    return "seed2" in node.attr and not is_fixed


def _calls_a_function(op: tf.Operation) -> bool:
    return any("func" in attribute.type for attribute in op.op_def.attr)


def called_nodes(node: tf.NodeDef, graph: tf.Graph) -> Iterator[tf.NodeDef]:
    """The nodes of the branches, loop bodies and other functions that a node calls, at any depth."""
    for attribute in node.attr.values():
        for called in (attribute.func, *attribute.list.func):
            function = graphs.function_definition(graph, called.name) if called.name else None
            for inner in _used_nodes(function) if function else ():
                yield inner
                yield from called_nodes(inner, graph)


def _used_nodes(function: Any) -> list[tf.NodeDef]:
    """A stateful op that was replaced stays in its function, with nothing reading it."""
    read = [tensor for node in function.node_def for tensor in node.input]
    read += function.ret.values()
    used = {tensor.lstrip("^").partition(":")[0] for tensor in read}
    return [node for node in function.node_def if node.name in used]
