"""In the script's process: stopping it at its first training step, and storing that step."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NoReturn

import numpy as np
import tensorflow.compat.v1 as tf

from ..._tf.session_calls import Call, watch_every_session
from ...checkpoints.read import Tensors
from ...errors import OLD_CODE
from ...graph import ops
from ...graph.backward import starts_backward_pass
from ...graph.nodes import Nodes, node_of, tensor_name
from ...graph.walk import ancestors, op_of
from ...graph.writes import find_writers, variables_of
from .first_step import script_sources, store

_KEYS = tf.GraphKeys
_COLLECTIONS = (
    _KEYS.GLOBAL_VARIABLES, _KEYS.LOCAL_VARIABLES, _KEYS.TRAINABLE_VARIABLES, _KEYS.GLOBAL_STEP, _KEYS.UPDATE_OPS,
)  # fmt: skip
# Another train op's queue may never be filled.
_PATIENCE = tf.RunOptions(timeout_in_ms=30_000)
_LARGEST_VARIABLE = 10**7
# These are loaded as old code, but are not the script's.
_LIBRARIES = ("legacy_towers", "keras", "keras_applications", "keras_preprocessing")


def stop_at_first_step(scratch: Path, hand_over: Callable[[Path], NoReturn]) -> None:
    """From now on no Session trains. The first call that would is stored in a new folder, which is handed over."""
    only_one = threading.Lock()

    def watch(call: Call) -> None:
        fed = frozenset([*call.feeds, *call.connected])
        if not _trains(call.session.graph, call.wanted, fed):
            return
        with only_one:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            _store(call, folder)
            hand_over(folder)

    watch_every_session(watch)


@lru_cache(maxsize=256)
def _trains(graph: tf.Graph, wanted: tuple[str, ...], fed: frozenset[str]) -> bool:
    """Whether the call runs an optimizer's op, or changes a variable by a gradient."""
    given = set(map(node_of, fed))
    needed = ancestors((op_of(graph.as_graph_element(name)) for name in wanted), stop=lambda op: op.name in given)
    variables = graph.get_collection(_KEYS.GLOBAL_VARIABLES) + graph.get_collection(_KEYS.LOCAL_VARIABLES)
    initializers = {variable.initializer for variable in variables}
    writers = [op for op in needed - initializers if ops.writes_variable(op.type)]
    if any("Apply" in op.type for op in writers):
        return True
    behind = ancestors(writers, stop=initializers.__contains__)
    return any(starts_backward_pass(op.name) for op in behind)


def _store(call: Call, folder: Path) -> None:
    session = call.session
    graph = tf.train.export_meta_graph(graph=session.graph, collection_list=_COLLECTIONS)
    nodes = Nodes(graph.graph_def)
    writers = find_writers(nodes)

    feeds = {tensor_name(name): value for name, value in call.feeds.items()}
    connected = {tensor_name(name): tensor_name(origin) for name, origin in call.connected.items()}
    feeds |= session.run(connected, feeds)
    fed = set(map(node_of, feeds))
    ran = nodes.ancestors(call.wanted, stop=fed, control=True) & writers.keys()

    # One run gives the whole batch. An error here is the one that the script's own call would have raised.
    sources = script_sources(nodes)
    values = session.run({name: name for name in _inputs(nodes, ran, sources | fed)}, feeds)

    # The graph's other train ops are compared too, if their examples can be had.
    from_gradients = nodes.descendants(filter(starts_backward_pass, nodes.by_name)) & writers.keys()
    further = _inputs(nodes, from_gradients, sources) - values.keys() - feeds.keys()
    for source in set(map(node_of, further)):
        with suppress(tf.errors.OpError):
            values |= session.run({name: name for name in further if node_of(name) == source}, feeds, _PATIENCE)

    changed = {variable for writer in ran | from_gradients for variable in writers[writer]}
    trainable = session.graph.get_collection(_KEYS.TRAINABLE_VARIABLES)
    changed |= {variable.op.name for variable in trainable if variable.shape.rank}  # a scalar may hold a rate
    read = nodes.ancestors(ran | from_gradients, stop=sources).intersection(variables_of(nodes))
    values |= _values_of(session, nodes, read - changed)
    store(folder, graph, feeds | values, ran=ran, fed=feeds, lines=_lines(session.graph))


def _inputs(nodes: Nodes, writers: set[str], sources: set[str]) -> set[str]:
    """The tensors of the sources that the writers need."""
    needed = nodes.ancestors(writers, stop=sources, control=True)
    read = {tensor for tensor in nodes.tensors_read_by(needed - sources) if node_of(tensor) in sources}
    return {tensor for tensor in read if nodes.dtype(tensor) not in (tf.variant, tf.resource)}


def _values_of(session: tf.Session, nodes: Nodes, variables: set[str]) -> Tensors:
    """The graph may be finalized, so this makes do with the ops that it has."""
    values = {}
    for name in variables:
        size = tf.TensorShape(nodes.attribute(name, "shape").shape).num_elements()
        readings = [name]
        if nodes.types[name] == "VarHandleOp":
            readings = [op for op in nodes.consumers[name] if nodes.types[op] == "ReadVariableOp"]
        readings = [op for op in readings if not nodes.controls[op]]
        if readings and size is not None and size <= _LARGEST_VARIABLE:
            with suppress(tf.errors.OpError):
                values[name] = np.asarray(session.run(f"{readings[0]}:0"))
    return values


def _lines(graph: tf.Graph) -> dict[str, str]:
    """For each op, the innermost line of old code that was running when it was made."""
    namespaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    own_files = {
        names.get("__file__")
        for names in namespaces
        if isinstance(names.get("__builtins__"), dict)
        and OLD_CODE in names["__builtins__"]
        and str(names.get("__name__")).partition(".")[0] not in _LIBRARIES
    }

    @cache
    def shown(file: str) -> str:
        return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file

    lines = {}
    for op in graph.get_operations():
        frames = [frame for frame in op.traceback or () if frame.filename in own_files]
        if frames:
            lines[op.name] = f"{shown(frames[-1].filename)}, line {frames[-1].lineno}"
    return lines
