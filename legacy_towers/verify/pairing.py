"""Choosing what each input of the old graph is given, by trying the choices until its losses are the port's."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import combinations, islice, product

import numpy as np

from ..console import listing
from ..graph.nodes import node_of
from .agreement import comparable_losses, norm
from .feeding import Choices
from .layers import Layers, Sketch, first_departure, matched
from .old_step import Input
from .side_by_side import SideBySide
from .supplies import Supply, Values, last_name
from .verdict import Difference, Findings, Undecided

_MOST_TRIED = 200
_MOST_LISTED = 100_000
_MOST_SKETCHED = 12
_AGREES = 1e-5
_NEARLY_AGREES = 1e-4
# A loss near zero is still rounded as the terms are that cancel in it.
_CONVERGED_ROUNDING = 2.0**-22

Pairing = list[tuple[Input, Supply]]


class ForwardPasses:
    """The two programs' losses and layers, for the port's current batch and the current state."""

    def __init__(self, both: SideBySide) -> None:
        self._both = both

    def port_values(self, number: int, tensors: set[str]) -> Values:
        both = self._both
        both.load_port(number)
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
            errors.append(max(norm(a - b) - _CONVERGED_ROUNDING, 0) / (norm(a) + 1e-30))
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
    port.repeats_examples = both.old.repeats_examples
    port.next_batch()

    # At first all of a carried state is zero, so its parts can be told apart only after a step.
    state_shapes = [port.nodes.shape(name) for name in port.carried_state(0)]
    old_shapes = [both.old.nodes.shape(entry.tensors[0]) or () for entry in inputs]
    if any(ours and theirs and ours[-1] == theirs[-1] for ours in state_shapes for theirs in old_shapes):
        both.load_port(number)
        port.take_step(number, set())
        both.keeps_carried_state = True

    search = _Search(both, choices, forward, number)
    state = set(port.carried_state(0))
    from_state = port.nodes.descendants(state)
    takes_state = any(node_of(name) in from_state for _, supply in both.supplies for name in supply.tensors)
    if both.keeps_carried_state and not takes_state:
        both.keeps_carried_state = False
        search = _Search(both, choices, forward, number)

    # Say what was chosen, and what it leaves open.
    if state and not takes_state and not both.pairs.shares_carried_state():
        findings.not_seen.append("The carried state: the old graph has no input for it, so it began each step afresh.")
    if search.is_cut_short:
        findings.doubts.append("There are too many ways to pair the inputs. Name some with --verify_feed.")
    if not inputs:
        findings.doubts.append("The old graph has no queue, iterator or placeholder by which to give it examples.")
    search.report(findings)


class _Search:
    """Sets `both.supplies` to a pairing under which the losses agree, or else to the nearest.

    A wrong port may agree under a wrong pairing. So whatever the losses cannot settle is put to the user, or reported.

    Attributes:
        is_cut_short: It gave up before it had tried everything.
    """

    def __init__(self, both: SideBySide, choices: Choices, forward: ForwardPasses, number: int) -> None:
        self._both = both
        self._tensors = choices.tensors
        self._values = values = forward.port_values(number, choices.wanted())
        self._inputs = both.old.inputs
        self._options = []
        for entry in self._inputs:
            supplies = choices.of(entry, values, number)
            self._options.append(supplies if choices.affects_losses(entry) else supplies[:1])
        self._known_contents: dict[int, Hashable] = {}
        self.is_cut_short = False
        both.supplies = self._choose(self._likeliest_first(), forward, number)

    def report(self, findings: Findings) -> None:
        old = self._both.old
        pairing = self._both.supplies
        for entry, supply in pairing:
            findings.paired.append(f"The old {entry} was given {supply.label}.")
            if supply.not_seen:
                findings.not_seen.append(supply.not_seen)
            if supply.is_found:
                findings.doubts.append(
                    f"What the old loop fed to {entry} is not known. Pass --verify_feed={entry}=VALUE."
                )

        # One flag answers all the questions.
        examples = [(entry, supply) for entry, supply in pairing if self._contents(supply)]
        unclear = list(self._unclear_in_the_old_graph(examples))
        questions = [*unclear, *self._unproved(examples)]
        asked = [entry for _, about in questions for entry, _ in about]
        flag = self._flag([(entry, supply) for entry, supply in pairing if entry in asked])
        findings.gaps += [f"{question} If so, say so with {flag}." for question, _ in questions]
        findings.doubts += [f"{question} If so, say so with {flag}." for question, _ in unclear]
        if old.repeats_examples:
            findings.repaired.append(
                "The old towers all read the same examples. The port's do not, and were given the same for the check."
            )

        for first, second in self._swappable(examples):
            findings.not_seen.append(
                f"The order of the like-shaped inputs {first[0]} and {second[0]}: a port that swaps them agrees too. "
                f"They were given {first[1].label} and {second[1].label}; --verify_feed says what the old loop fed."
            )

    def _unclear_in_the_old_graph(self, examples: Pairing) -> Iterator[tuple[str, Pairing]]:
        """Each question comes with the inputs that the user must name. These could also explain a difference."""
        old = self._both.old
        unnamed = [(entry, supply) for entry, supply in examples if not supply.is_given]
        if old.repeats_examples and unnamed:
            yield (
                f"All the old towers read the same {listing(entry for entry, _ in unnamed)}, where the port's take "
                "different examples. Is that on purpose?",
                unnamed,
            )
        for entry, supply in self._both.supplies:
            if old.passes_through_python(entry) and not supply.is_given:
                yield (
                    f"The old {entry} comes from a py_func, whose Python is not in the graph. Does it give a tower "
                    f"{supply.label}?",
                    [(entry, supply)],
                )

    def _unproved(self, examples: Pairing) -> Iterator[tuple[str, Pairing]]:
        """The choices that a wrong port would call for as well."""
        tensors = self._tensors
        for entry, supply in self._both.supplies:
            if supply.is_guess:
                yield (
                    f"The programs agree only if the old {entry} was given {supply.label}, and the old graph does not "
                    "show that. Was it?",
                    [(entry, supply)],
                )

        bridged = [names[0] for names in tensors.bridged]
        for first, second in combinations(examples, 2):
            is_confirmed = second[1].is_given or bridged.count(second[1].tensors[0]) > 1
            if self._contents(first[1]) == self._contents(second[1]) and not is_confirmed:
                yield (
                    f"The programs agree only if the old {first[0]} and {second[0]} were given the same values, as for "
                    "a port that takes its inputs for its targets. Did the old loop feed both from one array?",
                    [first, second],
                )

        used = {root for _, supply in examples for root in tensors.roots(supply)}
        unused = [tensors.name_of(names[0]) for names in tensors.parts if used.isdisjoint(names)]
        from_batch = [pair for pair in examples if any(tensors.roots(pair[1]) & {*names} for names in tensors.parts)]
        unnamed = [pair for pair in from_batch if not pair[1].is_given]
        if unused and unnamed and not any(supply.tensors[0] in bridged for _, supply in examples):
            yield f"No old input was given the port's {listing(unused)}. Did the old step do without that?", unnamed

        for first, second in self._swappable(examples):
            if self._key(first[1]) == last_name(second[0].tensors[0]) or self._key(second[1]) == last_name(
                first[0].tensors[0]
            ):
                yield (
                    f"The programs agree only if the old {first[0]} and {second[0]} were swapped, against the names "
                    "in the port's batch. Were they?",
                    [first, second],
                )

    def _swappable(self, examples: Pairing) -> Iterator[tuple[tuple[Input, Supply], ...]]:
        """The pairs of inputs each of which could have taken what the other did."""

        def fits(entry: Input, supply: Supply) -> bool:
            options = self._options[self._inputs.index(entry)]
            return any(self._contents(option) == self._contents(supply) for option in options)

        for first, second in combinations(examples, 2):
            is_different = self._contents(first[1]) != self._contents(second[1])
            if is_different and fits(first[0], second[1]) and fits(second[0], first[1]):
                yield first, second

    def _key(self, supply: Supply) -> str | None:
        """The key under which the batch holds what the supply is made from."""
        roots = self._tensors.roots(supply)
        return next((key for names, key in self._tensors.parts.items() if roots.issubset(names)), None)

    def _contents(self, supply: Supply) -> Hashable:
        if id(supply) not in self._known_contents:
            is_array = supply.tensors and np.ndim(self._values[supply.tensors[0]])
            self._known_contents[id(supply)] = self._tensors.contents(supply, self._values) if is_array else None
        return self._known_contents[id(supply)]

    def _flag(self, pairing: Pairing) -> str:
        def value(supply: Supply) -> str:
            is_array = supply.tensors and np.ndim(self._values[supply.tensors[0]])
            return self._tensors.name_of(supply.tensors[0]) if is_array else "VALUE"

        return "--verify_feed=" + ",".join(f"{entry}={value(supply)}" for entry, supply in pairing)

    def _choose(self, pairings: list[Pairing], forward: ForwardPasses, number: int) -> Pairing:
        # Try them until the losses agree.
        tried: list[tuple[float, Pairing]] = []
        failures = []
        for pairing in pairings[:_MOST_TRIED]:
            try:
                error = forward.loss_error(pairing, self._values, number)
            except Undecided as failure:
                failures.append(failure)
                continue
            tried.append((error, pairing))
            if error <= _AGREES:
                break
        if not tried:
            raise Undecided(
                f"{failures[0]} No pairing of the port's batch with the old inputs {listing(self._inputs, 6)} could "
                "run. Give what the old loop fed, such as sparse labels, with Bridge(inputs=...) or --verify_feed."
            )
        error, best = min(tried, key=lambda attempt: attempt[0])
        if error <= _NEARLY_AGREES or len(pairings) == 1:
            return best

        # None agrees. The one under which most layers do will point best at the slip.
        self.is_cut_short = len(pairings) > _MOST_TRIED
        ours, _ = forward.port_sketches(number)

        def agreeing_layers(pairing: Pairing) -> int:
            return len(matched(forward.old_sketches(pairing, self._values, number), ours))

        nearest = sorted(range(len(tried)), key=lambda index: tried[index][0])[:_MOST_SKETCHED]
        return max((tried[index][1] for index in sorted({0, *nearest})), key=agreeing_layers)

    def _likeliest_first(self) -> list[Pairing]:
        """The likeliest pairings have few guesses, give no two inputs the same values, and take early choices."""

        def chosen(ranks: tuple[int, ...]) -> list[Supply]:
            return [supplies[rank] for supplies, rank in zip(self._options, ranks)]

        def unlikeliness(ranks: tuple[int, ...]) -> tuple[int, int, int]:
            supplies = chosen(ranks)
            guesses = sum(supply.is_guess for supply in supplies)
            contents = [self._contents(supply) or supply.tensors[0] for supply in supplies if supply.tensors]
            return guesses, len(contents) - len(set(contents)), sum(ranks)

        every = product(*(range(len(supplies)) for supplies in self._options))
        listed = sorted(islice(every, _MOST_LISTED), key=unlikeliness)
        return [list(zip(self._inputs, chosen(ranks))) for ranks in listed]
