"""Choosing what each input of the old graph is given, by trying the feed candidates until the losses agree."""

from collections.abc import Hashable, Iterator
from itertools import combinations, islice, product

import numpy as np

from ..console import listing
from ..graph.nodes import node_of
from .agreement import norm
from .diagnosis import LayerComparison, matched
from .feed_candidates import FeedCandidate, FeedPairing, last_name
from .feed_choices import FeedChoices
from .old.step import Input
from .side_by_side import SideBySide
from .verdict import Findings, Undecided

_MOST_TRIED = 200
_MOST_LISTED = 100_000
_MOST_EXAMINED = 12
_AGREES = 1e-5
_NEARLY_AGREES = 1e-4
# A loss near zero is still rounded as the terms are that cancel in it.
_CONVERGED_ROUNDING = 2.0**-22


def pair_inputs(
    both: SideBySide, choices: FeedChoices, layers: LayerComparison, number: int, findings: Findings
) -> None:
    """Sets `both.pairing`."""
    port = both.port
    inputs = both.old.inputs
    state = port.tower_inputs[0].state
    both.next_batch()

    # At first all of a carried state is zero, so its parts can be told apart only after a step.
    state_shapes = [port.nodes.shape(name) for name in state]
    old_shapes = [both.old.nodes.shape(entry.tensors[0]) or () for entry in inputs]
    if any(ours and theirs and ours[-1] == theirs[-1] for ours in state_shapes for theirs in old_shapes):
        both.load_port(number)
        port.take_step([], number, {}, gradient_scale=1)
        both.keeps_carried_state = True

    search = _Search(both, choices, layers, number)
    from_state = port.nodes.descendants(state)
    takes_state = any(node_of(name) in from_state for _, candidate in both.pairing for name in candidate.tensors)
    if both.keeps_carried_state and not takes_state:
        both.keeps_carried_state = False
        search = _Search(both, choices, layers, number)

    # Say what was chosen, and what it leaves open.
    if state and not takes_state and not both.pairs.shares_carried_state():
        findings.not_seen.append("The carried state: the old graph has no input for it, so it began each step afresh.")
    if search.is_cut_short:
        findings.doubts.append("There are too many ways to pair the inputs. Name some with --verify_feed.")
    if not inputs:
        findings.doubts.append("The old graph has no queue, iterator or placeholder by which to give it examples.")
    search.report(findings)


