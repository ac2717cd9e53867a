"""What a disagreement points at: the first layer that departs, or the likely kind of mistake.

A port may fuse, reorder and rename ops, so tensors are matched by their values. An old tensor departs if the port has
nothing like it, nor like anything that was computed from it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import counted
from ..graph.nodes import Nodes, node_of, short_name
from ..graph.ops import reads_only_shape
from ..graph.walk import walk
from ..graph.writes import variable_behind
from .agreement import Deviation, Outcome, TestStep, comparable_losses, norm
from .program import Program, Values
from .side_by_side import SideBySide
from .verdict import Difference, shown

_MOST_TENSORS = 3000
# In a larger net, this many at each end are still all compared.
_AT_EACH_END = 200
_TOLERANCE = 1e-5
_TELLING_ATTRIBUTES = ("padding", "strides", "ksize", "dilations", "epsilon", "is_training", "alpha", "beta", "bias")
_PASSING = ("Identity", "ReadVariableOp", "Cast", "Reshape", "Fill", "Merge")
_CHANGE_HINTS = {
    "optimizer": "The losses agree. Look at the update rule, its rate and settings, and the scale of its gradients.",
    "statistics": "Look at batch norm's decay or momentum, whether it is fused, and whose updates run (--update_ops).",
    "EMA": "Look at the averages' decay (`ema_decay`), and at its warm-up.",
}


class TensorStatistics(NamedTuple):
    """A tensor in four numbers, which do not depend on the order of its elements."""

    size: float
    mean: float
    rms: float
    mean_magnitude: float

    def is_like(self, other: "TensorStatistics") -> bool:
        distances = [abs(a - b) for a, b in zip(self[1:], other[1:])]
        return self.size == other.size and max(distances) <= _TOLERANCE * self.rms


Statistics = Mapping[str, TensorStatistics]  # by layer


class LayerComparison:
    """The first tower's layers in both programs, on the port's current batch. Their ops are built on first use."""

    def __init__(self, both: SideBySide) -> None:
        self._both = both

    def in_port(self, number: int) -> tuple[Statistics, Values]:
        """Also returns the values that `in_old` needs, from the same run."""
        values = self._both.run_port(self._port.fetches.values(), number)
        return self._port.statistics(values), values

    def in_old(self, number: int, values: Values) -> Statistics:
        return self._old.statistics(self._both.run_old(self._old.fetches.values(), number, values))

    def first_departure(self, number: int) -> Difference | None:
        ours, values = self.in_port(number)
        return _first_departure(self._old, self._port, self.in_old(number, values), ours)

    @cached_property
    def _old(self) -> "_Layers":
        return _Layers(self._both.old)

    @cached_property
    def _port(self) -> "_Layers":
        return _Layers(self._both.port)


class _Layers:
    """The float tensors of one tower's forward pass that follow from the weights."""

    def __init__(self, program: Program) -> None:
        self.nodes = nodes = program.nodes
        self.weights = set(program.variables.trainable)
        self.forward = program.towers[0]
        from_weights = (self.forward & set(walk(self.weights, self._users_of_values))) - self.weights
        names = [name for name in nodes.in_order(from_weights) if _is_layer(nodes, name)]
        with program.session.graph.as_default() as graph:
            tensors = {name: graph.get_tensor_by_name(f"{name}:0") for name in _thinned(names)}
            self.fetches = {name: _statistics_of(tensor).name for name, tensor in tensors.items()}

    def statistics(self, values: Values) -> Statistics:
        """From the values of `fetches`."""
        return {name: TensorStatistics(*values[tensor].tolist()) for name, tensor in self.fetches.items()}

    def departures(self, own: Statistics, others: Statistics) -> list[str]:
        found = matched(own, others)
        explained = set(walk(found, self._sources_of_values))
        return [name for name, tensor in own.items() if name not in explained and tensor.rms]

    # A tensor that takes only another's shape, as dropout's mask does, says nothing of that one's values.
    def _users_of_values(self, name: str) -> list[str]:
        return [user for user in self.nodes.consumers.get(name, ()) if not reads_only_shape(self.nodes.types[user])]

    def _sources_of_values(self, name: str) -> Iterable[str]:
        return () if reads_only_shape(self.nodes.types[name]) else self.nodes.producers(name)

    def last_weight(self, name: str) -> str | None:
        """The weight that came last on the way to a tensor."""
        return next(filter(self.weights.__contains__, walk([name], self.nodes.producers)), None)

    def first_term(self, names: list[str], statistics: Statistics) -> str | None:
        """The first scalar that is added to the loss, or is the loss."""
        for name in names:
            users = {self.nodes.types[user] for user in self.nodes.consumers[name] if user in self.forward}
            if statistics[name].size == 1 and users <= {"Add", "AddV2", "AddN", "Identity"}:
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

    def is_part_of_the_loss(self, name: str, tensor: TensorStatistics) -> bool:
        """Whether no layer with weights follows, and it is a scalar, is named like a loss or reads the labels."""
        nodes = self.nodes
        later = (nodes.descendants([name]) & self.forward) - {name}
        has_weights = any(variable_behind(nodes, read) in self.weights for read in nodes.tensors_read_by(later))
        label = f"{name} {nodes.types[name]}".lower()
        is_named = "loss" in label or "entropy" in label
        return not has_weights and (tensor.size == 1 or is_named or self._reads_labels(name))

    def _reads_labels(self, name: str) -> bool:
        """One-hot values that are the net's input meet a weight on their way, and labels do not."""
        nodes = self.nodes
        layers = {reader for weight in self.weights for reader in nodes.readers_of(weight)}
        return any(nodes.types[op] == "OneHot" for op in nodes.ancestors([name], stop=layers))


