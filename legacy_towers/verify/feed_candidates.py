"""The port's tensors that could stand for an input of the old graph, and how each is made to fit it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike

from ..console import listing
from ..graph.nodes import Nodes, Shape, node_of, short_name
from ..graph.ops import reads_only_shape
from ..graph.walk import walk
from ..graph.writes import variables_of
from .counters import Count
from .old.preprocessing import replays
from .old.step import Input, OldStep
from .program import Port, TowerTensors, Values, is_carried
from .random_ops import RandomOpPairs

_MOST_DERIVED = 200
# These give the same values in another form.
_RECODING = ("Identity", "EnsureShape", "Cast", "Reshape", "Squeeze", "ExpandDims", "OneHot", "Transpose")
# These move values about, and compute nothing.
_ARRANGING = (
    *_RECODING, "Shape", "Pack", "Unpack", "StridedSlice", "Slice", "Split", "SplitV", "Fill", "Where", "NotEqual",
    "GatherNd", "SparseToDense",
)  # fmt: skip
# No old net took these in, so something converted them before its input.
_STORED_TYPES = (tf.uint8, tf.int16, tf.uint16, tf.string)
_NEXT_STATE = (
    "What the port passes to `tower.set_state`. The old graph does not show what its loop fed back, "
    "so it was given the port's state."
)


@dataclass(frozen=True)
class FeedCandidate:
    """What an old input could be given.

    Attributes:
        label: What it is, in a report.
        tensors: The port's tensor in each tower; none for a constant.
        convert: From that tensor's value, or from the step's number, to what the old graph takes.
        join: Makes one input from the towers' values, where they are not simply put end to end.
        count: How it follows the step, if it does.
        not_seen: What goes unchecked if this is used.
        is_unrecognised: It is a setting that was only found by trying, so a difference may come from it.
        needs_confirmation: Agreement proves nothing until the user confirms it.
        is_given: The user named it.
        is_arranged: The tower made it by moving values about.
    """

    label: str
    tensors: Sequence[str] = ()
    convert: Callable[[Any], ArrayLike] = np.asarray
    join: Callable[[list[np.ndarray]], np.ndarray] | None = None
    count: Count | None = None
    not_seen: str = ""
    is_unrecognised: bool = False
    needs_confirmation: bool = False
    is_given: bool = False
    is_arranged: bool = False

    def feeds(self, old: OldStep, entry: Input, values: Values, number: int) -> dict[str, np.ndarray]:
        """Raises ValueError if it does not fit."""
        shape = old.nodes.shape(entry.tensors[0])
        dtype = old.nodes.dtype(entry.tensors[0])
        converted = [self.convert(values[tensor]) for tensor in self.tensors] or [self.convert(number)]
        parts = [_as_type(np.asarray(part), dtype) for part in converted]
        if len(entry.tensors) > 1 or len(parts) == 1 or not parts[0].ndim:
            return {name: _in_shape(parts[index % len(parts)], shape) for index, name in enumerate(entry.tensors)}

        # One input that the old graph split among its towers.
        if self.join:
            return {entry.tensors[0]: _in_shape(self.join(parts), shape)}
        stacked_shape = [len(parts), *parts[0].shape]
        is_stacked = shape is not None and tf.TensorShape(shape).is_compatible_with(stacked_shape)
        joined = np.stack(parts) if is_stacked else np.concatenate(parts)
        return {entry.tensors[0]: _in_shape(joined, shape)}


FeedPairing = list[tuple[Input, FeedCandidate]]


def constant(value: ArrayLike, label: str = "", **more: Any) -> FeedCandidate:
    return FeedCandidate(label or str(value), (), lambda _number: value, **more)


def counting(count: Count, label: str, **more: Any) -> FeedCandidate:
    return FeedCandidate(label, (), count.at, count=count, **more)


class PortTensors:
    """The port's tensors that depend on no weight, each as a list with one for each tower.

    Attributes:
        fed: What `tower.feed` gave each placeholder, by the end of its name.
        derived: What the towers compute before they meet a weight.
        parts: The first tower's; see `TowerTensors`.
    """

    def __init__(self, port: Port, random_ops: RandomOpPairs) -> None:
        self._port = port
        nodes = port.nodes
        self._draws = {op.name for op in port.random_ops if op.name in nodes.by_name}
        self._paired_draws = {ours.name for _, ours in random_ops.pairs}
        weights = [name for name in variables_of(nodes) if not is_carried(name) and name != port.step]
        self._from_weights = nodes.descendants(weights)

        towers = port.tower_inputs
        self.batch = _aligned([tower.batch for tower in towers])
        self.parts = towers[0].parts
        self.bridged = _aligned([tower.bridged for tower in towers])
        self.state = _aligned([tower.state for tower in towers])
        self.derived = _aligned([self._derived(*pair) for pair in zip(towers, port.towers)])
        fed = zip(towers[0].fed, _aligned([list(tower.fed.values()) for tower in towers]))
        self.fed = [(last_name(key), names) for key, names in fed if node_of(names[0]) not in self._from_weights]

    def all_names(self) -> set[str]:
        groups = [*self.batch, *self.bridged, *self.state, *self.derived, *(names for _, names in self.fed)]
        return {name for names in groups for name in names}

    def named(self, name: str) -> Sequence[str] | None:
        """The tensors that a user means by `batch[1]`, or by the name of one in the first tower."""
        others = (*self.derived, *self.state, *self.bridged, *(names for _, names in self.fed))
        labels = {f"batch[{index}]": names for index, names in enumerate(self.batch)}
        labels |= {f"state[{index}]": names for index, names in enumerate(self.state)}
        labels |= {short_name(names[0]): names for names in others}
        return labels.get(short_name(name))

    def name_of(self, tensor: str) -> str:
        """What `named` takes for a tensor of the first tower."""
        batch = self._port.tower_inputs[0].batch
        return f"batch[{batch.index(tensor)}]" if tensor in batch else short_name(tensor)

    def roots(self, candidate: FeedCandidate) -> frozenset[str]:
        """The first tower's batch tensors, carried state and draws whose values, not just sizes, go into it."""
        nodes = self._port.nodes
        roots = {names[0] for names in (*self.batch, *self.state)} | {f"{name}:0" for name in self._draws}

        def made_from(tensor: str) -> list[str]:
            name = node_of(tensor)
            return [] if tensor in roots or reads_only_shape(nodes.types[name]) else nodes.inputs[name]

        starts = [] if candidate.convert is np.shape else candidate.tensors[:1]
        return frozenset(roots.intersection(walk(starts, made_from)))

    def contents(self, candidate: FeedCandidate, values: Values) -> Hashable:
        """Equal for two candidates that are the same examples, in whatever form. None for one with no examples."""
        roots = self.roots(candidate)
        if not roots:
            return None
        nodes = self._port.nodes
        arrays = []
        for tensor in candidate.tensors:
            while tensor not in roots and nodes.types[node_of(tensor)] in _RECODING:
                if nodes.inputs[node_of(tensor)][0] not in values:
                    break
                tensor = nodes.inputs[node_of(tensor)][0]
            arrays.append(np.ravel(values[tensor]))
        flat = np.concatenate(arrays)

        # Two lengths or masks that are the same throughout are equal by chance.
        is_uniform = (flat[1:] == flat[:1]).all()
        content = tuple(flat) if flat.dtype.kind == "O" else flat.astype(np.float32).tobytes()
        return hash(content), roots if is_uniform else None

    def from_bridge(self, entry: Input) -> list[FeedCandidate]:
        unseen = f"What the old script did before {entry}: the check used the Bridge in place of that work."
        return [FeedCandidate(f"the Bridge's {short_name(names[0])}", names, not_seen=unseen) for names in self.bridged]

    def candidates(self, old: OldStep, entry: Input, values: Values) -> Iterator[FeedCandidate]:
        """For an input that is no scalar, the likeliest first."""
        first = entry.tensors[0]
        dtype = old.nodes.dtype(first)
        nodes = self._port.nodes

        # The batch itself. Where the old graph shows how it converted such examples, that is the authority.
        unseen = f"How the old script read and prepared its examples, before {entry}."
        replayed = set()
        for index, names in sorted(enumerate(self.batch), key=lambda pair: nodes.dtype(pair[1][0]) != dtype):
            own_type = nodes.dtype(names[0])
            found = list(replays(old.nodes, first, own_type, np.size(values[names[0]][:1])))
            if not found or own_type not in _STORED_TYPES or own_type == dtype:
                yield FeedCandidate(f"batch[{index}]", names, not_seen=unseen)
            else:
                replayed.add(names[0])
            for replay in found:
                label = f"batch[{index}], put through the old graph's preprocessing from {replay.start} on"
                unread = f"How the old script read its examples, before {replay.start}."
                yield FeedCandidate(label, names, replay, not_seen=unread)

        # The carried state, the labels in another code, and what the tower computes before it meets a weight.
        for index, names in enumerate(self.state):
            yield FeedCandidate(f"the carried state[{index}]", names, not_seen=_NEXT_STATE)
        yield from self._recoded_labels(old, entry, values, unseen)
        for names in [*self.derived, *(names for _, names in self.fed)]:
            candidate = self._computed(entry, dtype, names, replayed)
            if candidate and nodes.dtype(names[0]).is_floating == dtype.is_floating:
                yield candidate

        # Labels that are padded in the port may have been sparse, and a sparse tensor's shape is an input too.
        for index, names in enumerate(self.batch):
            if dtype == tf.int64 and nodes.dtype(names[0]).is_integer and np.ndim(values[names[0]]) > 1:
                yield FeedCandidate(f"the shape of batch[{index}]", names, np.shape)

    def _recoded_labels(self, old: OldStep, entry: Input, values: Values, unseen: str) -> Iterator[FeedCandidate]:
        """Labels may be class numbers on one side, and one-hot on the other."""
        dtype = old.nodes.dtype(entry.tensors[0])
        shape = old.nodes.shape(entry.tensors[0])
        depth = shape[-1] if shape else None
        for index, names in enumerate(self.batch):
            labels = values[names[0]]
            direct = FeedCandidate(f"batch[{index}]", names, not_seen=unseen)
            if depth and labels.dtype.kind in "iu" and labels.ndim <= 2 and dtype.is_floating:
                yield replace(direct, label=f"batch[{index}], one-hot", convert=_one_hot(depth))
            if dtype.is_integer and labels.ndim > 1 and np.isin(labels, (0, 1)).all():
                yield replace(direct, label=f"the argmax of batch[{index}]", convert=lambda rows: rows.argmax(-1))

    def _computed(
        self, entry: Input, dtype: tf.DType, names: Sequence[str], replayed: set[str]
    ) -> FeedCandidate | None:
        """A tensor that the port's tower computes. The ops before it have no counterpart in the old graph."""
        nodes = self._port.nodes
        starts = {node_of(group[0]) for group in (*self.batch, *self.state)}
        path = nodes.ancestors(names[:1], stop=starts | self._draws)
        read = nodes.tensors_read_by(path - starts)
        leaves = [group[0] for group in self.batch if group[0] in read]
        if replayed.intersection(leaves) or path & self._paired_draws:
            return None

        # Moving values about, or converting stored pixels, needs no confirmation. Other arithmetic does.
        from_batch = (path & nodes.descendants(starts)) - starts
        kinds = {nodes.types[name] for name in from_batch}
        computes = not kinds.issubset(_ARRANGING) or any(_is_smoothed(nodes, name) for name in from_batch)
        reads_stored = bool(leaves) and all(nodes.dtype(leaf) in _STORED_TYPES for leaf in leaves)
        gives_pixels = dtype.is_floating or any(nodes.dtype(leaf) == tf.string for leaf in leaves)
        is_conversion = reads_stored and gives_pixels and "OneHot" not in kinds and not path & self._draws

        label = f"the port's {short_name(names[0])}"
        ops = listing(sorted(kinds | {nodes.types[name] for name in path & self._draws}), 6)
        unseen = f"The port's ops before {short_name(names[0])} ({ops}): the old script did that work before {entry}."
        candidate = FeedCandidate(label, names, not_seen=unseen, is_arranged=not computes)

        # Ones for a mask, or zeros for a state, would excuse a port that lacks it.
        is_filler = dtype.is_floating and not self.roots(candidate)
        return replace(candidate, needs_confirmation=is_filler or (computes and not is_conversion))

    def _derived(self, tower: TowerTensors, forward: set[str]) -> list[str]:
        """What a tower computes from its batch, its state and its draws, with no weight."""
        nodes = self._port.nodes
        weightless = forward - self._from_weights
        own = {name for name in weightless if nodes.position[name] >= tower.first_node}
        starts = [*tower.batch, *tower.state, *(own & self._draws)]
        found = [name for name in nodes.in_order(nodes.descendants(starts) & own) if nodes.is_plain(name)]
        tensors = [tensor for name in found for tensor in nodes.outputs(name)]
        numeric = [tensor for tensor in tensors if nodes.dtype(tensor) not in (tf.variant, tf.resource)]
        return numeric[:_MOST_DERIVED]


