"""Finding the first layer that departs.

A port may fuse, reorder and rename ops, so tensors are matched by their values. An old tensor departs if the port has
nothing like it, nor like anything that was computed from it.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph.nodes import Nodes, node_of, short_name
from ..graph.walk import walk
from ..graph.writes import variable_behind
from .verdict import Difference, shown

_MOST_TENSORS = 3000
# In a larger net, this many at each end are still all compared.
_AT_EACH_END = 200
_TOLERANCE = 1e-5
_TELLING_ATTRIBUTES = ("padding", "strides", "ksize", "dilations", "epsilon", "is_training", "alpha", "beta", "bias")
_PASSING = ("Identity", "ReadVariableOp", "Cast", "Reshape", "Fill", "Merge")


class Sketch(NamedTuple):
    """A tensor in four numbers, which do not depend on the order of its elements."""

    size: float
    mean: float
    rms: float
    mean_magnitude: float

    def is_like(self, other: "Sketch") -> bool:
        distances = [abs(a - b) for a, b in zip(self[1:], other[1:])]
        return self.size == other.size and max(distances) <= _TOLERANCE * self.rms


class Layers:
    """The float tensors of one tower's forward pass that follow from the weights."""

    def __init__(self, nodes: Nodes, forward: set[str], weights: Iterable[str], graph: tf.Graph) -> None:
        self.nodes = nodes
        self.weights = set(weights)
        self.forward = forward
        from_weights = (forward & nodes.descendants(self.weights)) - self.weights
        names = [name for name in nodes.in_order(from_weights) if _is_layer(nodes, name)]
        with graph.as_default():
            self._sketches = {name: _sketch(graph.get_tensor_by_name(f"{name}:0")).name for name in _thinned(names)}

    def sketch(self, run: Callable[[list[str]], Mapping[str, np.ndarray]]) -> dict[str, Sketch]:
        values = run(list(self._sketches.values()))
        return {name: Sketch(*values[tensor].tolist()) for name, tensor in self._sketches.items()}

    def departures(self, own: Mapping[str, Sketch], others: Mapping[str, Sketch]) -> list[str]:
        found = matched(own, others)
        explained = self.nodes.ancestors(found)
        return [name for name, sketch in own.items() if name not in explained and sketch.rms]

    def last_weight(self, name: str) -> str | None:
        """The weight that came last on the way to a tensor."""
        return next(filter(self.weights.__contains__, walk([name], self.nodes.producers)), None)

    def first_term(self, names: list[str], sketches: Mapping[str, Sketch]) -> str | None:
        """The first scalar that is added to the loss, or is the loss."""
        for name in names:
            users = {self.nodes.types[user] for user in self.nodes.consumers[name] if user in self.forward}
            if sketches[name].size == 1 and users <= {"Add", "AddV2", "AddN", "Identity"}:
                return name
        return None

    def describe(self, name: str) -> str:
        nodes = self.nodes
        attributes = nodes.by_name[name].attr
        facts = [f"{key} {_text(attributes[key])}" for key in _TELLING_ATTRIBUTES if key in attributes]
        for tensor in nodes.inputs[name]:
            value = nodes.constant(tensor)
            if value is not None and value.shape == () and value.dtype.kind == "f":
                facts.append(f"with {shown(float(value))}")
        return f"{name} ({', '.join([nodes.types[name], *facts])})"

    def is_part_of_the_loss(self, name: str, sketch: Sketch) -> bool:
        """Whether no layer with weights follows, and it is a scalar or named like a loss."""
        nodes = self.nodes
        later = (nodes.descendants([name]) & self.forward) - {name}
        has_weights = any(variable_behind(nodes, tensor) in self.weights for tensor in nodes.tensors_read_by(later))
        label = f"{name} {nodes.types[name]}".lower()
        is_named = "loss" in label or "entropy" in label
        return not has_weights and (sketch.size == 1 or is_named)


def _is_layer(nodes: Nodes, name: str) -> bool:
    """Whether the node computes floats, and can be fetched."""
    if not nodes.is_plain(name) or nodes.types[name] in _PASSING:
        return False
    types = nodes.output_types(name)
    return bool(types) and types[0] in (tf.float32, tf.float64)


def _thinned(names: list[str]) -> list[str]:
    stride = math.ceil(len(names) / _MOST_TENSORS) or 1
    middle = names[_AT_EACH_END:-_AT_EACH_END:stride]
    return list(dict.fromkeys([*names[:_AT_EACH_END], *middle, *names[-_AT_EACH_END:]]))


def _sketch(tensor: tf.Tensor) -> tf.Tensor:
    """The numbers of a `Sketch`."""
    values = tf.cast(tensor, tf.float64)
    size = tf.cast(tf.size(values), tf.float64)
    rms = tf.sqrt(tf.reduce_mean(values * values))
    return tf.stack([size, tf.reduce_mean(values), rms, tf.reduce_mean(tf.abs(values))])


def matched(own: Mapping[str, Sketch], others: Mapping[str, Sketch]) -> list[str]:
    by_size: dict[float, list[Sketch]] = {}
    for sketch in others.values():
        by_size.setdefault(sketch.size, []).append(sketch)
    return [
        name for name, sketch in own.items() if sketch.rms and any(map(sketch.is_like, by_size.get(sketch.size, ())))
    ]


def first_departure(
    old: Layers, port: Layers, theirs: Mapping[str, Sketch], ours: Mapping[str, Sketch]
) -> Difference | None:
    old_names = old.departures(theirs, ours)
    port_names = port.departures(ours, theirs)
    if not old_names or not port_names:
        return None

    # The port's counterpart is its own first departure, or the first of the same type just after that.
    name = old_names[0]
    family = old.nodes.types[name][:9]  # its start, so that FusedBatchNorm and FusedBatchNormV3 are one type
    alike = [other for other in port_names[:4] if port.nodes.types[other][:9] == family]
    other = (alike or port_names)[0]

    # Say where it is.
    weight = old.last_weight(name)
    cause = "loss" if old.is_part_of_the_loss(name, theirs[name]) else "net"
    where = f"the first tensor that departs is {short_name(name)}"
    if cause == "loss" and not alike:
        # The loss is written in another way, so only its finished terms can be set side by side.
        name = old.first_term(old_names, theirs) or name
        other = port.first_term(port_names, ours) or other
        where = f"the first term of the loss that departs is {short_name(name)}"
    if weight and cause == "net":
        where += f", after the weight {node_of(weight)}"

    # Show the number that best tells the two apart.
    detail = f"The old op is {old.describe(name)}; the port's is {port.describe(other)}."
    if theirs[name].size != ours[other].size:
        return Difference(cause, f"{where}; its size", theirs[name].size, ours[other].size, detail)
    if theirs[name].size == 1:
        return Difference(cause, where, theirs[name].mean, ours[other].mean, detail)
    return Difference(cause, f"{where}; its root mean square", theirs[name].rms, ours[other].rms, detail)


def _text(value: Any) -> str:
    kind = value.WhichOneof("value")
    if kind == "list":
        return str(list(value.list.i))
    content = getattr(value, kind)
    if isinstance(content, bytes):
        return content.decode()
    return f"{content:.4g}" if isinstance(content, float) else str(content)
