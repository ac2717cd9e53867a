"""Sessions that run a rewritten copy of their graph, which TensorFlow allows only through private names.

A Session looks up its feeds and fetches by name, so a copy that keeps the names can stand in for the graph. The graph
itself never changes: what a program looks up, differentiates, saves or exports is what it built.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from google.protobuf.message import Error as ProtobufError
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.client.session import BaseSession
from tensorflow.python.framework import c_api_util

# Given the ops that are new in a graph, a rewrite returns the nodes to run for those that it replaces.
Rewrite = Callable[[Sequence[tf.Operation]], dict[tf.Operation, list[tf.NodeDef]]]

_extend_plainly = BaseSession._extend_graph


class RewritingSession(tf.Session):
    """A Session that runs its graph as `rewrite` changes it, or as it is if that is None."""

    def __init__(self, target: str, config: tf.ConfigProto, rewrite: Rewrite | None) -> None:
        super().__init__(target, config=config)
        self._copy = _Copy(rewrite)

    def _extend_graph(self) -> None:
        self._copy.bring_up_to_date(self)


def rewrite_every_session(rewrite_for: Callable[[tf.Session], Rewrite | None]) -> None:
    """For the rest of the process. `rewrite_for` is asked once for each Session, when that first runs."""

    def extend(session: Any) -> None:
        if "_copy" not in vars(session):
            vars(session).setdefault("_copy", _Copy(rewrite_for(session)))
        session._copy.bring_up_to_date(session)

    BaseSession._extend_graph = extend


class _Copy:
    """One Session's copy. It is made at the first run, if there is anything to rewrite by then."""

    def __init__(self, rewrite: Rewrite | None) -> None:
        self._rewrite = rewrite
        self._graph: tf.Graph | None = None
        self._version = 0
        self._ops_copied = 0
        self._functions_copied = 0
        self._lock = threading.Lock()

    def bring_up_to_date(self, session: Any) -> None:
        with self._lock:
            if self._rewrite and not self._graph:
                self._start(session, self._rewrite)
            elif self._rewrite and self._graph and session.graph.version != self._version:
                self._add_new_ops(session.graph, self._graph, self._rewrite)
        _extend_plainly(session)

    def _start(self, session: Any, rewrite: Rewrite) -> None:
        copy = tf.Graph()
        try:
            is_rewritten = self._add_new_ops(session.graph, copy, rewrite)
        except (tf.errors.OpError, ValueError, ProtobufError):
            # A Session accepts more than an import does: over 2 GB of constants, or an unused op of unfit shapes.
            is_rewritten = False
        if is_rewritten:
            self._graph = copy
            _reopen(session, copy)
        else:
            self._rewrite = None

    def _add_new_ops(self, graph: Any, copy: tf.Graph, rewrite: Rewrite) -> bool:
        """Returns False, and copies nothing, where the first ops need no rewriting."""
        with graph._session_run_lock():
            version = graph.version
            ops = graph.get_operations()[self._ops_copied :]
            functions = len(graph._functions)
        replacements = rewrite(ops)
        if not replacements and not self._ops_copied:
            return False

        addition = tf.GraphDef(versions=graph.graph_def_versions)
        for op in ops:
            addition.node.extend(replacements.get(op) or [op.node_def])
        if functions != self._functions_copied:
            addition.library.CopyFrom(graph.as_graph_def().library)
        _import(addition, copy)

        self._version = version
        self._ops_copied += len(ops)
        self._functions_copied = functions
        return True


def _import(addition: tf.GraphDef, graph: Any) -> None:
    """As `tf.import_graph_def`, but with no Python object for each op, which would take most of the time."""
    scoped_options = c_api_util.ScopedTFImportGraphDefOptions()
    options = scoped_options.options
    c_api.TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, False)
    _connect(addition, graph, options)
    with graph._c_graph.get() as c_graph, c_api_util.tf_buffer(addition.SerializeToString()) as serialized:
        c_api_util.ScopedTFImportGraphDefResults(c_api.TF_GraphImportGraphDefWithResults(c_graph, serialized, options))


def _connect(addition: tf.GraphDef, graph: Any, options: Any) -> None:
    """Maps the inputs that name an op of an earlier import to that op."""
    # All its ops count as new, since none has a Python object.
    earlier = {c_api.TF_OperationName(op): op for op in graph.new_operations()}
    if not earlier:
        return
    for source in {source for node in addition.node for source in node.input}:
        name, _, index = source.removeprefix("^").partition(":")
        op = earlier.get(name)
        if op is None:
            continue
        if source.startswith("^"):
            c_api.TF_ImportGraphDefOptionsRemapControlDependency(options, name, op)
        else:
            output = c_api_util.tf_output(op, int(index or 0))
            c_api.TF_ImportGraphDefOptionsAddInputMapping(options, name, int(index or 0), output)


def _reopen(session: Any, graph: Any) -> None:
    """Puts a Session that has run nothing on another graph."""
    unused = session._session
    options = c_api.TF_NewSessionOptions(target=session._target, config=session._config)
    try:
        with graph._c_graph.get() as c_graph:
            session._session = c_api.TF_NewSessionRef(c_graph, options)
    finally:
        c_api.TF_DeleteSessionOptions(options)
    c_api.TF_CloseSession(unused)
    c_api.TF_DeleteSession(unused)