@dataclass(frozen=True)
class Explanation:
    """Turns the deviations of one test step into differences that name a likely cause."""

    both: SideBySide
    layers: LayerComparison
    test: TestStep
    theirs: Outcome
    ours: Outcome

    def of(self, failing: list[Deviation], known: list[Difference]) -> list[Difference]:
        """Only the earliest kind of quantity is reported, since the others follow from it."""
        first = failing[0].quantity
        if first.kind == "loss":
            return list(self._of_loss(int(first.key)))
        if first.kind == "gradient":
            found = self._of_gradients([deviation for deviation in failing if deviation.quantity.kind == "gradient"])
            gradient = next(ours.gradient for theirs, ours in self.both.dense if theirs.node == first.key)
            return [replace(found, op=node_of(str(gradient)))]
        return list(self._of_changes(failing, known))

    def _of_loss(self, update: int) -> Iterator[Difference]:
        departure = self.layers.first_departure(self.test.number)
        if departure:
            yield departure

        old, new = comparable_losses(self.theirs.losses[update], self.ours.losses[update])
        tower = int(np.argmax(np.nan_to_num(np.abs(old - new), nan=np.inf)))
        values = [float(old[tower]), float(new[tower])]
        whose = f"tower {tower}'s loss" if len(old) > 1 else "the loss"
        hint = "" if departure else "Look for a term that only one side's loss has, such as weight decay."
        if _is_multiple(*values):
            hint = "One is a whole multiple of the other. Does one side take a sum in place of a mean?"
        cause = departure.cause if departure else "loss"
        loss = node_of(self.both.port.objectives[update].losses[tower][0])
        yield Difference(cause, f"{whose} at {self.test}", values[0], values[1], hint, loss)

    def _of_gradients(self, failing: list[Deviation]) -> Difference:
        first = failing[0]
        node = str(first.quantity.key)
        variable = next(apply.variable for apply, _ in self.both.dense if apply.node == node)
        where = f"the norm of the averaged gradient of {variable} at {self.test}"
        if self.test.gradient_scale != 1:
            cause = "gradient scale" if self.test.gradient_scale > 1 else "gradient"
            return Difference(cause, where, first.old, first.new, self._hint_at_scale())

        # The same direction and another length is a matter of scale.
        ratio = first.new / (first.old or np.inf)
        if norm(self.theirs.gradients[node] * ratio - self.ours.gradients[node]) < 0.05 * first.distance:
            hint = (
                f"The port's is {ratio:.4g} times the old. "
                "Look at whether each side takes a sum or mean over the towers, and at clipping."
            )
            return Difference("gradient scale", where, first.old, first.new, hint)
        hint = (
            f"The losses agree, but {counted(len(failing), 'gradient')} of {len(self.theirs.gradients)} do not; "
            f"this gradient is off by {first.distance:.3g}. "
            "Look for clipping, a stop_gradient, or a very small penalty."
        )
        return Difference("gradient", where, first.old, first.new, hint)

    def _of_changes(self, failing: list[Deviation], known: list[Difference]) -> Iterator[Difference]:
        """One for each cause that is not known yet. The averages follow the weights, and so differ if those do."""
        causes = {
            str(deviation.quantity.key): self.both.pairs.cause_for(str(deviation.quantity.key)) for deviation in failing
        }
        explained = {"optimizer" if difference.cause == "schedule" else difference.cause for difference in known}
        if "optimizer" in causes.values():
            explained.add("EMA")
        for deviation, (name, cause) in zip(failing, causes.items()):
            if cause not in explained:
                explained.add(cause)
                hint = _CHANGE_HINTS[cause] if self.test.gradient_scale == 1 else self._hint_at_scale()
                where = f"the size of the change in {name} at {self.test}"
                writers = self.both.port.variables.written[self.both.pairs.places[name].variable]
                yield Difference(cause, where, deviation.old, deviation.new, hint, writers[0])

    def _hint_at_scale(self) -> str:
        if self.test.gradient_scale > 1:
            return "Only large gradients differ: look at how each side clips them."
        return "Only small gradients differ: look for weight decay outside the loss, and at any epsilon."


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


