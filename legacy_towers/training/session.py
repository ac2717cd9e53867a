"""The Session that hooks share with the trainer."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from .._tf.rewritten_sessions import EditFunction, Rewrite, RewritingSession
from ..graph.walk import ancestors, op_of
from ..towers.dependencies import variables_written


class Effects(NamedTuple):
    """What running some fetches would do."""

    written: frozenset[str]
    takes_a_batch: bool


class TrainingSession(RewritingSession):
    """A Session that can note which variables hooks change, so that other devices and workers get the change.

    Args:
        tracking: Whether other workers will be sent them.
        copy_ops: By name, what copies a variable to this worker's other devices.

    Attributes:
        changed: Their names. Whoever sends them empties it.
    """

    def __init__(
        self,
        target: str,
        config: tf.ConfigProto,
        rewrite: Rewrite | None,
        edit_function: EditFunction | None = None,
        *,
        tracking: bool,
        copy_ops: Mapping[str, tf.Operation],
    ) -> None:
        super().__init__(target, config, rewrite, edit_function)
        self._tracking = tracking or bool(copy_ops)
        self._copy_ops = copy_ops
        self._effects: dict[frozenset[tf.Operation], Effects] = {}
        self._uncopied: set[str] = set()
        self.changed: set[str] = set()

    def run(self, fetches: Any, *args: Any, **kwargs: Any) -> Any:
        with self.tracked(fetches):
            return super().run(fetches, *args, **kwargs)

    def make_callable(self, fetches: Any, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        function = super().make_callable(fetches, *args, **kwargs)

        def call(*values: Any, **options: Any) -> Any:
            with self.tracked(fetches):
                return function(*values, **options)

        return call

    def run_untracked(self, *args: Any, **kwargs: Any) -> Any:
        """For the step itself, which changes every device and worker alike."""
        return super().run(*args, **kwargs)

    @contextmanager
    def tracked(self, fetches: Any) -> Iterator[None]:
        """Brings the copies up to date before the fetches run, and notes afterwards what they changed."""
        if self._uncopied:
            super().run([self._copy_ops[name] for name in sorted(self._uncopied)])
            self._uncopied.clear()
        written = self.effects_of(fetches).written if self._tracking else frozenset()
        try:
            yield
        finally:
            self.changed |= written
            self._uncopied |= written & self._copy_ops.keys()

    def effects_of(self, fetches: Any) -> Effects:
        ops = frozenset(op_of(self.graph.as_graph_element(fetch)) for fetch in _leaves(fetches))
        if ops not in self._effects:
            needed = ancestors(ops)
            takes_a_batch = any(op.type == "IteratorGetNext" for op in needed)
            self._effects[ops] = Effects(frozenset(variables_written(*needed)), takes_a_batch)
        return self._effects[ops]


def _leaves(fetches: Any) -> list[Any]:
    leaves: list[Any] = []
    for fetch in tf.nest.flatten(fetches):
        is_sparse = isinstance(fetch, tf.SparseTensor | tf.IndexedSlices | tf.RaggedTensor)
        leaves += tf.nest.flatten(fetch, expand_composites=True) if is_sparse else [fetch]
    return [leaf for leaf in leaves if leaf is not None]
