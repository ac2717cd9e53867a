"""State that a tower carries from one step to the next, such as an RNN's."""

from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import listing
from ..errors import Failure
from . import names


def scope_of(tower_index: int) -> str:
    return f"{names.CARRIED_STATE_SCOPE}{tower_index}/"


@dataclass
class _Entry:
    current: Any  # a structure of tensors
    variables: list[tf.Variable]  # one for each of them
    is_set: tf.Variable
    next_values: list[tf.Tensor] | None = None


class CarriedState:
    """One tower's named states. They live in variables of its own, so checkpoints hold them."""

    def __init__(self, tower_index: int) -> None:
        self.scope = scope_of(tower_index)
        self._entries: dict[str, _Entry] = {}

    def get(self, name: str, initial: Any) -> Any:
        if name not in self._entries:
            self._entries[name] = self._create(name, initial)
        return self._entries[name].current

    def set(self, name: str, value: Any) -> None:
        if name not in self._entries:
            raise Failure(f"tower.set_state({name!r}, ...) needs an earlier tower.state({name!r}, initial).")
        entry = self._entries[name]
        current = tf.nest.flatten(entry.current)
        values = [tf.convert_to_tensor(part) for part in tf.nest.flatten(value)]
        fits = len(values) == len(current) and all(map(_fits, values, current))
        if not fits:
            raise Failure(
                f"tower.set_state({name!r}, ...) was given {_describe(values)}, but the state is {_describe(current)}."
            )
        entry.next_values = values

    def tensors(self) -> list[tf.Tensor]:
        """What must be computed before any variable changes: the states as they were, and as they will be."""
        never_set = [repr(name) for name, entry in self._entries.items() if entry.next_values is None]
        if never_set:
            raise Failure(f"the state {listing(never_set)} is never set. Give its next value to tower.set_state.")
        return tf.nest.flatten([(entry.current, entry.next_values) for entry in self._entries.values()])

    def carry(self) -> list[tf.Operation]:
        """The ops that store each state's next value."""
        assignments = []
        for entry in self._entries.values():
            assignments.append(entry.is_set.assign(True, read_value=False))
            for variable, value in zip(entry.variables, entry.next_values or ()):
                assignments.append(variable.assign(value, read_value=False))
        return assignments

    def _create(self, name: str, initial: Any) -> _Entry:
        # The initial value may depend on the batch or on weights, so the step chooses it, not an initialiser.
        parts = [tf.convert_to_tensor(part) for part in tf.nest.flatten(initial)]
        is_set = self._variable(f"{name}/is_set", tf.constant(False))
        variables = [self._variable(f"{name}/{number}", part) for number, part in enumerate(parts)]
        stored = [variable.read_value() for variable in variables]
        chosen = tf.cond(is_set.read_value(), lambda: stored, lambda: parts, strict=True)
        return _Entry(tf.nest.pack_sequence_as(initial, chosen), variables, is_set)

    def _variable(self, name: str, like: tf.Tensor) -> tf.Variable:
        known_sizes = [size or 0 for size in like.shape.as_list()] if like.shape.rank else []
        with tf.init_scope(), tf.name_scope(None):
            zeros = tf.zeros(known_sizes, like.dtype)
            # A restored value is fed in place of this one, and may differ in the sizes that are not known.
            initial = tf.placeholder_with_default(zeros, like.shape)
            return tf.Variable(initial, trainable=False, name=self.scope + name, shape=like.shape)


def _fits(value: tf.Tensor, current: tf.Tensor) -> bool:
    return value.dtype == current.dtype and value.shape.is_compatible_with(current.shape)


def _describe(parts: list[tf.Tensor]) -> str:
    return listing(f"{part.dtype.name} {part.shape}" for part in parts)
