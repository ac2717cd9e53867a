"""Pairing the random ops of the two graphs."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import listing
from ..graph.nodes import Nodes, Shape, node_of
from ..towers.random_ops import Seed
from .old_step import OldStep
from .port import Port
from .verdict import Difference, Findings

# The old ops that can be given the port's seed, with the stateless op that then takes their place.
SEEDED = {
    "RandomUniform": "StatelessRandomUniform",
    "RandomUniformInt": "StatelessRandomUniformInt",
    "RandomStandardNormal": "StatelessRandomNormal",
    "TruncatedNormal": "StatelessTruncatedNormal",
    "Multinomial": "StatelessMultinomial",
}
_KINDS = {stateless: kind for kind, stateless in SEEDED.items()}
_RANDOM = re.compile(r"Random(Uniform|Standard|Shuffle|Gamma|Poisson|Crop)|Multinomial|TruncatedNormal|Sample[rD]")
_ON_THE_WAY_TO_A_MASK = ("Mul", "Add", "AddV2", "Cast", "Identity")
# How many ops may lie between a draw and the tensor that it acts on.
_FURTHEST_USE = 12
_SAMPLER_SETTINGS = ("range_max", "num_sampled", "unique")


@dataclass(frozen=True)
class Mask:
    """How a uniform draw becomes a mask: units are kept where it is low, or where it is high."""

    keeps_low: bool
    keep_prob: float | None


@dataclass(frozen=True, eq=False)
class Draw:
    """A random op.

    Attributes:
        loops: How many loops enclose it.
        upstream: The port's names of the weights behind the tensor that it acts on, where they are known.
        key: The port's seed, less the step and the loops.
        outputs: The port's tensors, where they can be fetched.
        stream: Equal for the ops of one side that were given one seed; None for an op that draws by itself.
        settings: A candidate sampler's attributes.
    """

    name: str
    kind: str
    tower: int | None
    loops: int
    shape: Shape
    mask: Mask | None
    upstream: frozenset[str] | None = None
    key: int | None = None
    outputs: Sequence[str] = field(default_factory=tuple)
    stream: Hashable = None
    settings: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_dropout(self) -> bool:
        return self.mask is not None and self.shape != ()

    def repeats(self, other: "Draw") -> bool:
        return self.stream is not None and (self.kind, self.stream) == (other.kind, other.stream)


class Draws:
    """`pairs` holds each old random op with the port's."""

    def __init__(self, old: OldStep, port: Port, names_in_port: dict[str, str]) -> None:
        self.old = _old_draws(old, names_in_port)
        self.port = _port_draws(port)
        self.pairs: list[tuple[Draw, Draw]] = []

        # The surest pairs come first. Within each round, ops pair in the order in which they were built.
        self._pair(lambda a, b: _same_layout(a.shape, b.shape) and a.upstream == b.upstream)
        self._pair(lambda a, b: _same_layout(a.shape, b.shape))
        self._pair(lambda a, b: a.is_dropout and b.is_dropout)

    def report(self, fed_to_old: set[str], findings: Findings) -> None:
        """`fed_to_old` are the port's nodes whose results the old graph is given as inputs."""
        for old, new in self.pairs:
            if _is_permuted(old.shape, new.shape):
                findings.doubts.append(f"The random ops {old.name} and {new.name} have their axes in other orders.")
            if new.outputs and old.tower == 0:
                findings.not_seen.append(f"The distribution of {old.name}, which was given the port's results.")
        findings.certain += islice(self._differences_that_pairing_hides(), 1)
        if self.pairs:
            findings.checked.append(f"{len(self.pairs)} random ops, with the same draws on both sides.")

        theirs, ours = self._unpaired()
        ours = [draw for draw in ours if draw.name not in fed_to_old]
        if not theirs and not ours:
            self._compare_keep_probs(findings)
            return

        # Dropout that only one side has is a slip, which the steps will show. Anything else clouds the verdict.
        in_old = listing([draw.name for draw in theirs], 3) or "none"
        in_port = listing([draw.name for draw in ours], 3) or "none"
        reason = f"These random ops could not be paired: in the old graph {in_old}; in the port {in_port}."
        only_dropout = all(draw.is_dropout for draw in theirs + ours)
        if not only_dropout:
            findings.gaps.append(reason)
        if not only_dropout or (theirs and ours):
            findings.doubts.append(reason)

    def for_old_program(self) -> list[tuple[Draw, Draw]]:
        """An old op with no partner gets a seed of its own: draws that changed between runs would pass for rounding."""
        theirs, _ = self._unpaired()
        alone = [(draw, replace(draw, key=key)) for key, draw in enumerate(theirs, 1) if draw.kind in SEEDED]
        return self.pairs + alone

    def lone_dropout(self) -> str:
        """A sentence on the dropout that only one side has, if any."""
        for side, draws in zip(("old graph", "port"), self._unpaired()):
            names = [draw.name for draw in draws if draw.is_dropout and draw.tower == 0]
            if names:
                return f"Only the {side} has the dropout {listing(names, 2)}."
        return ""

    def _differences_that_pairing_hides(self) -> Iterator[Difference]:
        """The old ops repeat the port's draws, so no step shows how they would have drawn by themselves."""
        first_tower = [(old, new) for old, new in self.pairs if old.tower == 0]
        for old, new in first_tower:
            for name, value in new.settings.items():
                if old.settings[name] != value:
                    yield Difference("net", f"{name} of {old.name}", old.settings[name], value)

        for (old, new), (other_old, other_new) in combinations(first_tower, 2):
            in_old, in_port = old.repeats(other_old), new.repeats(other_new)
            if in_old != in_port and old.shape == other_old.shape:
                words = {True: "the same", False: "independent"}
                where = f"the numbers that {old.name} and {other_old.name} draw"
                yield Difference("net", where, words[in_old], words[in_port], "Look at their `seed` arguments.")

    def _compare_keep_probs(self, findings: Findings) -> None:
        for old, new in self.pairs:
            rates = [draw.mask.keep_prob for draw in (old, new) if draw.mask and draw.mask.keep_prob is not None]
            if len(rates) == 2 and abs(rates[0] - rates[1]) > 1e-6:
                where = f"the keep rate of the dropout {old.name}"
                findings.measured.append(Difference("net", where, rates[0], rates[1]))
                return

    def _unpaired(self) -> tuple[list[Draw], list[Draw]]:
        paired = {draw for pair in self.pairs for draw in pair}
        theirs = [draw for draw in self.old if draw not in paired]
        ours = [draw for draw in self.port if draw not in paired]
        return theirs, ours

    def _pair(self, alike: Callable[[Draw, Draw], bool]) -> None:
        theirs, ours = self._unpaired()
        for old in theirs:
            for new in ours:
                can_share = new.outputs or (new.key is not None and new.kind in SEEDED)
                same_place = (old.kind, old.tower, old.loops) == (new.kind, new.tower, new.loops)
                if can_share and same_place and alike(old, new):
                    self.pairs.append((old, new))
                    ours.remove(new)
                    break


