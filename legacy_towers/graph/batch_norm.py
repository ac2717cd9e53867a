"""Finding batch norm's moving statistics by the updates that the graph holds for them.

Each version and library computes a batch's mean and variance in its own way, but all then average them into variables.
"""

import math
import re
from collections import defaultdict
from collections.abc import Container

from . import ops
from .nodes import Nodes, node_of
from .values import Values
from .walk import walk
from .writes import variable_behind

_UPDATES = ("Assign", "AssignSub", "AssignVariableOp", "AssignSubVariableOp")
_LINEAR = ("Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Cast", "Reshape", "Squeeze", "Merge", "StopGradient")
# With `zero_debias`, the average goes into a variable of this name, from which the one that is used is computed.
_BIASED = re.compile(r"/biased(_\d+)?$")


def uses_batch_statistics(nodes: Nodes, name: str) -> bool:
    """Whether a node is a fused batch norm in training mode, or a sum or mean over the first axis."""
    if ops.is_fused_batch_norm(nodes.types[name]):
        return nodes.attribute(name, "is_training").b
    axes = nodes.constant(nodes.inputs[name][1]) if nodes.types[name] in ("Mean", "Sum") else None
    return axes is not None and 0 in axes


def variances(nodes: Nodes) -> dict[str, str]:
    """The nodes that sum squared differences over the first axis, each with the tensor whose variance that is."""
    sums = [name for name in nodes.types if uses_batch_statistics(nodes, name)]
    squares = {name: nodes.producers(name)[0] for name in sums}
    return {name: nodes.inputs[op][0] for name, op in squares.items() if nodes.types[op] == "SquaredDifference"}


def moving_statistics(nodes: Nodes, used: Container[str] = ()) -> dict[str, set[str]]:
    """For each tensor of a batch's statistics, the variables that keep its moving average.

    Args:
        used: Nodes that a net computes from its input. A statistic is taken in the form in which the net reads it.
    """
    averaged = defaultdict(set)
    unbiased: dict[str, str] = {}
    for name, kind in nodes.types.items():
        variable = _stored_in(nodes, nodes.inputs[name][0]) if kind in _UPDATES else None
        if not variable:
            continue
        terms = _terms(nodes, nodes.inputs[name][1], used)
        read = {_stored_in(nodes, term) for term in terms}
        statistics = [term for term in terms if _is_statistic(nodes, term)]
        is_average = variable in read and len(statistics) == 1 and _is_average(nodes, name)
        if is_average and not _adds_constant(nodes, name, variable, used):
            averaged[statistics[0]].add(variable)
        unbiased |= {other: variable for other in read - {variable} if other and _BIASED.search(other)}
    return {tensor: {unbiased.get(name, name) for name in names} for tensor, names in averaged.items()}


def _terms(nodes: Nodes, tensor: str, used: Container[str]) -> list[str]:
    """The tensors that sums and products make this one from."""
    return [term for term, parts in _expression(nodes, tensor, used).items() if not parts]


def _expression(nodes: Nodes, tensor: str, used: Container[str]) -> dict[str, list[str]]:
    """Those sums and products, each with its operands."""

    def parts(tensor: str) -> list[str]:
        name = node_of(tensor)
        if name in used and nodes.types[name] != "Switch":
            return []
        if ops.forwards_input(nodes.types[name]) or nodes.types[name] == "Reshape":
            return nodes.inputs[name][:1]
        return nodes.inputs[name] if nodes.types[name] in _LINEAR else []

    return {term: parts(term) for term in walk([tensor], parts)}


def _is_statistic(nodes: Nodes, tensor: str) -> bool:
    def is_moment(term: str) -> bool:
        if nodes.types[node_of(term)] in ("Sqrt", "Maximum"):
            return _is_statistic(nodes, nodes.inputs[node_of(term)][0])
        is_result = ops.is_fused_batch_norm(nodes.types[node_of(term)]) and term.endswith(":0")
        return not is_result and uses_batch_statistics(nodes, node_of(term))

    return any(map(is_moment, _terms(nodes, tensor, ())))


def _is_average(nodes: Nodes, update: str) -> bool:
    """Whether it is `old -= (old - new) * rate`, or `old = old * a + new * b` with a + b = 1. Caffe's keeps a sum."""
    value = node_of(nodes.behind(nodes.inputs[update][1]))
    if nodes.types[value] not in ("Add", "AddV2"):
        return True
    values = Values(nodes, {})
    factors = [tensor for term in nodes.producers(value) if nodes.types[term] == "Mul" for tensor in nodes.inputs[term]]
    shares = [share for share in map(values.scalar, factors) if share is not None]
    return len(factors) == 4 and (len(shares) < 2 or math.isclose(sum(shares), 1, rel_tol=1e-4))


def _adds_constant(nodes: Nodes, update: str, variable: str, used: Container[str]) -> bool:
    """Whether it averages something like `variance + epsilon`, which cannot stand in for the variance."""
    values = Values(nodes, {})

    def is_offset(operand: str) -> bool:
        is_old_average = variable in {_stored_in(nodes, term) for term in _terms(nodes, operand, ())}
        return not is_old_average and values(operand) is not None

    for tensor, operands in _expression(nodes, nodes.inputs[update][1], used).items():
        is_sum = nodes.types[node_of(tensor)] in ("Add", "AddV2", "Sub")
        if is_sum and _is_statistic(nodes, tensor) and any(map(is_offset, operands)):
            return True
    return False


def _stored_in(nodes: Nodes, tensor: str) -> str | None:
    """The variable that a tensor reads. The old freezing tools left a constant in its place."""
    name = node_of(nodes.behind(tensor, ("Identity", "Switch", "RefSwitch")))
    return name if nodes.types[name] == "Const" else variable_behind(nodes, tensor)
