"""The terms of the losses that depend on the weights alone, such as weight decay.

On a bias near zero such a term is far below the loss's rounding. So it is worked out for large weights, and the result
is fed to a forward pass that has the real ones.
"""

from collections.abc import Iterable

import numpy as np

from ..checkpoints.read import Tensors
from ..console import listing
from ..graph.nodes import node_of
from .agreement import norm
from .program import Program
from .side_by_side import SideBySide
from .verdict import Difference

# Every weight gets this norm, and so a like share of the penalty.
_NORM = 1e3
_TOLERANCE = 1e-4
_LINEAR = (
    "Add", "AddV2", "AddN", "Sub", "Neg", "Mul", "Div", "RealDiv", "DivNoNan", "Sum", "Mean", "Identity", "Cast",
    "Pack", "ConcatV2", "Reshape", "ExpandDims", "Squeeze",
)  # fmt: skip


def compare_penalties(both: SideBySide, number: int) -> Difference | None:
    """On the port's current batch."""
    in_old = _penalties(both.old)
    in_port = _penalties(both.port)
    if not in_old and not in_port:
        return None

    with both.weights_set_to(_large({name: both.state[name] for name in both.trained})):
        ours = both.run_port(in_port, number)
        theirs = both.run_old(in_old, number, ours)
    old_terms = {name: theirs[name] for name in in_old if not np.ndim(theirs[name])}
    port_terms = {name: ours[name] for name in in_port if not np.ndim(ours[name])}

    ours = both.run_port([], number, port_terms)
    theirs = both.run_old(both.old.losses, number, ours, old_terms)
    for a, b in both.losses(theirs, ours):
        # The floor is for a loss with no penalty to speak of, at a converged checkpoint.
        if np.isfinite(a).all() and norm(a - b) > _TOLERANCE * max(norm(a), 1):
            where = f"the loss, with its penalties taken on weights of norm {_NORM:g}"
            return Difference("loss", where, float(a[0]), float(b[0]), _hint(both, old_terms, port_terms))
    return None


def _penalties(program: Program) -> list[str]:
    """The tensors that follow from the weights and no data, and that go straight into a loss."""
    nodes = program.nodes
    drawn = [op.name for op in program.random_ops if op.name in nodes.by_name]  # not those in a function
    from_data = nodes.descendants([*program.sources, *drawn])
    opaque = {name for name in from_data if nodes.types[name] not in _LINEAR and nodes.shape(name) != ()}
    tail = (nodes.ancestors(program.losses, stop=opaque) & from_data) - opaque
    from_weights = nodes.descendants(program.variables.trainable) - from_data
    return [name for name in nodes.tensors_read_by(tail) if node_of(name) in from_weights and nodes.is_plain(name)]


def _large(weights: Tensors) -> Tensors:
    random = np.random.default_rng(0)
    noise = {name: random.standard_normal(value.shape, np.float32) for name, value in weights.items() if value.ndim}
    return {name: (value * (_NORM / norm(value))).astype(weights[name].dtype) for name, value in noise.items()}


def _hint(both: SideBySide, old_terms: Iterable[str], port_terms: Iterable[str]) -> str:
    in_old = both.old.nodes.ancestors(old_terms)
    in_port = both.port.nodes.ancestors(port_terms)
    theirs = {name for name in both.trained if name in in_old}
    ours = {name for name in both.trained if both.pairs.places[name].variable in in_port}
    for side, names in (("port", ours - theirs), ("old graph", theirs - ours)):
        if names:
            return f"Only the {side} has a penalty, such as weight decay, on {listing(sorted(names), 3)}."
    return "Look at the factor of each weight's decay."
