"""One replica of the model, as `tower_loss` sees it: what the function is told, may ask for, and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..console import listing
from ..errors import Failure
from ..graph.walk import ancestors
from . import names
from .random_ops import RandomOps

Losses = dict[str, tf.Tensor]

# The name of a loss that is returned alone.
LOSS = "loss"


@dataclass
class Tower:
    """What `tower_loss` is told about the tower that it is building.

    Attributes:
        index: Its number among the towers of all machines.
        scope: Its name scope, such as "tower_0/".
        device: Where it runs.
        dtype: The type from `precision`. Cast to it only to choose for yourself which ops compute in it.
        step: The step's number, as an int64 tensor.
        outputs: Tensors that `tower_loss` leaves here for hooks to fetch.
    """

    index: int
    scope: str
    device: str
    dtype: tf.DType
    step: tf.Tensor
    _run_seed: int
    outputs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._random_ops = RandomOps((self._run_seed, self.index), self.step)
        self._state = CarriedState(self.index)
        self._feeds = Feeds()
        self._keep_probs: list[float | tf.Tensor] = []

    def seed(self) -> tf.Tensor:
        """A seed for one stateless random op: another at each call, loop iteration, tower and step."""
        return self._random_ops.seed()

    def dropout(self, x: tf.Tensor, keep_prob: float | tf.Tensor, noise_shape: Any = None) -> tf.Tensor:
        """Dropout, with a mask drawn from `seed`."""
        self._keep_probs.append(keep_prob)
        if not tf.is_tensor(keep_prob):
            if not 0 < keep_prob <= 1:
                raise Failure(f"keep_prob must be above 0 and at most 1, not {keep_prob}.")
            if keep_prob == 1:
                return x
        shape = tf.shape(x) if noise_shape is None else noise_shape
        kept = tf.random.stateless_uniform(shape, self.seed()) < tf.cast(keep_prob, tf.float32)
        return x * (tf.cast(kept, x.dtype) / tf.cast(keep_prob, x.dtype))

    def state(self, name: str, initial: Any) -> Any:
        """What this tower gave to `set_state` in the previous step, or else `initial`: any structure of tensors."""
        return self._state.get(name, initial)

    def set_state(self, name: str, value: Any) -> None:
        """Sets what `state` returns in the next step. Checkpoints hold it."""
        self._state.set(name, value)

    def feed(self, feed_dict: Mapping[Any, Any]) -> None:
        """Binds placeholders that model code created to parts of the batch, or to any other values."""
        self._feeds.add(feed_dict)


def named_losses(returned: Any) -> Losses:
    if not isinstance(returned, Mapping):
        return {LOSS: _scalar(returned, "tower_loss must return a scalar tensor, or a dict of them")}
    if not returned or not all(isinstance(name, str) for name in returned):
        raise Failure(f"the dict that tower_loss returns needs one or more names as its keys, not {list(returned)}.")
    return {name: _scalar(loss, f"the loss {name!r} must be a scalar tensor") for name, loss in returned.items()}


def _scalar(loss: Any, rule: str) -> tf.Tensor:
    if not tf.is_tensor(loss) or loss.shape.rank:
        raise Failure(f"{rule}, not {loss!r}.")
    return tf.reshape(tf.cast(loss, tf.float32), [])


def state_scope(tower_index: int) -> str:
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
        self.scope = state_scope(tower_index)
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

    def current(self) -> list[tf.Tensor]:
        """The states as this step finds them."""
        return tf.nest.flatten([entry.current for entry in self._entries.values()])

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


class Feeds:
    """What `feed_dict` did for one tower, as edges of the graph."""

    def __init__(self) -> None:
        self.values: dict[tf.Tensor, tf.Tensor] = {}

    def add(self, feed_dict: Mapping[Any, Any]) -> None:
        for key, value in feed_dict.items():
            self._add(key, value)

    def bind(self) -> None:
        """Makes every op that reads a fed tensor read its value. The model must be whole by now."""
        for fed, value in self.values.items():
            # The value may start from the fed tensor, as a carried state starts from the model's zero state.
            needed = ancestors([value])
            for consumer in set(fed.consumers()) - needed:
                graphs.replace_input(consumer, fed, value)

    def value_of(self, tensor: Any) -> Any:
        return self.values.get(tensor, tensor) if tf.is_symbolic_tensor(tensor) else tensor

    def _add(self, key: Any, value: Any) -> None:
        if isinstance(key, tf.SparseTensor):
            if not isinstance(value, tf.SparseTensor):
                raise Failure(f"tower.feed: {key.op.name} is sparse. Convert its value with tf.sparse.from_dense.")
            self._add((key.indices, key.values, key.dense_shape), (value.indices, value.values, value.dense_shape))
        elif isinstance(key, tuple):
            if not isinstance(value, tuple | list) or len(value) != len(key):
                raise Failure(f"tower.feed: a tuple of {len(key)} placeholders needs a tuple of as many values.")
            for part, part_value in zip(key, value):
                self._add(part, part_value)
        elif tf.is_symbolic_tensor(key):
            self.values[key] = _converted(value, key)
        else:
            raise Failure(f"tower.feed: each key must be a placeholder, not {key!r}.")


def _converted(value: Any, placeholder: tf.Tensor) -> tf.Tensor:
    """As `feed_dict` did, it casts between numeric types and refuses another shape."""
    name = placeholder.op.name
    tensor = tf.convert_to_tensor(value, dtype_hint=placeholder.dtype)
    if not tensor.shape.is_compatible_with(placeholder.shape):
        raise Failure(f"tower.feed: {name} has the shape {placeholder.shape}, and its value {tensor.shape}.")
    if (tensor.dtype == tf.string) != (placeholder.dtype == tf.string):
        raise Failure(f"tower.feed: {name} is of type {placeholder.dtype.name}, and its value {tensor.dtype.name}.")
    tensor = tf.cast(tensor, placeholder.dtype)
    return tensor if placeholder.shape.rank is None else tf.ensure_shape(tensor, placeholder.shape)
