"""The choices for each input of the old graph: its examples, and settings such as keep_prob."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from ...console import listing
from ...errors import UsageError
from .draws import Draws
from .formulas import Formula
from .nodes import Nodes, node_of, tensor_name
from .old_step import NOISE, Input, OldStep
from .port import Port
from .supplies import PortTensors, Supply, Values, constant, last_name
from .variables import Pairs
from .verdict import Undecided

_TRAINING = re.compile(r"train|phase", re.IGNORECASE)
_TESTING = re.compile(r"test|eval|infer|not?_train", re.IGNORECASE)
_RATE = re.compile(r"(^|_)lr($|_)|learn", re.IGNORECASE)


def given_feeds(entries: Sequence[str], nodes: Nodes) -> dict[str, str]:
    """From the entries of --verify_feed to what each old tensor is fed."""
    given: dict[str, str] = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals or not value:
            raise UsageError(f"--verify_feed takes PLACEHOLDER=VALUE, such as keep_prob=0.5, not {entry!r}.")
        placeholders = [other for other, kind in nodes.types.items() if kind.startswith("Placeholder")]
        matched = [name] if node_of(name) in nodes.by_name else [p for p in placeholders if last_name(p) == name]
        if not matched:
            known = listing(placeholders, 12) or "none"
            raise UsageError(f"--verify_feed: the old graph has no {name}. Its placeholders are: {known}.")
        given |= {tensor_name(tensor): value for tensor in matched}
    return given


class Choices:
    """Lists what each old input could be given."""

    def __init__(self, old: OldStep, port: Port, pairs: Pairs, draws: Draws, given: Mapping[str, str]) -> None:
        self._old = old
        self._port = port
        self._pairs = pairs
        self._draws = draws
        self._given = given
        self.tensors = PortTensors(port, draws)

    def wanted(self) -> set[str]:
        """The port's tensors whose values `of` needs."""
        settings = {tensor for _, ours in self._pairs.applies for tensor in ours.settings.values()}
        rate = self._port.step.fetches.get("learning_rate")
        return self.tensors.all_names() | settings | ({rate.name} if rate is not None else set())

    def of(self, entry: Input, values: Values, number: int) -> list[Supply]:
        """Those that fit, the likeliest first. What the Bridge gives rules out the rest."""
        is_open = self._old.nodes.shape(entry.tensors[0]) and self._given.keys().isdisjoint(entry.tensors)
        bridged = self._fitting(self.tensors.from_bridge(entry), entry, values, number) if is_open else []
        fitting = bridged or self._fitting(self._supplies(entry, values), entry, values, number)
        if not fitting:
            raise Undecided(self._nothing_fits(entry, values))
        return fitting

    def _fitting(self, supplies: Iterable[Supply], entry: Input, values: Values, number: int) -> list[Supply]:
        """No two have the same values."""
        fitting: list[Supply] = []
        seen: list[list[np.ndarray]] = []
        for supply in supplies:
            with suppress(ValueError, tf.errors.OpError):
                fed = list(supply.feeds(self._old, entry, values, number).values())
                if not any(all(map(np.array_equal, fed, other)) for other in seen):
                    seen.append(fed)
                    fitting.append(supply)
        return fitting

    def _supplies(self, entry: Input, values: Values) -> Iterator[Supply]:
        nodes = self._old.nodes
        first = entry.tensors[0]
        given = next((self._given[tensor] for tensor in entry.tensors if tensor in self._given), None)
        if given is not None:
            yield self._as_given(entry, given)
            return

        if nodes.types[node_of(first)] in NOISE:
            yield from self._noise(nodes.types[node_of(first)])
            return

        is_placeholder = nodes.types[node_of(first)].startswith("Placeholder")
        settings = []
        for supply in self._settings(entry, values) if is_placeholder and not nodes.shape(first) else ():
            settings.append(replace(supply, not_seen=f"What the old loop fed to {entry}: it took {supply.label}."))

        # A placeholder of no stated shape may be a setting or an array.
        if nodes.shape(first) == () or self._sets_dropout(first) or (settings and not settings[0].is_found):
            yield from settings
            return

        # A placeholder that the port's model makes too is likeliest to take what the port feeds it.
        supplies = [supply for supply in self.tensors.supplies(self._old, entry, values) if _is_array(supply, values)]
        alike = [values[names[0]] for name, names in self.tensors.fed if name == last_name(first) != "Placeholder"]
        yield from sorted(supplies, key=lambda s: not any(np.array_equal(values[s.tensors[0]], v) for v in alike))
        yield from self._default(entry)
        yield from settings

    def _noise(self, kind: str) -> Iterator[Supply]:
        drawn = {draw.name for draw in self._draws.port if draw.kind == kind}
        for names in self.tensors.derived:
            if node_of(names[0]) in drawn:
                yield Supply(f"the draws of {node_of(names[0])}", names)

    def _as_given(self, entry: Input, text: str) -> Supply:
        names = self.tensors.named(text)
        if names:
            return Supply(f"the port's {text}, as given", names, not_seen=f"The port's ops before {text}.")
        if text == "step":
            return Supply("the step, as given")
        try:
            value = {"true": True, "false": False}[text.lower()] if text.isalpha() else float(text)
        except (KeyError, ValueError):
            raise UsageError(
                f"--verify_feed: {text!r} is not a number, true, false, step, batch[N] or a tensor of the port's "
                "first tower that depends on no weight."
            ) from None
        return constant(value, f"{text}, as given")

    def _settings(self, entry: Input, values: Values) -> Iterator[Supply]:
        """For a scalar. Each kind of setting that is recognised ends the list."""
        nodes = self._old.nodes
        first = entry.tensors[0]
        name = last_name(first)
        dtype = nodes.dtype(first)
        for theirs, ours in self._pairs.applies:
            for part in theirs.settings.keys() & ours.settings.keys():
                if nodes.behind(theirs.settings[part]) == first:
                    yield Supply(f"the port's {part} at each step", [ours.settings[part]])
                    return
        rate = self._port.step.fetches.get("learning_rate")
        rates = [ours.settings["lr"] for _, ours in self._pairs.applies] + ([rate.name] if rate is not None else [])
        if _RATE.search(name) and rates and dtype.is_floating and not self.affects_losses(entry):
            yield Supply("the port's learning rate at each step", rates[-1:])
            return

        if dtype == tf.bool:
            in_training = not _TESTING.search(name)
            yield constant(in_training)
            if in_training and not _TRAINING.search(name):
                yield constant(False, is_guess=True)
            return

        scalars = [(key, names) for key, names in self.tensors.fed if not np.ndim(values[names[0]])]
        fed = [Supply(f"the port's {values[names[0]]:.6g}", names) for key, names in scalars]
        namesakes = [supply for supply, (key, _) in zip(fed, scalars) if key == name]
        if self._sets_dropout(first):
            if any(draw.is_dropout for draw in self._draws.port):
                constants = [constant(keep, f"the port's {keep:.6g}") for keep in self._keep_probs()]
                for supply in (*namesakes, *constants, *fed):
                    # A net with dropout was hardly trained with it off.
                    value = values[supply.tensors[0]] if supply.tensors else supply.convert(0)
                    yield replace(supply, is_guess=not 0 < value < 1)
            return
        if namesakes:
            yield from namesakes
            return

        if name in ("step", "global_step"):
            yield Supply("the step")
            return

        guesses = [*fed, *self._default(entry)]
        if dtype.is_integer:
            guesses += [Supply("the step"), constant(len(values[self.tensors.batch[0][0]]), "the batch size")]
        yield from (replace(guess, is_found=True, is_guess=not self.affects_losses(entry)) for guess in guesses)

    def affects_losses(self, entry: Input) -> bool:
        return any(node_of(entry.tensors[0]) in tower for tower in self._old.towers)

    def _sets_dropout(self, tensor: str) -> bool:
        """Whether it is the threshold, or the term added, that makes a mask of a draw."""
        nodes = self._old.nodes
        passing = ("Identity", "Cast", "Enter", "Switch", "Sub")
        near = {node_of(tensor)}
        for _ in range(4):
            near |= {other for name in near for other in nodes.consumers[name] if nodes.types[other] in passing}
        users = {other for name in near for other in nodes.consumers[name]}
        after_draws = {draw.name for draw in self._draws.old if draw.is_dropout}
        for _ in range(3):
            after_draws |= {other for name in after_draws for other in nodes.consumers[name]}
        return nodes.dtype(tensor).is_floating and bool(users & after_draws)

    def _keep_probs(self) -> list[float]:
        masks = [draw.mask for draw in self._draws.port if draw.mask]
        known = [mask.keep_prob for mask in masks] + self._port.passes[0].tower._keep_probs
        keep_probs = [float(keep) for keep in known if keep is not None and not tf.is_tensor(keep)]
        # The old placeholder may hold the rate.
        return [*keep_probs, *(1 - keep for keep in keep_probs)]

    def _default(self, entry: Input) -> Iterator[Supply]:
        nodes = self._old.nodes
        name = node_of(entry.tensors[0])
        if nodes.types[name] == "PlaceholderWithDefault":
            (value,) = Formula(nodes, nodes.inputs[name])({})
            yield constant(value, "its default", not_seen=f"Whether the old loop fed {entry}: it had its default.")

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


def _is_array(supply: Supply, values: Values) -> bool:
    return np.ndim(values[supply.tensors[0]]) > 0
