"""Weight penalties that only the first tower builds, and that count once in every tower.

A layer makes its regularizer's penalty along with the weight, and old code adds weight decay `if not scope.reuse`.
In an old script the later towers found both in the collections, which filled up from tower to tower.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..console import listing, note
from ..graph.ops import is_variable
from ..graph.walk import Ops, ancestors, in_program_order
from .dependencies import variables_touched, variables_written
from .variables import GLOBAL_STEP

LOSS_COLLECTIONS = (tf.GraphKeys.LOSSES, tf.GraphKeys.REGULARIZATION_LOSSES)


@dataclass(frozen=True, eq=False)
class _Term:
    """An entry of a collection, and what tells it from the others when another tower builds it again.

    Attributes:
        variables: The names of those that it reads.
        op_types: How many ops of each type compute it.
        constants: The numbers in it, which tell two penalties on one weight apart.
    """

    collection: str
    tensor: tf.Tensor
    variables: set[str]
    op_types: Counter[str]
    constants: list[Any]

    @classmethod
    def of(cls, collection: str, tensor: tf.Tensor) -> "_Term":
        ops = in_program_order(ancestors([tensor]))
        variables = {op.name for op in ops if is_variable(op.type)}
        op_types = Counter(op.type for op in ops if op.type != "Identity")
        return cls(collection, tensor, variables, op_types, [op.get_attr("value") for op in ops if op.type == "Const"])

    def distance(self, other: "_Term") -> tuple[int, bool]:
        unshared_ops = (self.op_types - other.op_types) + (other.op_types - self.op_types)
        return unshared_ops.total(), self.constants != other.constants


class Penalties:
    """Finds the first tower's terms on weights alone, and lends them to each tower that does not add them itself.

    Attributes:
        shared: The first tower's tensors that other towers use.
    """

    def __init__(self) -> None:
        self.shared: list[tf.Tensor] = []
        self._regularizers: list[tf.Tensor] = []
        self._terms: list[_Term] = []
        self._on_weights: list[_Term] = []
        self._first_scope = ""
        self._loss_counts: dict[str, int] = {}

    @contextmanager
    def recording(self, scope: str) -> Iterator[None]:
        """Surrounds the first tower's function."""
        graph = tf.get_default_graph()
        first_op = graph.version
        yield
        self._first_scope = scope
        self._regularizers = list(filter(_is_regularizer, graph.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)))
        self.shared = list(self._regularizers)
        self._loss_counts = {key: len(graph.get_collection(key)) for key in LOSS_COLLECTIONS}
        for key in graph.collections:
            for entry in graph.get_collection(key):
                if _may_be_a_term(key, entry, graph) and graphs.creation_number(entry.op) > first_op:
                    self._terms.append(_Term.of(key, entry))

    def keep_those_on_weights(self, towers_own: Ops) -> None:
        """`towers_own` are the ops whose values differ from tower to tower: its batch, its seeds and its variables."""
        self._on_weights = [term for term in self._terms if _is_on_weights_alone(term.tensor, towers_own)]

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Surrounds a later tower's function."""
        graph = tf.get_default_graph()
        for penalty in self._regularizers:
            # Code that filters the collection by its tower's scope must find them in every tower.
            is_scoped = penalty.name.startswith(self._first_scope)
            tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.identity(penalty) if is_scoped else penalty)

        keys = dict.fromkeys(term.collection for term in self._on_weights)
        collections = {key: _Collection(graph, key, self._terms) for key in keys}
        for term in self._on_weights:
            collections[term.collection].lend(term)
        for key, collection in collections.items():
            graphs.set_collection(graph, key, collection)
        yield
        self._note_missing_losses(graph)
        self._share([term for collection in collections.values() for term in collection.take_back()])

    def _note_missing_losses(self, graph: tf.Graph) -> None:
        for key, count in list(self._loss_counts.items()):
            if len(graph.get_collection(key)) < count:
                del self._loss_counts[key]
                note(
                    f"only the first tower adds some terms to {key!r} that depend on more than weights; "
                    "they count in that tower alone, or with several machines in the first tower of each"
                )

    def _share(self, terms: list[_Term]) -> None:
        new = [term.tensor for term in terms if not any(term.tensor is known for known in self.shared)]
        self.shared += new
        if new:
            note(
                f"only the first tower adds {listing((tensor.op.name for tensor in new), 2)} to a collection; "
                "such terms on weights alone count once in every tower"
            )


class _Collection(list[Any]):
    """A collection while a later tower is built. Each lent term is in it until the tower adds its own."""

    def __init__(self, graph: tf.Graph, key: str, first_towers: list[_Term]) -> None:
        super().__init__(graph.get_collection(key))
        self._graph = graph
        self._key = key
        self._not_added = [term for term in first_towers if term.collection == key]
        self._lent: dict[_Term, tf.Tensor] = {}

    def lend(self, term: _Term) -> None:
        # The copy is in this tower's scope, for code that filters by that.
        self._lent[term] = tf.identity(term.tensor, name="shared_penalty")
        if self._key in LOSS_COLLECTIONS:
            super().append(self._lent[term])
        else:
            self._replace(term.tensor, self._lent[term])

    def append(self, entry: Any) -> None:
        super().append(entry)
        if not self._lent or not _may_be_a_term(self._key, entry, self._graph):
            return
        own = _Term.of(self._key, entry)
        alike = [term for term in self._not_added if term.variables == own.variables]
        if not alike:
            return
        term = min(alike, key=own.distance)
        self._not_added.remove(term)
        if term not in self._lent:
            return

        # The tower may have summed the collection already, at a point where the first tower's lacked the term.
        with tf.control_dependencies(None):
            graphs.replace_input(self._lent[term].op, term.tensor, tf.zeros_like(term.tensor, name="no_penalty"))
        self._take_back(term)

    def take_back(self) -> list[_Term]:
        """Returns the terms that the tower did not add itself."""
        terms = list(self._lent)
        for term in terms:
            self._take_back(term)
        return terms

    def _take_back(self, term: _Term) -> None:
        copy = self._lent.pop(term)
        if self._key in LOSS_COLLECTIONS:
            self[:] = [entry for entry in self if entry is not copy]
        else:
            self._replace(copy, term.tensor)

    def _replace(self, old: tf.Tensor, new: tf.Tensor) -> None:
        self[:] = [new if entry is old else entry for entry in self]


def _is_regularizer(penalty: Any) -> bool:
    """Whether a layer or `get_variable` made it along with a weight, whatever else it depends on."""
    return "/Regularizer/" in penalty.name


def _may_be_a_term(key: str, entry: Any, graph: tf.Graph) -> bool:
    if not tf.is_symbolic_tensor(entry) or not entry.dtype.is_floating or _is_regularizer(entry):
        return False
    is_usable = entry.graph is graph and not graphs.is_in_v1_control_flow(entry.op)
    return is_usable and (key in LOSS_COLLECTIONS or entry.shape.rank == 0)


def _is_on_weights_alone(term: tf.Tensor, towers_own: Ops) -> bool:
    ops = ancestors([term])
    reads_weights = any(variables_touched(op) - {GLOBAL_STEP} for op in ops)
    return reads_weights and not variables_written(*ops) and ops.isdisjoint(towers_own)
