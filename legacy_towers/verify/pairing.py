"""Choosing what each input of the old graph is given, by trying the choices until its losses are the port's."""

from functools import cached_property
from itertools import islice, product

import numpy as np

from ..graph.nodes import node_of, short_name
from .agreement import comparable_losses, norm
from .feeding import Choices
from .layers import Layers, Sketch, first_departure, matched
from .old_step import Input
from .port import Port
from .side_by_side import SideBySide
from .supplies import Supply, Values
from .verdict import Difference, Findings, Undecided

_MOST_TRIED = 200
_MOST_LISTED = 100_000
_MOST_SKETCHED = 12
_AGREES = 1e-5
_NEARLY_AGREES = 1e-4

Pairing = list[tuple[Input, Supply]]


class ForwardPasses:
    """The two programs' losses and layers, for the port's current batch and the current state."""

    def __init__(self, both: SideBySide) -> None:
        self._both = both

    def port_values(self, number: int, tensors: set[str]) -> Values:
        both = self._both
        both.load_port()
        both.port.set_step(number)
        losses = {loss for losses in both.port.all_losses() for loss in losses}
        return both.port.run({name: name for name in tensors | losses | both.tensors_for_old()})

    def loss_error(self, pairing: Pairing, values: Values, number: int) -> float:
        """The relative distance between the two sides' losses."""
        both = self._both
        results = self._run_old(both.old.losses, pairing, values, number)
        errors = []
        for update, names in enumerate(both.port.all_losses()):
            ours = np.array([values[name] for name in names])
            a, b = comparable_losses(both.old_losses(update, results, ours), ours)
            errors.append(norm(a - b) / (norm(a) + 1e-30))
        return float(np.nan_to_num(np.max(errors), nan=np.inf))

    def port_sketches(self, number: int) -> tuple[dict[str, Sketch], Values]:
        """Also returns the values that the old graph needs, from the same run."""
        values: dict[str, np.ndarray] = {}

        def run(tensors: list[str]) -> Values:
            values.update(self.port_values(number, set(tensors)))
            return values

        return self._port_layers.sketch(run), values

    def old_sketches(self, pairing: Pairing, values: Values, number: int) -> dict[str, Sketch]:
        return self._old_layers.sketch(lambda tensors: self._run_old(tensors, pairing, values, number))

    def first_departure(self, number: int) -> Difference | None:
        ours, values = self.port_sketches(number)
        theirs = self.old_sketches(self._both.supplies, values, number)
        return first_departure(self._old_layers, self._port_layers, theirs, ours)

    def _run_old(self, tensors: list[str], pairing: Pairing, values: Values, number: int) -> Values:
        both = self._both
        both.program.load(both.old_state(number, values))
        return both.program.run(tensors, both.feeds(pairing, values, number), number)

    @cached_property
    def _old_layers(self) -> Layers:
        both = self._both
        return Layers(both.old.nodes, both.old.towers[0], both.pairs.weights, both.program.session.graph)

    @cached_property
    def _port_layers(self) -> Layers:
        port = self._both.port
        return Layers(port.nodes, port.forward_nodes(0), port.trainable, port.session.graph)


def pair_inputs(both: SideBySide, choices: Choices, forward: ForwardPasses, number: int, findings: Findings) -> None:
    """Sets `both.supplies`."""
    port = both.port
    inputs = both.old.inputs
    port.next_batch()

    # At first all of a carried state is zero, so its parts can be told apart only after a step.
    state_shapes = [port.nodes.shape(name) for name in port.carried_state(0)]
    old_shapes = [both.old.nodes.shape(entry.tensors[0]) or () for entry in inputs]
    if any(ours and theirs and ours[-1] == theirs[-1] for ours in state_shapes for theirs in old_shapes):
        both.load_port()
        port.take_step(number, set())
        both.keeps_carried_state = True

    cut_short = _choose(both, choices, forward, number)
    state = set(port.carried_state(0))
    from_state = port.nodes.descendants(state)
    takes_state = any(node_of(name) in from_state for _, supply in both.supplies for name in supply.tensors)
    if both.keeps_carried_state and not takes_state:
        both.keeps_carried_state = False
        cut_short = _choose(both, choices, forward, number)

    # Say what was chosen, and what it leaves open.
    if state and not takes_state and not both.pairs.shares_carried_state():
        findings.not_seen.append("The carried state: the old graph has no input for it, so it began each step afresh.")
    if cut_short:
        findings.doubts.append("There are too many ways to pair the inputs. Name some with --verify_feed.")
    if not inputs:
        findings.doubts.append("The old graph has no queue, iterator or placeholder by which to give it examples.")
    for entry, supply in both.supplies:
        _report(entry, supply, port, findings)


