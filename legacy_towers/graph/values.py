"""The value of a tensor that follows from constants by simple arithmetic, even inside a branch or a loop.

NumPy works it out, so none of the graph's ops is run.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from . import ops
from .nodes import Nodes, node_of

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "RealDiv": np.divide,
    "Inv": np.reciprocal,
    "Reciprocal": np.reciprocal,
    "Neg": np.negative,
    "Minimum": np.minimum,
    "Maximum": np.maximum,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "LogicalNot": np.logical_not,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "SelectV2": np.where,
    "Reshape": np.reshape,
    "Slice": lambda value, begin, size: value[tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size))],
    "Fill": np.full,
    "ExpandDims": lambda value, axis: np.expand_dims(value, axis.item()),
    "ConcatV2": lambda *inputs: np.concatenate(inputs[:-1], inputs[-1].item()),
}
_MOST_FILLED = 1 << 24
_PASSING_ON = ("Cast", "ReadVariableOp", "StopGradient", "PlaceholderWithDefault")


class Values:
    """`known` has values for some nodes, such as variables and placeholders."""

    def __init__(self, nodes: Nodes, known: Mapping[str, np.ndarray]) -> None:
        self._nodes = nodes
        self._values: dict[str, np.ndarray | None] = dict(known)

    def __call__(self, tensor: str) -> np.ndarray | None:
        """None if the tensor depends on anything unknown, or on an op that is not simple."""
        name = node_of(tensor)
        if name not in self._values:
            with np.errstate(all="ignore"):
                value = self._computed(name)
                if value is not None and self._nodes.dtype(name) != tf.resource:
                    value = np.asarray(value).astype(self._nodes.dtype(name).as_numpy_dtype)
            self._values[name] = value
        return self._values[name]

    def scalar(self, tensor: str) -> float | None:
        value = self(tensor)
        return float(value.item()) if value is not None and value.size == 1 and value.dtype.kind in "biuf" else None

    def _computed(self, name: str) -> Any:
        nodes = self._nodes
        kind = nodes.types[name]
        inputs = nodes.inputs[name]
        if kind == "Const":
            return tf.make_ndarray(nodes.attribute(name, "value").tensor)
        if ops.forwards_input(kind) or kind in _PASSING_ON:
            return self(inputs[0])
        if kind == "Squeeze":
            return self.scalar(inputs[0])
        if kind == "Select":
            condition = self.scalar(inputs[0])
            return None if condition is None else self(inputs[1 if condition else 2])
        if kind not in (*_ARITHMETIC, "Pack", "Prod", "StridedSlice") or any(self(tensor) is None for tensor in inputs):
            return None

        arguments: list[Any] = [self(tensor) for tensor in inputs]
        if kind == "Pack":
            return np.stack(arguments, nodes.attribute(name, "axis").i)
        if kind == "Prod":
            return np.prod(arguments[0], tuple(arguments[1].flat), keepdims=nodes.attribute(name, "keep_dims").b)
        if kind == "Fill" and np.prod(arguments[0], dtype=float) > _MOST_FILLED:
            return None
        return self._sliced(name, *arguments) if kind == "StridedSlice" else _ARITHMETIC[kind](*arguments)

    def _sliced(self, name: str, vector: np.ndarray, begin: np.ndarray, end: np.ndarray, stride: np.ndarray) -> Any:
        def has(mask: str) -> bool:
            return bool(self._nodes.attribute(name, f"{mask}_mask").i)

        if len(begin) != 1 or has("ellipsis") or has("new_axis"):
            return None
        if has("shrink_axis"):
            return vector[begin[0]]
        return vector[None if has("begin") else begin[0] : None if has("end") else end[0] : stride[0]]
