"""Finding dropout by its arithmetic, which is all that a graph keeps of it.

Every version computes `x * scale * mask`. Up to TensorFlow 1.13 the mask is `floor(keep_prob + uniform)`, and later
it is `uniform >= rate`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from . import ops
from .nodes import Nodes, node_of
from .values import Values

_ADD = ("Add", "AddV2")
_DIVIDE = ("Div", "RealDiv")
_PASSING_ON = ("Identity", "Enter", "Switch")


@dataclass(frozen=True)
class Mask:
    """A node that is 1 at random and else 0. `threshold` is the tensor of its keep_prob, or of its rate."""

    node: str
    random_op: str
    threshold: str
    is_rate: bool

    def keep_prob(self, values: Values) -> float | None:
        value = values.scalar(self.threshold)
        return 1 - value if value is not None and self.is_rate else value


def masks(nodes: Nodes) -> Iterator[Mask]:
    for name, kind in nodes.types.items():
        if kind == "GreaterEqual":
            uniform, rate = nodes.inputs[name]
            if random_op := _uniform_behind(nodes, uniform):
                yield Mask(name, random_op, rate, is_rate=True)
        elif kind == "Floor" and nodes.types[total := nodes.producers(name)[0]] in _ADD:
            for uniform, keep_prob in _both_orders(nodes.inputs[total]):
                if random_op := _uniform_behind(nodes, uniform):
                    yield Mask(name, random_op, keep_prob, is_rate=False)


def dropouts(nodes: Nodes, values: Values, mask: Mask) -> dict[str, str]:
    """The nodes that apply the mask and make up for it by 1 / keep_prob, each with the tensor that it was given."""
    keep_prob = mask.keep_prob(values)
    casts = [name for name in nodes.consumers[mask.node] if nodes.types[name] == "Cast"]
    found = {}
    for source in [mask.node, *casts]:
        for name in nodes.consumers[source]:
            scaled = _masked_by(nodes, values, name, f"{source}:0")
            original = _before_scaling(nodes, values, scaled, keep_prob) if scaled and keep_prob else None
            if original:
                found[name] = original
    return found


def _masked_by(nodes: Nodes, values: Values, name: str, mask: str) -> str | None:
    inputs = nodes.inputs[name]
    if nodes.types[name] == "Mul":
        return inputs[0] if inputs[1] == mask else inputs[1]
    is_selection = nodes.types[name] == "SelectV2" and inputs[0] == mask and values.scalar(inputs[2]) == 0
    return inputs[1] if is_selection else None


def _before_scaling(nodes: Nodes, values: Values, scaled: str, keep_prob: float) -> str | None:
    kind = nodes.types[node_of(scaled)]
    if kind not in ("Mul", *_DIVIDE):
        return None
    original, factor = nodes.inputs[node_of(scaled)]
    expected = keep_prob if kind in _DIVIDE else 1 / keep_prob
    return original if math.isclose(values.scalar(factor) or 0, expected, rel_tol=1e-3) else None


def _uniform_behind(nodes: Nodes, tensor: str) -> str | None:
    """The random op, if the tensor is uniform from 0 to 1. `tf.random_uniform` scaled and shifted even that."""
    values = Values(nodes, {})
    name = node_of(nodes.behind(tensor, _PASSING_ON))
    for kinds, neutral in ((_ADD, 0), (("Mul",), 1)):
        if nodes.types[name] in kinds and values.scalar(nodes.inputs[name][1]) == neutral:
            name = nodes.producers(name)[0]
    return name if ops.is_random(nodes.types[name]) and nodes.types[name].endswith("RandomUniform") else None


def _both_orders(pair: list[str]) -> list[list[str]]:
    return [pair, pair[::-1]]
