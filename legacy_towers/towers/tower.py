"""One replica of the model, as `tower_loss` sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf

from ..errors import Failure
from .feeds import Feeds
from .random_ops import RandomOps
from .state import CarriedState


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
