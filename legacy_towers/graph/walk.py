"""Following a graph's edges: one search, and the walks over a built graph's ops that are made of it."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeAlias, TypeVar

import tensorflow.compat.v1 as tf

from .._tf import graphs
from .ops import without_ref

T = TypeVar("T", bound=Hashable)
Ops = set[tf.Operation]
Fetch: TypeAlias = tf.Operation | tf.Tensor | tf.Variable


def walk(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Breadth-first search: yields the starts and all that `neighbours` leads to from them, each once.

    `neighbours` is asked about a node only after the caller has handled that node.
    """
    waiting = deque(starts)
    seen = set()
    while waiting:
        node = waiting.popleft()
        if node not in seen:
            seen.add(node)
            yield node
            waiting.extend(neighbours(node))


def op_of(fetch: Fetch) -> tf.Operation:
    """The op behind a tensor, or behind the variable that `assign` returns."""
    return fetch if isinstance(fetch, tf.Operation) else fetch.op


def predecessors(op: tf.Operation) -> list[tf.Operation]:
    """The ops that must run first: those that make its inputs, and its control inputs."""
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def ancestors(fetches: Iterable[Fetch], *, stop: Callable[[tf.Operation], bool] = lambda _op: False) -> Ops:
    """The ops that running these would run. It does not look at or beyond an op for which `stop` is true."""

    def wanted(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
        return [op for op in ops if not stop(op)]

    return set(walk(wanted(map(op_of, fetches)), lambda op: wanted(predecessors(op))))


def followers(ops: Iterable[tf.Operation]) -> defaultdict[tf.Operation, list[tf.Operation]]:
    """For any op, those of `ops` that have it as a predecessor."""
    found = defaultdict(list)
    for op in ops:
        for source in predecessors(op):
            found[source].append(op)
    return found


def in_v1_loops(ops: Ops) -> Ops:
    """Those that run inside a v1 loop. `ops` must hold their own ancestors."""
    after = followers(ops)
    depth_changes = {"Enter": 1, "Exit": -1}

    def further_inside(place: tuple[tf.Operation, int]) -> list[tuple[tf.Operation, int]]:
        op, depth = place
        places = [(other, depth + depth_changes.get(without_ref(other.type), 0)) for other in after[op]]
        return [(other, depth) for other, depth in places if depth > 0]

    entrances = [(op, 1) for op in ops if without_ref(op.type) == "Enter"]
    return {op for op, _ in walk(entrances, further_inside)}


def built_since(version: int, fetches: Iterable[Fetch]) -> Ops:
    """The ancestors that were made after the graph had that version."""
    return ancestors(fetches, stop=lambda op: graphs.creation_number(op) <= version)


def in_program_order(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    return sorted(ops, key=graphs.creation_number)


def called_functions(callers: Iterable[tf.NodeDef], body_of: Callable[[str], Iterable[tf.NodeDef] | None]) -> list[str]:
    """The names of the branches, loop bodies and other functions that the nodes call, at any depth.

    Args:
        body_of: The nodes of the function of that name, or None if there is no such function.
    """

    def called_by(nodes: Iterable[tf.NodeDef]) -> list[str]:
        return [name for node in nodes for name in _names_that_may_be_called(node) if body_of(name) is not None]

    return list(walk(called_by(callers), lambda function: called_by(body_of(function) or ())))


def _names_that_may_be_called(node: tf.NodeDef) -> list[str]:
    """A `Defun` is called by using its name as the op's type, and any other function through an attribute."""
    functions = [function for value in node.attr.values() for function in (value.func, *value.list.func)]
    return [node.op, *(function.name for function in functions if function.name)]
