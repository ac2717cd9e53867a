"""One replica of the model, and the scopes that let old model code run in it unchanged."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import listing
from ..errors import Failure
from ..tf1 import compat
from .precision import float32_storage
from .randomness import mix

_KEYS = tf.GraphKeys


@dataclass
class Tower:
    """What `tower_loss` is told about the tower that it is building.

    Attributes:
        index: Its number among the towers of all machines.
        scope: Its name scope, such as "tower_0/".
        device: Where it runs.
        dtype: The type to compute in, from `precision`. Cast the inputs to it.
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
    _draws: int = 0

    def seed(self) -> tf.Tensor:
        """A seed for one stateless random op: another at each call, tower and step."""
        self._draws += 1
        return tf.stack([tf.constant(mix(self._run_seed, self.index, self._draws), tf.int64), self.step])

    def dropout(self, x: tf.Tensor, keep_prob: float | tf.Tensor, noise_shape: Any = None) -> tf.Tensor:
        """`tf.nn.dropout`, in a form that a resumed run repeats exactly."""
        if not tf.is_tensor(keep_prob):
            if not 0 < keep_prob <= 1:
                raise Failure(f"keep_prob must be above 0 and at most 1, not {keep_prob}.")
            if keep_prob == 1:
                return x
        shape = tf.shape(x) if noise_shape is None else noise_shape
        kept = tf.random.stateless_uniform(shape, self.seed()) < tf.cast(keep_prob, tf.float32)
        return x * (tf.cast(kept, x.dtype) / tf.cast(keep_prob, x.dtype))


@contextmanager
def shared_variables(device: str | None = None) -> Iterator[None]:
    """Model code built inside gets float32 resource variables, made once and shared from then on."""

    def create(next_creator: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        with tf.device(device or ""):
            return next_creator(**arguments | {"use_resource": True})

    with (
        compat.old_layers(),
        tf.variable_creator_scope(create),
        tf.variable_scope(
            tf.get_variable_scope(),
            reuse=tf.AUTO_REUSE,
            custom_getter=float32_storage,
            auxiliary_name_scope=False,
        ),
    ):
        yield


class TowerScopes:
    """Gives each tower the collections that it would see if it were the only one.

    Attributes:
        updates, summaries: What the first tower added to those collections.
    """

    def __init__(self, variable_device: str) -> None:
        self._variable_device = variable_device
        self._first: Tower | None = None
        self._penalties: list[tf.Tensor] = []
        self.updates: list[tf.Operation] = []
        self.summaries: list[tf.Tensor] = []

    @contextmanager
    def enter(self, tower: Tower) -> Iterator[None]:
        known = {id(variable) for variable in tf.global_variables()}
        with tf.name_scope(tower.scope), shared_variables(self._variable_device):
            for penalty in self._penalties:
                # Code that filters the collection by its tower's scope must find them in every tower.
                scoped = self._first and penalty.name.startswith(self._first.scope)
                tf.add_to_collection(_KEYS.REGULARIZATION_LOSSES, tf.identity(penalty) if scoped else penalty)
            yield
        _take(_KEYS.LOSSES)
        penalties, updates, summaries = map(_take, (_KEYS.REGULARIZATION_LOSSES, _KEYS.UPDATE_OPS, _KEYS.SUMMARIES))
        if self._first is None:
            self._first, self.updates, self.summaries = tower, updates, summaries
            # A weight's penalty is made once, with the weight. Any other is made again by each tower.
            self._penalties = [penalty for penalty in penalties if "/Regularizer/" in penalty.name]
        elif new := [variable.op.name for variable in tf.global_variables() if id(variable) not in known]:
            raise Failure(
                f"tower {tower.index} created {listing(new)}, which the first tower did not. Towers share "
                "their variables: make each with get_variable, under the same name in every tower."
            )


def _take(collection: str) -> list[Any]:
    items = tf.get_collection(collection)
    tf.get_default_graph().clear_collection(collection)
    return items
