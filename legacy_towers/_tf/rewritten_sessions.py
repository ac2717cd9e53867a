"""Sessions that run a rewritten copy of their graph, which TensorFlow allows only through private names.

A Session looks up its feeds and fetches by name, so a copy that keeps the names can stand in for the graph. The graph
itself never changes: what a program looks up, differentiates, saves or exports is what it built.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from graphlib import TopologicalSorter
from typing import Any

import tensorflow.compat.v1 as tf
from google.protobuf.message import Error as ProtobufError
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.client.session import BaseSession
from tensorflow.python.framework import c_api_util

from . import patches
from .graphs import FunctionDef

# For ops in the order in which they were built, the nodes that a Session runs. One of an op's nodes has its name.
Nodes = dict[tf.Operation, list[tf.NodeDef]]
# Given the nodes of the ops that are new in a graph, a rewrite returns the entries that it changes.
Rewrite = Callable[[Nodes], Nodes]
# Changes the Session's copy of a function, such as a loop's body, in place.
EditFunction = Callable[[FunctionDef], None]

_extend_plainly = BaseSession._extend_graph


def chained(*rewrites: Rewrite) -> Rewrite:
    """Each rewrite is given what the ones before it have left."""

    def rewrite_in_turn(nodes: Nodes) -> Nodes:
        changed: Nodes = {}
        for rewrite in rewrites:
            changed |= rewrite(nodes | changed)
        return changed

    return rewrite_in_turn


class RewritingSession(tf.Session):
    """A Session that runs its graph as `rewrite` changes it, or as it is if that is None."""

    def __init__(
        self, target: str, config: tf.ConfigProto, rewrite: Rewrite | None, edit_function: EditFunction | None = None
    ) -> None:
        super().__init__(target, config=config)
        _open_on_copy(self, rewrite, edit_function)

    def _extend_graph(self) -> None:
        _extend(self)


def rewrite_every_session(rewrite_for: Callable[[tf.Session, tf.ConfigProto], Rewrite | None]) -> None:
    """For the rest of the process, Sessions place ops softly and run their graph as `rewrite_for` says.

    It is given a new Session and a copy of its settings, which it may change if it returns a rewrite.
    """

    def rewriting(open_plainly: Callable[..., None]) -> Callable[..., None]:
        @wraps(open_plainly)
        def open_rewritten(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
            open_plainly(session, target, graph, _placing_softly(config))
            if not isinstance(session, RewritingSession):
                _open_on_copy(session, rewrite_for(session, session._config))

        return open_rewritten

    patches.SESSION_OPENING.apply(rewriting)
    patches.SESSION_EXTENDING.apply(lambda _original: _extend)


def _placing_softly(config: tf.ConfigProto | None) -> tf.ConfigProto:
    soft = tf.ConfigProto()
    if config is not None:
        soft.CopyFrom(config)
    soft.allow_soft_placement = True
    return soft


def _open_on_copy(session: Any, rewrite: Rewrite | None, edit_function: EditFunction | None = None) -> None:
    """Moves a new Session to an empty copy of its graph, which `_extend` fills."""
    if rewrite is None:
        return
    session._copy = _Copy(session.graph, rewrite, edit_function)
    unused = session._session
    options = c_api.TF_NewSessionOptions(target=session._target, config=session._config)
    try:
        with session._copy.graph._c_graph.get() as c_graph:
            session._session = c_api.TF_NewSessionRef(c_graph, options)
    finally:
        c_api.TF_DeleteSessionOptions(options)
    c_api.TF_CloseSession(unused)
    c_api.TF_DeleteSession(unused)


def _extend(session: Any) -> None:
    """TensorFlow calls this before each run, to hand the Session the ops that are new."""
    copy = vars(session).get("_copy")
    if copy is None:
        _extend_plainly(session)
        return
    # The graph's lock waits for another thread that is half-way through a loop or a gradient.
    with session.graph._session_run_lock(), copy.lock:
        copy.catch_up()
        _extend_plainly(session)


class _Copy:
    """One Session's copy of a graph. If Ctrl-C interrupts `catch_up`, the next call finishes the work."""

    def __init__(self, original: Any, rewrite: Rewrite, edit_function: EditFunction | None) -> None:
        self.graph: Any = tf.Graph()
        self.lock = threading.RLock()
        self._original = original
        self._rewrite = rewrite
        self._edit_function = edit_function
        self._version = 0
        self._ops_copied = 0
        self._functions: set[str] = set()
        self._imported: dict[str, Any] = {}  # TensorFlow's own handles, by name
        self._ops: dict[str, tf.Operation] = {}

    def catch_up(self) -> None:
        version = self._original.version
        if version == self._version:
            return
        ops = self._original.get_operations()
        new = {op: [op.node_def] for op in ops[self._ops_copied :]}
        new |= self._rewrite(new)
        nodes = [node for group in new.values() for node in group]

        self._copy_functions()
        if self._ops_copied or not self._import_at_once(nodes):
            self._add_one_by_one(nodes)
        self._ops_copied = len(ops)
        self._version = version

    def _copy_functions(self) -> None:
        functions = self._original._functions
        addition = tf.GraphDef(versions=self._original.graph_def_versions)
        for name in functions.keys() - self._functions:
            function = functions[name]
            addition.library.function.append(function.cached_definition)
            if self._edit_function:
                self._edit_function(addition.library.function[-1])
            if getattr(function, "grad_func_name", None):
                addition.library.gradient.add(function_name=name, gradient_func=function.grad_func_name)
        self._import(addition)
        self._functions.update(functions)

    def _import_at_once(self, nodes: Sequence[tf.NodeDef]) -> bool:
        """The quick way, as it makes no Python object for each op. It adds all the nodes or none.

        It refuses some that a Session accepts: over 2 GB of constants, or an op named like an earlier op's scope.
        """
        try:
            self._import(tf.GraphDef(node=nodes, versions=self._original.graph_def_versions))
        except (tf.errors.OpError, ValueError, ProtobufError):
            return False
        return True

    def _import(self, addition: tf.GraphDef) -> None:
        scoped_options = c_api_util.ScopedTFImportGraphDefOptions()
        options = scoped_options.options
        c_api.TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, False)
        with self.graph._c_graph.get() as c_graph, c_api_util.tf_buffer(addition.SerializeToString()) as serialized:
            results = c_api.TF_GraphImportGraphDefWithResults(c_graph, serialized, options)
            c_api_util.ScopedTFImportGraphDefResults(results)

    def _add_one_by_one(self, nodes: Sequence[tf.NodeDef]) -> None:
        """Each after its inputs. As when a v1 loop was built, the edges that close it come last."""
        self._imported = self._imported or {c_api.TF_OperationName(op): op for op in self.graph.new_operations()}
        by_name = {node.name: node for node in nodes}
        loop_ends = {node.name for node in nodes if node.op.endswith("NextIteration")}
        sources = {node.name: {_op_name(source) for source in node.input} - loop_ends for node in nodes}

        for name in TopologicalSorter(sources).static_order():
            if name not in self._ops and name not in self._imported:
                node = by_name[name]
                inputs = [node.input[0] if _op_name(source) in loop_ends else source for source in node.input]
                self._ops[name] = self._add(node, inputs)

        for node in nodes:
            for position, source in enumerate(node.input):
                if _op_name(source) in loop_ends:
                    self._op(node.name)._update_input(position, self._tensor(source))

    def _add(self, node: tf.NodeDef, sources: Sequence[str]) -> tf.Operation:
        inputs = [self._tensor(source) for source in sources if not source.startswith("^")]
        controls = [self._op(source) for source in sources if source.startswith("^")]
        with suppress(ValueError):
            return tf.Operation.from_node_def(node, self.graph, inputs, control_inputs=controls)

        # An op such as `parallel_stack` insists on shapes that only `set_shape` gave, and nodes do not hold those.
        with suppress(KeyError, ValueError):
            for tensor in inputs:
                tensor.set_shape(self._original.get_tensor_by_name(tensor.name).shape)
            return tf.Operation.from_node_def(node, self.graph, inputs, control_inputs=controls)

        # Editing a graph can leave an op whose inputs' shapes do not fit, which matters only if it runs.
        with self.graph.as_default(), tf.name_scope(f"{node.name}/of_any_shape/"):
            inputs = [tf.placeholder_with_default(tensor, None) for tensor in inputs]
        return tf.Operation.from_node_def(node, self.graph, inputs, control_inputs=controls)

    def _tensor(self, source: str) -> tf.Tensor:
        return self._op(source).outputs[int(source.partition(":")[2] or 0)]

    def _op(self, source: str) -> tf.Operation:
        name = _op_name(source)
        if name not in self._ops:
            self._ops[name] = self.graph._create_op_from_tf_operation(self._imported[name], compute_device=False)
        return self._ops[name]


def _op_name(source: str) -> str:
    return source.removeprefix("^").partition(":")[0]
