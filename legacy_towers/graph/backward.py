"""Where a graph's backward passes start, and so where its losses are.

`tf.gradients` starts from a tensor of ones, and names each gradient op after the forward op that it belongs to.
"""

import re
from dataclasses import dataclass

from .nodes import Nodes
from .walk import walk

_ONES = re.compile(r"(?P<scope>(.*/)?gradients(_\d+)?/)(Fill|grad_ys)(_\d+)*$")
_GRADIENT_SUFFIX = re.compile(r"_grad(_\d+)?/")
# These hand their gradient on without an op of their own.
_SUMS = ("Add", "AddV2", "AddN", "Identity", "Sub", "Print")


@dataclass(frozen=True)
class BackwardPass:
    """`losses` are the tensors that it may be the gradient of, which differ at most by terms without a gradient."""

    start: str
    losses: list[str]


def starts_backward_pass(name: str) -> bool:
    return bool(_ONES.match(name))


def backward_passes(nodes: Nodes, needed: set[str]) -> list[BackwardPass]:
    """Those among the needed nodes, in order, but for any inside a loss, as a gradient penalty's is."""
    matching = set(filter(starts_backward_pass, needed))
    starts = [name for name in nodes.in_order(matching) if not matching.intersection(nodes.consumers[name])]
    passes = [BackwardPass(start, _losses(nodes, start)) for start in starts]
    inside_losses = nodes.ancestors(loss for found in passes for loss in found.losses)
    return [found for found in passes if found.start not in inside_losses]


def _losses(nodes: Nodes, start: str) -> list[str]:
    # A loss whose shape is not known is read by the op that makes the ones.
    for producer in nodes.producers(start):
        if nodes.types[producer] == "Shape":
            return nodes.inputs[producer]

    # The loss is a sum that takes in every op to which the ones go straight.
    terms = {_forward_op(nodes, start, consumer) for consumer in nodes.consumers[start]}
    if not terms or None in terms:
        return []
    sums = [_sums_with(nodes, str(term), before=start) for term in terms]
    return [f"{name}:0" for name in nodes.in_order(set.intersection(*sums))]


def _forward_op(nodes: Nodes, start: str, gradient_op: str) -> str | None:
    ones = _ONES.match(start)
    assert ones
    rest = gradient_op.removeprefix(ones["scope"])
    names = [rest[: suffix.start()] for suffix in _GRADIENT_SUFFIX.finditer(rest)]
    return next((name for name in reversed(names) if name in nodes.by_name), None)


def _sums_with(nodes: Nodes, term: str, before: str) -> set[str]:
    def is_earlier_sum(name: str) -> bool:
        return nodes.position[name] < nodes.position[before] and nodes.types[name] in _SUMS and nodes.is_plain(name)

    return set(walk([term], lambda name: filter(is_earlier_sum, nodes.consumers[name])))