def _statistics_of(tensor: tf.Tensor) -> tf.Tensor:
    """The numbers of a `TensorStatistics`."""
    values = tf.cast(tensor, tf.float64)
    size = tf.cast(tf.size(values), tf.float64)
    rms = tf.sqrt(tf.reduce_mean(values * values))
    return tf.stack([size, tf.reduce_mean(values), rms, tf.reduce_mean(tf.abs(values))])


def matched(own: Statistics, others: Statistics) -> list[str]:
    by_size: dict[float, list[TensorStatistics]] = {}
    for tensor in others.values():
        by_size.setdefault(tensor.size, []).append(tensor)
    return [
        name for name, tensor in own.items() if tensor.rms and any(map(tensor.is_like, by_size.get(tensor.size, ())))
    ]


def _first_departure(old: _Layers, port: _Layers, theirs: Statistics, ours: Statistics) -> Difference | None:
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
        return Difference(cause, f"{where}; its size", theirs[name].size, ours[other].size, detail, other)
    if theirs[name].size == 1:
        return Difference(cause, where, theirs[name].mean, ours[other].mean, detail, other)
    return Difference(cause, f"{where}; its root mean square", theirs[name].rms, ours[other].rms, detail, other)


def _text(value: tf.AttrValue) -> str:
    kind = value.WhichOneof("value")
    if kind == "list":
        return str(list(value.list.i))
    content = getattr(value, kind)
    if isinstance(content, bytes):
        return content.decode()
    return f"{content:.4g}" if isinstance(content, float) else str(content)


def _is_multiple(a: float, b: float) -> bool:
    smaller, larger = sorted([abs(a), abs(b)])
    ratio = larger / smaller if smaller else 0
    return math.isfinite(ratio) and ratio > 1.5 and abs(ratio - round(ratio)) < 1e-4
