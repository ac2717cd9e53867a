"""Listing the feed candidates for each input of the old graph: its examples, and settings such as keep_prob."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import listing
from ..errors import UsageError
from ..graph.editor import Formula
from ..graph.nodes import Nodes, node_of, tensor_name
from .counters import Count, parse_count
from .feed_candidates import FeedCandidate, PortTensors, constant, counting, last_name
from .old.step import NOISE, Input, OldStep
from .program import Port, Values
from .random_ops import RandomOpPairs
from .variables import VariablePairs
from .verdict import Undecided

_TRAINING = re.compile(r"train|phase", re.IGNORECASE)
_TESTING = re.compile(r"test|eval|infer|not?_train", re.IGNORECASE)
_RATE = re.compile(r"(^|_)lr($|_)|learn", re.IGNORECASE)
_STEP = re.compile(r"(global_)?step|iter(ation)?", re.IGNORECASE)
# Where the ops that share out a sparse tensor take its indices. Its values and its shape follow.
_SPARSE_INDICES = {"SparseSplit": 1, "SparseSlice": 0}


def given_feeds(entries: Sequence[str], nodes: Nodes) -> dict[str, str]:
    """From the entries of --verify_feed to what each old tensor is fed."""
    given: dict[str, str] = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals or not value:
            raise UsageError(f"--verify_feed takes PLACEHOLDER=VALUE, such as keep_prob=0.5, not {entry!r}.")
        placeholders = [other for other, kind in nodes.types.items() if kind.startswith("Placeholder")]
        namesakes = [other for other in placeholders if last_name(other) == name]
        matched = [name] if node_of(name) in nodes.by_name else namesakes
        if not matched:
            known = listing(placeholders, 12) or "none"
            raise UsageError(f"--verify_feed: the old graph has no {name}. Its placeholders are: {known}.")
        given |= {tensor_name(tensor): value for tensor in matched}
    return given


class FeedChoices:
    """Lists what each old input could be given."""

    def __init__(
        self, old: OldStep, port: Port, pairs: VariablePairs, random_ops: RandomOpPairs, given: Mapping[str, str]
    ) -> None:
        self._old = old
        self._port = port
        self._pairs = pairs
        self._given = given
        self.tensors = PortTensors(port, random_ops)

    def wanted(self) -> set[str]:
        """The port's tensors whose values `of` needs."""
        settings = {tensor for _, ours in self._pairs.applies for tensor in ours.settings.values()}
        return {*self.tensors.all_names(), *settings, *self._logged_rate()}

    def of(self, entry: Input, values: Values, number: int) -> list[FeedCandidate]:
        """Those that fit, the likeliest first. What the Bridge gives rules out the rest."""
        is_array = bool(self._old.nodes.shape(entry.tensors[0]))
        bridged = []
        if is_array and self._given.keys().isdisjoint(entry.tensors):
            bridged = self._fitting(self.tensors.from_bridge(entry), entry, values, number)
        fitting = bridged or self._fitting(self._candidates(entry, values), entry, values, number)
        if not fitting:
            raise Undecided(self._nothing_fits(entry, values))
        return fitting

    def _fitting(
        self, candidates: Iterable[FeedCandidate], entry: Input, values: Values, number: int
    ) -> list[FeedCandidate]:
        """No two give the same values from the same part of the batch."""
        fitting: list[FeedCandidate] = []
        seen: list[tuple[frozenset[str], list[np.ndarray]]] = []
        as_they_are = set()
        join = self._sparse_join(entry, values)
        for candidate in (replace(candidate, join=join) for candidate in candidates):
            with suppress(ValueError, tf.errors.OpError):
                fed = list(candidate.feeds(self._old, entry, values, number).values())
                roots = self.tensors.roots(candidate)
                rivals = [other for other_roots, other in seen if other_roots == roots]
                if any(all(map(np.array_equal, fed, other)) for other in rivals):
                    continue

                # A tower that mirrors or turns a part that fits as it is does what the old graph does not show.
                is_changed = candidate.is_arranged and not candidate.is_given and (roots, fed[0].shape) in as_they_are
                if candidate.tensors and candidate.tensors[0] in roots:
                    as_they_are.add((roots, fed[0].shape))
                seen.append((roots, fed))
                fitting.append(replace(candidate, needs_confirmation=True) if is_changed else candidate)
        return fitting

    def _sparse_join(self, entry: Input, values: Values) -> Callable[[list[np.ndarray]], np.ndarray] | None:
        """For the indices or the shape of one sparse tensor that the old graph splits among its towers."""
        nodes = self._old.nodes
        first = entry.tensors[0]
        for name in nodes.descendants([first]):
            start = _SPARSE_INDICES.get(nodes.types[name])
            if start is None:
                continue
            indices, _, shape = map(nodes.behind, nodes.inputs[name][start : start + 3])
            if first == indices:
                return partial(_joined_indices, self._batch_size(values))
            if first == shape:
                return _joined_shape
        return None

    def _batch_size(self, values: Values) -> int:
        dense = [values[names[0]] for names in self.tensors.parts if len(names) == 1]
        return next((len(part) for part in dense if np.ndim(part)), 0)

    def _candidates(self, entry: Input, values: Values) -> Iterator[FeedCandidate]:
        nodes = self._old.nodes
        first = entry.tensors[0]
        given = next((self._given[tensor] for tensor in entry.tensors if tensor in self._given), None)
        if given is not None:
            yield from self._as_given(entry, given, values)
            return

        kind = nodes.types[node_of(first)]
        if kind in NOISE:
            yield from self._noise(kind)
            return

        # A placeholder of no stated shape may be a setting or an array.
        settings = []
        if kind.startswith("Placeholder") and not nodes.shape(first):
            for candidate in self._settings(entry, values):
                unseen = f"What the old loop fed to {entry}: the check fed it {candidate.label}."
                settings.append(replace(candidate, not_seen=unseen))

        is_recognised = bool(settings) and not settings[0].is_unrecognised
        is_setting = nodes.shape(first) == () or self._sets_dropout(first) or is_recognised
        if not is_setting:
            yield from self._arrays(entry, values)
            yield from self._default(entry)
        yield from settings

    def _arrays(self, entry: Input, values: Values) -> list[FeedCandidate]:
        """A placeholder that the port's model makes too is likeliest to take what the port feeds it."""
        name = last_name(entry.tensors[0])
        fed_by_port = [values[names[0]] for key, names in self.tensors.fed if key == name != "Placeholder"]

        def is_fed_by_port(candidate: FeedCandidate) -> bool:
            return any(np.array_equal(values[candidate.tensors[0]], value) for value in fed_by_port)

        candidates = self.tensors.candidates(self._old, entry, values)
        arrays = [candidate for candidate in candidates if np.ndim(values[candidate.tensors[0]])]
        return sorted(arrays, key=is_fed_by_port, reverse=True)

    def _noise(self, kind: str) -> Iterator[FeedCandidate]:
        drawn = {op.name for op in self._port.random_ops if op.kind == kind}
        for names in self.tensors.derived:
            if node_of(names[0]) in drawn:
                yield FeedCandidate(f"the draws of {node_of(names[0])}", names)

    def _as_given(self, entry: Input, text: str, values: Values) -> list[FeedCandidate]:
        names = self.tensors.named(text)
        if names:
            # Labels may still be recoded, and examples put through the old graph's preprocessing.
            forms = [form for form in self.tensors.candidates(self._old, entry, values) if form.tensors == names]
            forms = forms or [FeedCandidate(f"the port's {text}", names, not_seen=f"The port's ops before {text}.")]
            confirmed = partial(replace, needs_confirmation=False, is_given=True)
            return [confirmed(form, label=f"{form.label}, as given") for form in forms]
        count = parse_count(text)
        if not count:
            raise UsageError(
                f"--verify_feed: {text!r} is not a number, true, false, step, step//N, batch[N], state[N] "
                "or a tensor of the port's first tower that depends on no weight."
            )
        return [counting(count, f"{text}, as given", is_given=True)]

    def _settings(self, entry: Input, values: Values) -> Iterator[FeedCandidate]:
        """For a scalar. Each kind of setting that is recognised ends the list."""
        first = entry.tensors[0]
        name = last_name(first)
        dtype = self._old.nodes.dtype(first)
        optimizer_setting = self._optimizer_setting(entry)
        if optimizer_setting:
            yield optimizer_setting
            return

        # A switch such as is_training.
        if dtype == tf.bool:
            in_training = not _TESTING.search(name)
            yield constant(in_training)
            if in_training and not _TRAINING.search(name):
                yield constant(False, needs_confirmation=True)
            return

        # What the port feeds to placeholders of its own.
        scalars = [(key, names) for key, names in self.tensors.fed if not np.ndim(values[names[0]])]
        fed = [FeedCandidate(f"the port's {values[names[0]]:.6g}", names) for _, names in scalars]
        namesakes = [candidate for candidate, (key, _) in zip(fed, scalars) if key == name]
        if self._sets_dropout(first):
            yield from self._dropout_settings(namesakes, fed, values)
            return
        if namesakes:
            yield from namesakes
            return

        if _STEP.fullmatch(name):
            yield counting(Count(), "the step")
            return

        # Nothing was recognised, so try whatever there is.
        guesses = [*fed, *self._default(entry)]
        if dtype.is_integer:
            guesses += [
                counting(Count(), "the step", needs_confirmation=True),
                constant(self._batch_size(values), "the batch size"),
            ]
        for guess in guesses:
            # A zero switches off whatever it scales, and so would excuse a port that lacks it.
            is_zero = not np.any(values[guess.tensors[0]] if guess.tensors else guess.convert(1))
            is_unproved = guess.needs_confirmation or is_zero or not self.affects_losses(entry)
            yield replace(guess, is_unrecognised=True, needs_confirmation=is_unproved)

    def _optimizer_setting(self, entry: Input) -> FeedCandidate | None:
        """The port's counterpart, if the input goes straight to an optimizer op or is named like a learning rate."""
        nodes = self._old.nodes
        first = entry.tensors[0]
        for theirs, ours in self._pairs.applies:
            for part in theirs.shared_settings(ours):
                if nodes.behind(theirs.settings[part]) == first:
                    return FeedCandidate(f"the port's {part} at each step", [ours.settings[part]])

        rates = [ours.settings["lr"] for _, ours in self._pairs.applies] + self._logged_rate()
        is_named_like_a_rate = _RATE.search(last_name(first)) and nodes.dtype(first).is_floating
        if rates and is_named_like_a_rate and not self.affects_losses(entry):
            return FeedCandidate("the port's learning rate at each step", rates[-1:])
        return None

    def _logged_rate(self) -> list[str]:
        """The tensor that the port's metrics show as the learning rate, if there is one."""
        return [self._port.learning_rate] if self._port.learning_rate else []

    def _dropout_settings(
        self, namesakes: list[FeedCandidate], fed: list[FeedCandidate], values: Values
    ) -> Iterator[FeedCandidate]:
        if not any(op.is_dropout for op in self._port.random_ops):
            return
        constants = [constant(keep, f"the port's {keep:.6g}") for keep in self._keep_probs()]
        for candidate in (*namesakes, *constants, *fed):
            # A net with dropout was hardly trained with it off.
            value = values[candidate.tensors[0]] if candidate.tensors else candidate.convert(0)
            yield replace(candidate, needs_confirmation=not 0 < np.asarray(value) < 1)

    def affects_losses(self, entry: Input) -> bool:
        return any(node_of(entry.tensors[0]) in tower for tower in self._old.towers)

    def _sets_dropout(self, tensor: str) -> bool:
        """Whether it is the threshold, or the term added, that makes a mask of a draw."""
        nodes = self._old.nodes

        # The ops that use it, perhaps as `1 - keep_prob` or inside a loop.
        passing = ("Identity", "Cast", "Enter", "Switch", "Sub")
        near = {node_of(tensor)}
        for _ in range(4):
            near |= {other for name in near for other in nodes.consumers[name] if nodes.types[other] in passing}
        users = {other for name in near for other in nodes.consumers[name]}

        # One of them must come soon after a dropout's draw.
        after_draws = {op.name for op in self._old.random_ops if op.is_dropout}
        for _ in range(3):
            after_draws |= {other for name in after_draws for other in nodes.consumers[name]}
        return nodes.dtype(tensor).is_floating and bool(users & after_draws)

    def _keep_probs(self) -> list[float]:
        masks = [op.mask for op in self._port.random_ops if op.mask]
        keep_probs = [mask.keep_prob for mask in masks if mask.keep_prob is not None]
        keep_probs += self._port.tower_inputs[0].keep_probs
        # The old placeholder may hold the rate.
        return [*keep_probs, *(1 - keep for keep in keep_probs)]

    def _default(self, entry: Input) -> Iterator[FeedCandidate]:
        nodes = self._old.nodes
        name = node_of(entry.tensors[0])
        if nodes.types[name] == "PlaceholderWithDefault":
            (value,) = Formula(nodes, nodes.inputs[name])({})
            yield constant(
                value, "its default", not_seen=f"Whether the old loop fed {entry}: the check left it at its default."
            )

    def _nothing_fits(self, entry: Input, values: Values) -> str:
        nodes = self._old.nodes
        first = entry.tensors[0]
        shape = nodes.shape(first)
        batch = [values[names[0]] for names in self.tensors.batch]
        parts = [f"batch[{index}] {part.dtype} {list(part.shape)}" for index, part in enumerate(batch)]
        return (
            f"Nothing in the port fits the old input {entry} ({nodes.dtype(first).name} "
            f"{'of any shape' if shape is None else list(shape)}); a tower has {listing(parts)}. Say what the old loop "
            f"gave it, with --verify_feed={entry}=VALUE or with Bridge(inputs=...)."
        )


def _joined_indices(rows: int, towers: list[np.ndarray]) -> np.ndarray:
    if towers[0].ndim != 2:
        raise ValueError("these are no indices")
    first_axis = np.arange(towers[0].shape[1]) == 0
    return np.concatenate([indices + first_axis * rows * tower for tower, indices in enumerate(towers)])


def _joined_shape(towers: list[np.ndarray]) -> np.ndarray:
    shapes = np.stack(towers)
    return np.concatenate([shapes[:, :1].sum(0), shapes[:, 1:].max(0)])
