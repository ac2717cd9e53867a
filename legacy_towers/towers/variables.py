"""The variables that towers share: how they are made, named and selected."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from graphlib import TopologicalSorter
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf.slim import old_layers
from ..console import listing, note
from ..errors import Failure, UsageError
from ..graph.walk import ancestors
from .precision import float32_storage

GLOBAL_STEP = "global_step"

_note_once = cache(note)  # every tower selects its variables


def create_global_step() -> tf.Variable:
    variable = tf.get_variable(GLOBAL_STEP, [], tf.int64, tf.zeros_initializer(), trainable=False, use_resource=True)
    tf.add_to_collection(tf.GraphKeys.GLOBAL_STEP, variable)
    return variable


@contextmanager
def resource_variables(device: str | None = None) -> Iterator[None]:
    """Variables made inside are resource variables, even after `tf.disable_v2_behavior()`."""

    def create(next_creator: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        with tf.device(device or ""):
            variable = next_creator(**arguments | {"use_resource": True})
        # Resource variables have lost this method. A plain read will do, since they are initialised in order.
        variable.initialized_value = variable.read_value
        return variable

    with tf.variable_creator_scope(create):
        yield


@contextmanager
def custom_getter(getter: Callable[..., Any], **more: Any) -> Iterator[None]:
    """Passes `tf.get_variable` through the getter, and changes no name."""
    with tf.variable_scope(tf.get_variable_scope(), custom_getter=getter, auxiliary_name_scope=False, **more):
        yield


@contextmanager
def shared_variables(device: str | None = None, *, reuse: bool = False) -> Iterator[None]:
    """Model code built inside gets float32 resource variables, made once and shared from then on.

    Args:
        reuse: Whether `scope.reuse` is true, as it was once an old script had built its first tower.
            `get_variable` shares either way.
    """
    with (
        old_layers(),
        resource_variables(device),
        custom_getter(_shared, reuse=tf.AUTO_REUSE if reuse else None),
    ):
        yield


def _shared(getter: Callable[..., Any], name: str, *args: Any, reuse: Any = None, **kwargs: Any) -> Any:
    return float32_storage(getter, name, *args, reuse=reuse or tf.AUTO_REUSE, **kwargs)


def by_name(variables: Iterable[tf.Variable]) -> dict[str, tf.Variable]:
    return {variable.op.name: variable for variable in variables}


def all_variables(graph: tf.Graph) -> dict[str, tf.Variable]:
    """The global variables and the local ones."""
    keys = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
    return by_name(variable for key in keys for variable in graph.get_collection(key))


def initializers_in_order(variables: Mapping[str, tf.Variable]) -> Iterator[list[tf.Operation]]:
    """The initialisers, in groups to run one after another, since a variable may start from another's value."""
    order: TopologicalSorter[str] = TopologicalSorter()
    for name, variable in variables.items():
        needed = ancestors([variable.initializer.inputs[1]])
        if any(op.type in ("IteratorGetNext", "Placeholder") for op in needed):
            raise Failure(
                f"the initial value of {name} depends on the batch or on a placeholder, and there is neither before "
                "the first step. Give it a plain initialiser, and set it with run.assign in a hook's `begin`."
            )
        order.add(name, *(op.name for op in needed if op.name in variables))

    order.prepare()
    while order.is_active():
        ready = order.get_ready()
        yield [variables[name].initializer for name in ready]
        order.done(*ready)


def in_scopes(names: Iterable[str], scopes: Sequence[str], argument: str) -> set[str]:
    """The names that start with one of the scopes, as slim's flags select them."""
    names = list(names)
    chosen = set()
    for scope in scopes:
        matched = {name for name in names if name.startswith(scope)}
        if not matched:
            raise UsageError(f"{argument}: no variable starts with {scope!r}. The net has {listing(names)}.")
        longer = sorted(name for name in matched if not f"{name}/".startswith(f"{scope}/"))
        if 0 < len(longer) < len(matched):
            _note_once(f"{argument}: {scope!r} also selects {listing(longer, 3)}; '{scope}/' would not")
        chosen |= matched
    return chosen