class _Search:
    """Sets `both.pairing` to a pairing under which the losses agree, or else to the nearest.

    A wrong port may agree under a wrong pairing. So whatever the losses cannot settle is put to the user, or reported.

    Attributes:
        is_cut_short: It gave up before it had tried everything.
    """

    def __init__(self, both: SideBySide, choices: FeedChoices, layers: LayerComparison, number: int) -> None:
        self._both = both
        self._layers = layers
        self._number = number
        self._tensors = choices.tensors
        self._values = values = both.run_port(choices.wanted(), number)
        self._inputs = both.old.inputs
        self._options = []
        for entry in self._inputs:
            candidates = choices.of(entry, values, number)
            self._options.append(candidates if choices.affects_losses(entry) else candidates[:1])
        self._known_contents: dict[int, Hashable] = {}
        self.is_cut_short = False
        both.pairing = self._choose(self._likeliest_first())

    def report(self, findings: Findings) -> None:
        old = self._both.old
        pairing = self._both.pairing
        for entry, candidate in pairing:
            findings.paired.append(f"The old {entry} was given {candidate.label}.")
            if candidate.not_seen:
                findings.not_seen.append(candidate.not_seen)
            if candidate.is_unrecognised:
                findings.doubts.append(
                    f"What the old loop fed to {entry} is not known. Pass --verify_feed={entry}=VALUE."
                )

        # One flag answers all the questions.
        examples = [(entry, candidate) for entry, candidate in pairing if self._contents(candidate)]
        unclear = list(self._unclear_in_the_old_graph(examples))
        questions = [*unclear, *self._unproved(examples)]
        asked = [entry for _, about in questions for entry, _ in about]
        flag = self._flag([(entry, candidate) for entry, candidate in pairing if entry in asked])
        findings.unchecked += [f"{question} If so, say so with {flag}." for question, _ in questions]
        findings.doubts += [f"{question} If so, say so with {flag}." for question, _ in unclear]
        if old.repeats_examples:
            findings.repaired.append(
                "The old towers all read the same examples. "
                "The port's towers do not, so the check gave them all the same examples."
            )

        for first, second in self._swappable(examples):
            findings.not_seen.append(
                f"The order of the like-shaped inputs {first[0]} and {second[0]}: a port that swaps them agrees too. "
                f"They were given {first[1].label} and {second[1].label}. "
                "Use --verify_feed to say what the old loop fed."
            )

    def _unclear_in_the_old_graph(self, examples: FeedPairing) -> Iterator[tuple[str, FeedPairing]]:
        """Each question comes with the inputs that the user must name. These could also explain a difference."""
        old = self._both.old
        unnamed = [(entry, candidate) for entry, candidate in examples if not candidate.is_given]
        if old.repeats_examples and unnamed:
            yield (
                f"All the old towers read the same {listing(entry for entry, _ in unnamed)}, where the port's take "
                "different examples. Is that on purpose?",
                unnamed,
            )
        for entry, candidate in self._both.pairing:
            if old.passes_through_python(entry) and not candidate.is_given:
                yield (
                    f"The old {entry} comes from a py_func, whose Python is not in the graph. Does it give a tower "
                    f"{candidate.label}?",
                    [(entry, candidate)],
                )

    def _unproved(self, examples: FeedPairing) -> Iterator[tuple[str, FeedPairing]]:
        """The choices that a wrong port would call for as well."""
        tensors = self._tensors
        for entry, candidate in self._both.pairing:
            if candidate.needs_confirmation:
                yield (
                    f"The programs agree only if the old {entry} was given {candidate.label}, and the old graph does "
                    "not show that. Was it?",
                    [(entry, candidate)],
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

        used = {root for _, candidate in examples for root in tensors.roots(candidate)}
        unused = [tensors.name_of(names[0]) for names in tensors.parts if used.isdisjoint(names)]
        from_batch = [pair for pair in examples if any(tensors.roots(pair[1]) & {*names} for names in tensors.parts)]
        unnamed = [pair for pair in from_batch if not pair[1].is_given]
        if unused and unnamed and not any(candidate.tensors[0] in bridged for _, candidate in examples):
            yield f"No old input was given the port's {listing(unused)}. Did the old step do without that?", unnamed

        for first, second in self._swappable(examples):
            if self._is_named_for(first[1], second[0]) or self._is_named_for(second[1], first[0]):
                yield (
                    f"The programs agree only if the old {first[0]} and {second[0]} were swapped, against the names "
                    "in the port's batch. Were they?",
                    [first, second],
                )
            elif self._are_crossed(first, second):
                yield (
                    f"The programs agree only if the old {first[0]} and {second[0]} were swapped, against the order "
                    "of the port's batch. Does that batch have them in another order than the old pipeline had?",
                    [first, second],
                )

    def _are_crossed(self, *pairs: tuple[Input, FeedCandidate]) -> bool:
        """Whether two outputs of one queue or iterator took two unnamed parts of the batch in the other order."""
        unnamed = [names[0] for names, key in self._tensors.parts.items() if not key]
        tensors = [entry.tensors[0] for entry, _ in pairs]
        roots = [root for _, candidate in pairs for root in self._tensors.roots(candidate)]
        if len(set(map(node_of, tensors))) > 1 or len(roots) != 2 or not set(roots) <= set(unnamed):
            return False
        outputs = self._both.old.nodes.outputs(node_of(tensors[0]))
        old_first, old_second = map(outputs.index, tensors)
        first, second = map(unnamed.index, roots)
        return (old_first - old_second) * (first - second) < 0

    def _swappable(self, examples: FeedPairing) -> Iterator[tuple[tuple[Input, FeedCandidate], ...]]:
        """The pairs of inputs each of which could have taken what the other did."""

        def fits(entry: Input, candidate: FeedCandidate) -> bool:
            options = self._options[self._inputs.index(entry)]
            return any(self._contents(option) == self._contents(candidate) for option in options)

        for first, second in combinations(examples, 2):
            is_different = self._contents(first[1]) != self._contents(second[1])
            if is_different and fits(first[0], second[1]) and fits(second[0], first[1]):
                yield first, second

    def _is_named_for(self, candidate: FeedCandidate, entry: Input) -> bool:
        """Whether the batch holds what the candidate is made from under the old input's name."""
        roots = self._tensors.roots(candidate)
        key = next((key for names, key in self._tensors.parts.items() if roots.issubset(names)), None)
        return key == last_name(entry.tensors[0])

    def _contents(self, candidate: FeedCandidate) -> Hashable:
        if id(candidate) not in self._known_contents:
            is_array = candidate.tensors and np.ndim(self._values[candidate.tensors[0]])
            self._known_contents[id(candidate)] = self._tensors.contents(candidate, self._values) if is_array else None
        return self._known_contents[id(candidate)]

    def _flag(self, pairing: FeedPairing) -> str:
        def value(candidate: FeedCandidate) -> str:
            is_array = candidate.tensors and np.ndim(self._values[candidate.tensors[0]])
            return self._tensors.name_of(candidate.tensors[0]) if is_array else "VALUE"

        return "--verify_feed=" + ",".join(f"{entry}={value(candidate)}" for entry, candidate in pairing)

    def _choose(self, pairings: list[FeedPairing]) -> FeedPairing:
        # Try them until the losses agree.
        tried: list[tuple[float, FeedPairing]] = []
        failures = []
        for pairing in pairings[:_MOST_TRIED]:
            try:
                error = self._loss_error(pairing)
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

        # None agrees. The one under which most layers do will point best at the mistake.
        self.is_cut_short = len(pairings) > _MOST_TRIED
        ours, _ = self._layers.in_port(self._number)

        def agreeing_layers(pairing: FeedPairing) -> int:
            self._both.pairing = pairing
            return len(matched(self._layers.in_old(self._number, self._values), ours))

        nearest = sorted(range(len(tried)), key=lambda index: tried[index][0])[:_MOST_EXAMINED]
        return max((tried[index][1] for index in sorted({0, *nearest})), key=agreeing_layers)

    def _loss_error(self, pairing: FeedPairing) -> float:
        """The relative distance between the two sides' losses."""
        both = self._both
        both.pairing = pairing
        losses = both.losses(both.run_old(both.old.losses, self._number, self._values), self._values)
        errors = [max(norm(old - new) - _CONVERGED_ROUNDING, 0) / (norm(old) + 1e-30) for old, new in losses]
        return float(np.nan_to_num(np.max(errors), nan=np.inf))

    def _likeliest_first(self) -> list[FeedPairing]:
        """The likeliest pairings need few confirmations, give no two inputs the same values, and take early choices."""

        def chosen(ranks: tuple[int, ...]) -> list[FeedCandidate]:
            return [candidates[rank] for candidates, rank in zip(self._options, ranks)]

        def unlikeliness(ranks: tuple[int, ...]) -> tuple[int, int, int]:
            candidates = chosen(ranks)
            unconfirmed = sum(candidate.needs_confirmation for candidate in candidates)
            contents = [self._contents(each) or each.tensors[0] for each in candidates if each.tensors]
            return unconfirmed, len(contents) - len(set(contents)), sum(ranks)

        every = product(*(range(len(candidates)) for candidates in self._options))
        listed = sorted(islice(every, _MOST_LISTED), key=unlikeliness)
        return [list(zip(self._inputs, chosen(ranks))) for ranks in listed]