def _report(entry: Input, supply: Supply, port: Port, findings: Findings) -> None:
    findings.paired.append(f"The old {entry} was given {supply.label}.")
    if supply.not_seen:
        findings.not_seen.append(supply.not_seen)
    if supply.is_guess:
        is_array = bool(supply.tensors) and port.nodes.shape(supply.tensors[0]) != ()
        value = short_name(supply.tensors[0]) if is_array else "VALUE"
        findings.gaps.append(
            f"The programs agree only if the old {entry} was given {supply.label}, and the old graph does not "
            f"show that. If it was, say so with --verify_feed={entry}={value}."
        )
    if supply.is_found:
        findings.doubts.append(f"What the old loop fed to {entry} is not known. Pass --verify_feed={entry}=VALUE.")


def _choose(both: SideBySide, choices: Choices, forward: ForwardPasses, number: int) -> bool:
    """Returns whether the search gave up before it had tried everything."""
    values = forward.port_values(number, choices.wanted())
    pairings = _likeliest_first(both.old.inputs, choices, values, number)
    if len(pairings) == 1:
        both.supplies = pairings[0]
        return False

    # Try them until the losses agree.
    tried: list[tuple[float, Pairing]] = []
    failures = []
    for pairing in pairings[:_MOST_TRIED]:
        try:
            error = forward.loss_error(pairing, values, number)
        except Undecided as failure:
            failures.append(failure)
            continue
        tried.append((error, pairing))
        if error <= _AGREES:
            break
    if not tried:
        raise failures[0]
    error, both.supplies = min(tried, key=lambda attempt: attempt[0])
    if error <= _NEARLY_AGREES:
        return False

    # None agrees. The one under which most layers do will point best at the slip.
    ours, _ = forward.port_sketches(number)

    def agreeing_layers(pairing: Pairing) -> int:
        return len(matched(forward.old_sketches(pairing, values, number), ours))

    nearest = sorted(range(len(tried)), key=lambda index: tried[index][0])[:_MOST_SKETCHED]
    shortlist = [tried[index][1] for index in sorted({0, *nearest})]
    both.supplies = max(shortlist, key=agreeing_layers)
    return len(pairings) > _MOST_TRIED


def _likeliest_first(inputs: list[Input], choices: Choices, values: Values, number: int) -> list[Pairing]:
    """The likeliest pairings have few guesses, give no two inputs the same tensor, and take early choices."""
    options = []
    for entry in inputs:
        supplies = choices.of(entry, values, number)
        options.append(supplies if choices.affects_losses(entry) else supplies[:1])

    def chosen(ranks: tuple[int, ...]) -> list[Supply]:
        return [supplies[rank] for supplies, rank in zip(options, ranks)]

    def unlikeliness(ranks: tuple[int, ...]) -> tuple[int, int, int]:
        supplies = chosen(ranks)
        guesses = sum(supply.is_guess for supply in supplies)
        tensors = [supply.tensors[0] for supply in supplies if supply.tensors]
        repeats = len(tensors) - len(set(tensors))
        return guesses, repeats, sum(ranks)

    combinations = product(*(range(len(supplies)) for supplies in options))
    listed = sorted(islice(combinations, _MOST_LISTED), key=unlikeliness)
    return [list(zip(inputs, chosen(ranks))) for ranks in listed]
