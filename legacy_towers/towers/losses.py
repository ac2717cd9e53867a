"""What `tower_loss` returns: one loss, or several by name."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from ..errors import Failure

Losses = dict[str, tf.Tensor]

# The name of a loss that is returned alone.
LOSS = "loss"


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