def _old_draws(old: OldStep, names_in_port: dict[str, str]) -> list[Draw]:
    nodes = old.nodes
    upstream = _upstream_weights(nodes, names_in_port)
    draws = []
    for name in nodes.in_order(old.needed - old.sources):
        kind = nodes.types[name]
        if not _is_stateful_random(kind):
            continue
        towers = [index for index, tower in enumerate(old.towers) if name in tower]
        tower = towers[0] if len(towers) == 1 else None
        loops = len(nodes.loops_around(name))
        mask = _mask(name, lambda op: nodes.consumers[op], lambda op: _old_operands(nodes, op))
        draw = Draw(name, kind, tower, loops, nodes.shape(name), mask, upstream(name))
        draws.append(_with_attributes(draw, nodes))
    return draws


def _port_draws(port: Port) -> list[Draw]:
    upstream = _upstream_weights(port.nodes, {name: name for name in port.trainable})
    draws: list[Draw] = []
    for tower in range(len(port.passes)):
        draws += _stateless_draws(port, tower, upstream)
        draws += _stateful_draws(port, tower)
    return draws


def _stateless_draws(port: Port, tower: int, upstream: Callable[[str], frozenset[str]]) -> Iterator[Draw]:
    random_ops = port.passes[tower].tower._random_ops
    for seed in random_ops.seeds:
        op = _drawing_op(seed)
        if not op:
            continue
        is_outermost = op.graph is port.session.graph
        if is_outermost and op.name not in port.needed:
            continue

        # Where the old op cannot be given the seed, it is given the results.
        kind = _KINDS.get(op.type.removesuffix("V2"), op.type)
        outputs = []
        for stateful, tensors in random_ops.replaced.items():
            if kind not in SEEDED and seed.tensor.name.startswith(f"{stateful.name}_stateless/"):
                kind = stateful.type
                outputs = [tensor.name for tensor in tensors if is_outermost and port.nodes.is_plain(tensor.name)]

        static_shape = op.outputs[0].shape
        shape = None if static_shape.rank is None else tuple(static_shape.as_list())
        mask = _mask(op, _port_consumers, _port_operands)
        weights = upstream(op.name) if is_outermost else None
        yield Draw(op.name, kind, tower, seed.loops, shape, mask, weights, seed.key, outputs, stream=seed.key)