def last_name(tensor: str) -> str:
    """A placeholder's name, less its scope and the number that sets each tower's apart."""
    return node_of(tensor).split("/")[-1].rstrip("0123456789").removesuffix("_")


def _aligned(by_tower: list[list[str]]) -> list[tuple[str, ...]]:
    """Each tensor with its counterparts in the other towers. There are none unless all towers have as many."""
    lengths = set(map(len, by_tower))
    return list(zip(*by_tower)) if len(lengths) == 1 else []


def _is_smoothed(nodes: Nodes, name: str) -> bool:
    """Whether it is a one-hot op with other values than 1 and 0."""
    return nodes.types[name] == "OneHot" and list(map(nodes.constant, nodes.inputs[name][2:])) != [1, 0]


def _one_hot(depth: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda labels: (labels[..., None] == np.arange(depth)).astype(np.float32)


def _as_type(value: np.ndarray, dtype: tf.DType) -> np.ndarray:
    is_text = value.dtype.kind in "OSU"
    if is_text != (dtype == tf.string) or dtype in (tf.variant, tf.resource):
        raise ValueError("one is text")
    converted = value if is_text else value.astype(dtype.as_numpy_dtype)
    if not dtype.is_floating and not np.array_equal(converted, value):
        raise ValueError("the type cannot hold the values")
    return converted


def _in_shape(value: np.ndarray, shape: Shape) -> np.ndarray:
    """Axes of size one may come and go, and examples may be flat on one side."""
    if shape is None or tf.TensorShape(shape).is_compatible_with(value.shape):
        return value
    if not value.ndim and None not in shape:
        return np.broadcast_to(value, shape)  # type: ignore[arg-type]
    if not value.ndim or not shape or None in shape[1:] or shape[0] not in (None, len(value)):
        raise ValueError("the shapes differ")

    given_sizes = [size for size in value.shape[1:] if size != 1]
    wanted_sizes = [size for size in shape[1:] if size != 1]
    one_is_flat = min(len(given_sizes), len(wanted_sizes)) == 1
    if given_sizes != wanted_sizes and not one_is_flat:
        raise ValueError("the shapes differ")
    return value.reshape(len(value), *(size or 0 for size in shape[1:]))
