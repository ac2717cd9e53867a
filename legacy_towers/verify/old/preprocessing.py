"""The preprocessing that an old graph did before its queue, run on the port's examples."""

from collections.abc import Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from ..._tf.op_registry import op_definition
from ...graph.editor import Formula, objection
from ...graph.nodes import Nodes, node_of, short_name

_MOST_OPS = 300


class Replay:
    """The old ops from `start` to the queue, as a function of a batch."""

    def __init__(self, nodes: Nodes, start: str, enqueued: str) -> None:
        self.start = short_name(start)
        self._tensor = start
        self._shape = nodes.shape(start)
        self._formula = Formula(nodes, [enqueued], {node_of(start)})

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        shape = [-1] if self._shape is None else [-1 if size is None else size for size in self._shape]
        return np.stack([self._formula({self._tensor: example.reshape(shape)})[0] for example in batch])


def replays(nodes: Nodes, dequeued: str, dtype: tf.DType, size: int) -> Iterator[Replay]:
    """From each tensor of that type and size from which the old graph computed an example with no random op."""
    enqueued = _enqueued(nodes, dequeued)
    if not enqueued:
        return
    ops = nodes.ancestors([enqueued])
    opaque = {name for name in ops if _is_opaque(nodes, name)}
    visible = nodes.ancestors([enqueued], stop=opaque)
    if len(visible) > _MOST_OPS:
        return

    read = nodes.tensors_read_by(visible - opaque)
    for start in sorted(read, key=lambda tensor: -nodes.position[node_of(tensor)]):
        shape = nodes.shape(start)
        has_the_size = shape is not None and (None in shape or np.prod(shape) == size)  # type: ignore[arg-type]
        if not has_the_size or nodes.dtype(start) != dtype or not nodes.ancestors([start]) & opaque:
            continue

        # The rest must follow from this tensor alone, and from no other output of its op.
        producer = node_of(start)
        between = nodes.ancestors([enqueued], stop={producer}) - {producer}
        outputs_read = {tensor for tensor in nodes.tensors_read_by(between) if node_of(tensor) == producer}
        if not between & opaque and outputs_read == {start}:
            yield Replay(nodes, start, enqueued)


def _is_opaque(nodes: Nodes, name: str) -> bool:
    if objection(nodes, name) or nodes.types[name].startswith(("Placeholder", "Variable")):
        return True
    return op_definition(nodes.types[name]).is_stateful and nodes.types[name] != "Assert"


def _enqueued(nodes: Nodes, dequeued: str) -> str | None:
    """The tensor of one example that a batching queue was given, behind any queues that only prefetch."""
    name, _, index = dequeued.partition(":")
    if not nodes.types[name].startswith("QueueDequeue"):
        return None
    queue = nodes.producers(name)[0]
    enqueues = [op for op in nodes.consumers[queue] if nodes.types[op] in ("QueueEnqueue", "QueueEnqueueV2")]
    if not enqueues:
        return None
    component = nodes.inputs[enqueues[0]][1 + int(index)]
    if nodes.types[name] in ("QueueDequeue", "QueueDequeueV2"):
        return _enqueued(nodes, nodes.behind(component, ("Identity",)))
    return component
