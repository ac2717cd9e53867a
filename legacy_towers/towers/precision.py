"""What a tower needs for 16-bit arithmetic on float32 weights."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf.penalties import penalise_instead
from ..console import warn
from ..graph.walk import ancestors
from . import names
from .dependencies import after
from .mixed_precision import can_be_lowered
from .review import called_nodes

_INITIAL_SCALE = 2.0**15
_STEPS_BEFORE_DOUBLING = 2000
# These compute nothing from a tensor's values.
_MOVING_OPS = ("Identity", "Reshape", "Transpose", "Squeeze", "ExpandDims", "StridedSlice", "Shape", "EnsureShape")


def float32_storage(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
    """A custom getter: a variable asked for in 16 bits is kept in 32, and cast where it is read."""
    asked = kwargs.get("dtype")
    if asked not in (tf.float16, tf.bfloat16):
        return getter(name, *args, **kwargs)
    variables = tf.get_collection_ref(tf.GraphKeys.GLOBAL_VARIABLES)
    known = len(variables)
    variable = getter(name, *args, **kwargs | {"dtype": tf.float32})
    copy = tf.cast(variable, asked)
    # As in float32, a weight gets its penalty once, when it is made.
    penalise_instead(copy, variable if len(variables) > known else None)
    return copy


def precision_to_lower_to(losses: Iterable[tf.Tensor], precision: str) -> str:
    """`precision` for a tower that casts nothing. One that computes in it has chosen what stays in float32."""
    if precision == "float32":
        return precision
    ops = ancestors(losses)
    nodes = [op.node_def for op in ops]
    nodes += [node for op in ops for node in called_nodes(op)]
    computing = [node for node in nodes if "T" in node.attr and node.op not in _MOVING_OPS]
    if any(tf.as_dtype(precision).as_datatype_enum == node.attr["T"].type for node in computing):
        return "float32"
    if any(map(can_be_lowered, nodes)):
        return precision
    warn(
        f"--precision={precision} has no effect: the tower has no float32 matrix product or convolution. "
        "To compute other ops in it, cast their inputs to tower.dtype."
    )
    return "float32"


class LossScale:
    """Multiplies the loss so that small float16 gradients do not vanish. It is saved with the run."""

    def __init__(self) -> None:
        self._scale = tf.get_variable(names.LOSS_SCALE, initializer=_INITIAL_SCALE, trainable=False)
        self._good_steps = tf.get_variable(names.GOOD_STEPS, initializer=0.0, trainable=False)
        self.value = self._scale.read_value()

    def update(self, finite: tf.Tensor) -> tf.Tensor:
        """Halves the scale after an overflow, and doubles it after a long stretch without one."""
        good_steps = tf.where(finite, self._good_steps + 1, 0.0)
        grow = good_steps >= _STEPS_BEFORE_DOUBLING
        factor = tf.where(finite, tf.where(grow, 2.0, 1.0), 0.5)
        new_scale = self._scale.assign(tf.maximum(self.value * factor, 1.0))
        new_count = self._good_steps.assign(tf.where(grow, 0.0, good_steps))
        return after([new_scale, new_count])
