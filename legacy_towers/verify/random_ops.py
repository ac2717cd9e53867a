"""Pairing the random ops of two programs, so that both draw the same numbers."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, islice
from typing import TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import counted, listing
from ..graph.nodes import Nodes, Shape, node_of
from .verdict import Difference, Findings

# The old ops that can be given the port's seed, with the stateless op that then takes their place.
SEEDED = {
    "RandomUniform": "StatelessRandomUniform",
    "RandomUniformInt": "StatelessRandomUniformInt",
    "RandomStandardNormal": "StatelessRandomNormal",
    "TruncatedNormal": "StatelessTruncatedNormal",
    "Multinomial": "StatelessMultinomial",
}
_ON_THE_WAY_TO_A_MASK = ("Mul", "Add", "AddV2", "Cast", "Identity")
# How many ops may lie between a draw and the tensor that it acts on.
_FURTHEST_USE = 12
_SAMPLER_SETTINGS = ("range_max", "num_sampled", "unique")


Op = TypeVar("Op")  # a node's name, or a built op
# An op's type, the ops behind its inputs, and their values where those are constant.
Operands = tuple[str, list[Op], list[np.ndarray | None]]


@dataclass(frozen=True)
class Mask:
    """How a uniform draw becomes a mask: units are kept where it is low, or where it is high."""

    keeps_low: bool
    keep_prob: float | None


@dataclass(frozen=True, eq=False)
class RandomOp:
    """What the check needs to pair a random op, and to repeat its numbers in the other graph.

    Attributes:
        loops: How many loops enclose it.
        upstream: The weights behind the tensor that it acts on, where they are known.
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

    def repeats(self, other: "RandomOp") -> bool:
        return self.stream is not None and (self.kind, self.stream) == (other.kind, other.stream)


class RandomOpPairs:
    """Each old random op, with the port's op whose numbers it is to draw.

    Args:
        names_in_port: The port's names for the old weights.
    """

    def __init__(self, old: list[RandomOp], port: list[RandomOp], names_in_port: Mapping[str, str]) -> None:
        self._old = [_with_weights_renamed(op, names_in_port) for op in old]
        self._port = port
        self.pairs: list[tuple[RandomOp, RandomOp]] = []

        # The surest pairs come first. Within each round, ops pair in the order in which they were built.
        self._pair(lambda a, b: _same_layout(a.shape, b.shape) and a.upstream == b.upstream)
        self._pair(lambda a, b: _same_layout(a.shape, b.shape))
        self._pair(lambda a, b: a.is_dropout and b.is_dropout)

    def report(self, fed_to_old: set[str], findings: Findings) -> None:
        """`fed_to_old` are the port's nodes whose results the old graph is given as inputs."""
        for old, new in self.pairs:
            if _is_permuted(old.shape, new.shape):
                findings.doubts.append(f"The random ops {old.name} and {new.name} have their axes in different orders.")
            if new.outputs and old.tower == 0:
                findings.not_seen.append(
                    f"The distribution of {old.name}: the check gave that op the port's random numbers."
                )
        findings.certain += islice(self._differences_that_pairing_hides(), 1)
        if self.pairs:
            findings.checked.append(f"{counted(len(self.pairs), 'random op')}, with the same draws on both sides.")

        theirs, ours = self._unpaired()
        ours = [op for op in ours if op.name not in fed_to_old]
        if not theirs and not ours:
            self._compare_keep_probs(findings)
            return

        # Dropout that only one side has is a mistake, which the steps will show. Anything else clouds the verdict.
        in_old = listing([op.name for op in theirs], 3) or "none"
        in_port = listing([op.name for op in ours], 3) or "none"
        reason = f"These random ops could not be paired: in the old graph {in_old}; in the port {in_port}."
        only_dropout = all(op.is_dropout for op in theirs + ours)
        if not only_dropout:
            findings.unchecked.append(reason)
        if not only_dropout or (theirs and ours):
            findings.doubts.append(reason)

    def for_old_program(self) -> list[tuple[RandomOp, RandomOp]]:
        """An old op with no partner gets a seed of its own: draws that changed between runs would pass for rounding."""
        theirs, _ = self._unpaired()
        alone = [(op, replace(op, key=key)) for key, op in enumerate(theirs, 1) if op.kind in SEEDED]
        return self.pairs + alone

    def lone_dropout(self) -> str:
        """A sentence on the dropout that only one side has, if any."""
        for side, unpaired in zip(("old graph", "port"), self._unpaired()):
            names = [op.name for op in unpaired if op.is_dropout and op.tower == 0]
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
            rates = [op.mask.keep_prob for op in (old, new) if op.mask and op.mask.keep_prob is not None]
            if len(rates) == 2 and abs(rates[0] - rates[1]) > 1e-6:
                where = f"the keep rate of the dropout {old.name}"
                findings.measured.append(Difference("net", where, rates[0], rates[1], op=new.name))
                return

    def _unpaired(self) -> tuple[list[RandomOp], list[RandomOp]]:
        paired = {op for pair in self.pairs for op in pair}
        theirs = [op for op in self._old if op not in paired]
        ours = [op for op in self._port if op not in paired]
        return theirs, ours

    def _pair(self, alike: Callable[[RandomOp, RandomOp], bool]) -> None:
        theirs, ours = self._unpaired()
        for old in theirs:
            for new in ours:
                can_share = new.outputs or (new.key is not None and new.kind in SEEDED)
                same_place = (old.kind, old.tower, old.loops) == (new.kind, new.tower, new.loops)
                if can_share and same_place and alike(old, new):
                    self.pairs.append((old, new))
                    ours.remove(new)
                    break


def stateful_random_op(nodes: Nodes, name: str, tower: int | None, upstream: frozenset[str] | None) -> RandomOp:
    """Describes a node that draws from a generator of its own."""
    attributes = nodes.by_name[name].attr
    seeds = tuple(attributes[key].i for key in ("seed", "seed2") if key in attributes)
    return RandomOp(
        name,
        nodes.types[name],
        tower,
        len(nodes.loops_around(name)),
        nodes.shape(name),
        find_mask(name, nodes.consumers.__getitem__, partial(_operands, nodes)),
        upstream,
        stream=seeds if any(seeds) else None,
        settings={key: attributes[key].i or attributes[key].b for key in _SAMPLER_SETTINGS if key in attributes},
    )


def upstream_weights(nodes: Nodes, weights: Collection[str]) -> Callable[[str], frozenset[str]]:
    """Gives, for a random op, the weights behind the tensor that it acts on."""
    from_weights = nodes.descendants(weights)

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
                return frozenset(nodes.ancestors(others).intersection(weights))
        return frozenset()

    return upstream


def find_mask(draw: Op, consumers: Callable[[Op], list[Op]], operands: Callable[[Op], Operands[Op]]) -> Mask | None:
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


def _operands(nodes: Nodes, name: str) -> Operands[str]:
    values = [_value(nodes, tensor) for tensor in nodes.inputs[name]]
    return nodes.types[name], nodes.producers(name), values


def _value(nodes: Nodes, tensor: str) -> np.ndarray | None:
    """A constant, or the difference of two, as in `1 - keep_prob`."""
    name = node_of(tensor)
    if nodes.types[name] != "Sub":
        return nodes.constant(tensor)
    left, right = map(nodes.constant, nodes.inputs[name])
    return None if left is None or right is None else left - right


def _with_weights_renamed(op: RandomOp, names: Mapping[str, str]) -> RandomOp:
    return replace(op, upstream=frozenset(names[weight] for weight in op.upstream or () if weight in names))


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