def _stateful_draws(port: Port, tower: int) -> Iterator[Draw]:
    """Candidate samplers have no stateless form."""
    nodes = port.nodes
    for name in nodes.in_order(port.forward_nodes(tower)):
        kind = nodes.types[name]
        if _is_stateful_random(kind):
            outputs = nodes.outputs(name) if nodes.is_plain(name) else []
            draw = Draw(name, kind, tower, loops=0, shape=nodes.shape(name), mask=None, outputs=outputs)
            yield _with_attributes(draw, nodes)


def _with_attributes(draw: Draw, nodes: Nodes) -> Draw:
    """Adds what the attributes of a stateful op say."""
    attributes = nodes.by_name[draw.name].attr
    seeds = tuple(attributes[name].i for name in ("seed", "seed2") if name in attributes)
    settings = {name: attributes[name].i or attributes[name].b for name in _SAMPLER_SETTINGS if name in attributes}
    return replace(draw, stream=seeds if any(seeds) else None, settings=settings)


def _is_stateful_random(kind: str) -> bool:
    return bool(_RANDOM.search(kind)) and not kind.startswith("Stateless")


def _drawing_op(seed: Seed) -> tf.Operation | None:
    """The op that takes the seed. It is no random op where the port changes the seed first."""
    consumers = seed.tensor.consumers()
    while consumers and consumers[0].type in ("Identity", "StatelessRandomGetKeyCounter"):
        consumers = consumers[0].outputs[0].consumers()
    return consumers[0] if consumers else None


def _upstream_weights(nodes: Nodes, names: dict[str, str]) -> Callable[[str], frozenset[str]]:
    from_weights = nodes.descendants(names)

    def upstream(draw: str) -> frozenset[str]:
        # The first op that brings in another tensor is the one that the draw acts on.
        name = draw
        for _ in range(_FURTHEST_USE):
            if not nodes.consumers[name]:
                break
            previous = name
            name = nodes.consumers[name][0]
            others = [producer for producer in nodes.producers(name) if producer != previous]
            if from_weights.intersection(others):
                return frozenset(names[weight] for weight in nodes.ancestors(others) & names.keys())
        return frozenset()

    return upstream


Operands = tuple[str, list[Any], list[Any]]  # an op's type, the ops behind its inputs, and their constant values


def _old_operands(nodes: Nodes, name: str) -> Operands:
    values = [_old_value(nodes, tensor) for tensor in nodes.inputs[name]]
    return nodes.types[name], nodes.producers(name), values


def _old_value(nodes: Nodes, tensor: str) -> Any:
    """A constant, or the difference of two, as in `1 - keep_prob`."""
    name = node_of(tensor)
    if nodes.types[name] != "Sub":
        return nodes.constant(tensor)
    left, right = map(nodes.constant, nodes.inputs[name])
    return None if left is None or right is None else left - right


def _port_consumers(op: tf.Operation) -> list[tf.Operation]:
    return op.outputs[0].consumers() if op.outputs else []


def _port_operands(op: tf.Operation) -> Operands:
    values = [tf.get_static_value(tensor) if tensor.shape.rank == 0 else None for tensor in op.inputs]
    return op.type, [tensor.op for tensor in op.inputs], values


def _mask(draw: Any, consumers: Callable[[Any], list[Any]], operands: Callable[[Any], Operands]) -> Mask | None:
    """Follows a draw to the comparison, or the floor of a sum, that makes a mask of it."""
    current = draw
    added = None
    while consumers(current):
        following = consumers(current)[0]
        kind, producers, values = operands(following)
        other = values[1 - producers.index(current)] if len(values) == 2 else None
        number = float(other) if other is not None and np.ndim(other) == 0 else None
        if kind == "Floor":
            return Mask(keeps_low=False, keep_prob=added)
        if kind.startswith(("Less", "Greater")):
            keeps_low = kind.startswith("Less") == (producers[0] == current)
            return Mask(keeps_low, number if keeps_low or number is None else 1 - number)
        if kind not in _ON_THE_WAY_TO_A_MASK:
            return None
        added = number
        current = following
    return None


def _same_layout(a: Shape, b: Shape) -> bool:
    """Whether one seed gives both shapes the same numbers, in the same order."""
    if a is None or b is None or tf.TensorShape(a).is_compatible_with(b):
        return True
    return None not in a + b and np.prod(a) == np.prod(b)  # type: ignore[arg-type]


def _is_permuted(a: Shape, b: Shape) -> bool:
    if a is None or b is None:
        return False
    sizes_of_a = [size for size in a if size not in (1, None)]
    sizes_of_b = [size for size in b if size not in (1, None)]
    return sizes_of_a != sizes_of_b and Counter(sizes_of_a) == Counter(sizes_of_b)
