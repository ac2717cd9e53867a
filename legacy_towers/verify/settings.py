"""The optimizers' settings on the two sides, over the whole schedule."""

import math
from collections.abc import Callable

import numpy as np

from ..checkpoints.read import Tensors
from ..graph.editor import Formula
from ..graph.nodes import Nodes, node_of
from ..graph.writes import variable_behind
from .counters import Count, Counters
from .formulas import whole_numbers_in, with_products
from .old_step import OldStep
from .port import Port
from .variables import Pairs
from .verdict import Difference, Findings

LAST_STEP = 2_000_000
_TOLERANCE = 1e-4
_OPTIONS = ("use_nesterov", "update_slots")
_WORDS = {"lr": "the learning rate", "rho": "decay"}
# For these the distance from 1 is what counts.
_DECAYS = ("beta1", "beta2", "rho", "momentum")


def compare_settings(
    old: OldStep, port: Port, pairs: Pairs, state: Tensors, counters: Counters, first: int, findings: Findings
) -> None:
    """`first` is the checkpoint's step."""
    compared = set()
    differences = []
    for theirs, ours in pairs.applies:
        for option in _OPTIONS:
            in_old = _option(old.nodes, theirs.node, option)
            in_port = _option(port.nodes, ours.node, option)
            if in_old != in_port:
                differences.append(Difference("optimizer", f"{theirs.rule}'s {option}", str(in_old), str(in_port)))

        # Most weights share their settings' tensors, so each pair is compared once.
        for part in theirs.shared_settings(ours):
            tensors = (old.nodes.behind(theirs.settings[part]), port.nodes.behind(ours.settings[part]))
            if tensors not in compared:
                compared.add(tensors)
                setting = _Setting(old, port, tensors, part, theirs.rule)
                differences += setting.compare(state, counters, first, findings)
    findings.certain += dict.fromkeys(differences)


def rates_set_from_python(old: OldStep, pairs: Pairs) -> dict[str, str]:
    """The old variables that hold a setting which only Python changed, with the port's tensor for it."""
    found = {}
    for theirs, ours in pairs.applies:
        for part in theirs.shared_settings(ours):
            variable = variable_behind(old.nodes, old.nodes.behind(theirs.settings[part]))
            if variable and variable not in old.written and variable not in pairs.places:
                found[variable] = ours.settings[part]
    return found


class _Setting:
    """One setting of an optimizer. `tensors` are the old graph's and the port's."""

    def __init__(self, old: OldStep, port: Port, tensors: tuple[str, str], part: str, rule: str) -> None:
        self._old = old
        self._port = port
        self._old_tensor, self._port_tensor = tensors
        self._part = part
        self._name = _WORDS["lr"] if part == "lr" else f"{rule}'s {_WORDS.get(part, part)}"

    def compare(self, state: Tensors, counters: Counters, first: int, findings: Findings) -> list[Difference]:
        old = self._old
        port = self._port
        old_nodes = old.nodes.ancestors([self._old_tensor], stop=old.sources)
        port_nodes = port.nodes.ancestors([self._port_tensor])

        # A setting that follows the inputs or a random op is compared through the steps' updates alone.
        inputs = {f"{name}:0" for name in old_nodes & old.sources}
        is_random = any("Random" in old.nodes.types[name] for name in old_nodes)
        follows_the_batch = any(node_of(tensor) in port_nodes for tensor in port.batches[0])
        if inputs - counters.given.keys() or is_random or follows_the_batch:
            return []

        # Each side as a function of the step.
        theirs = Formula(old.nodes, [self._old_tensor], old.sources)
        ours = Formula(port.nodes, [self._port_tensor], trusted=True)
        port_values = port.read(list(ours.arguments))

        def old_at(number: int) -> float:
            fed = {tensor: count.at(number) for tensor, count in counters.given.items()}
            return float(theirs(state | fed | counters.in_old(number))[0])

        def port_at(number: int) -> float:
            return float(ours(port_values | counters.in_port(number))[0])

        # Only a setting that follows counters alone has a schedule in the graph.
        in_old = {name: count for name, count in (counters.old | counters.given).items() if count.pace}
        outside = theirs.arguments - in_old.keys() - {old.step}
        if outside:
            findings.not_seen.append(f"How {self._name} changed later: the old script set it through {min(outside)}.")
        counts = {in_old[name] for name in theirs.arguments & in_old.keys()}
        counts |= {counters.port[name] for name in ours.arguments & counters.port.keys()}
        if outside or not counts:
            return self._at_the_checkpoint(old_at, port_at, first)

        constants = [whole_numbers_in(old.nodes, old_nodes), whole_numbers_in(port.nodes, port_nodes)]
        return self._over_the_schedule(old_at, port_at, constants, counts, counters, findings)

    def _at_the_checkpoint(
        self, old_at: Callable[[int], float], port_at: Callable[[int], float], first: int
    ) -> list[Difference]:
        # A variable holds the value of the last step done, or of the next.
        if any(self._agree(old_at(first), port_at(number), 0) for number in (first, max(first - 1, 0))):
            return []
        return [Difference("optimizer", self._name, old_at(first), port_at(first))]

    def _over_the_schedule(
        self,
        old_at: Callable[[int], float],
        port_at: Callable[[int], float],
        constants: list[set[int]],
        counts: set[Count],
        counters: Counters,
        findings: Findings,
    ) -> list[Difference]:
        numbers = set().union(*constants)
        last_change = max(counters.steps_round(numbers, counts), default=0)
        last = min(max(LAST_STEP, 2 * last_change), counters.furthest)
        spread = np.geomspace(1, last, 400).astype(int).tolist()
        changes = {number * times for number in numbers for times in range(1, 6)}.union(*map(with_products, constants))
        steps = sorted({0, *spread, *(step for step in counters.steps_round(changes, counts) if step <= last)})

        old_values = [old_at(step) for step in steps]
        floor = 1e-6 * max(abs(value) for value in old_values if math.isfinite(value))
        for earlier, step, value in zip([0, *steps], steps, old_values):
            if self._agree(value, port_at(step), floor):
                continue

            # Find the very step at which they part.
            while step - earlier > 1:
                middle = (earlier + step) // 2
                if self._agree(old_at(middle), port_at(middle), floor):
                    earlier = middle
                else:
                    step = middle
            cause = "schedule" if step else "optimizer"
            return [Difference(cause, f"{self._name} at step {step}", old_at(step), port_at(step))]

        findings.checked.append(f"{self._name[0].upper()}{self._name[1:]} at {len(steps)} steps from 0 to {last}.")
        return []

    def _agree(self, a: float, b: float, floor: float) -> bool:
        if self._part in _DECAYS:
            return math.isclose(1 - a, 1 - b, rel_tol=_TOLERANCE, abs_tol=2e-7)
        return math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=floor) or (math.isnan(a) and math.isnan(b))


def _option(nodes: Nodes, name: str, option: str) -> bool | None:
    value = nodes.attribute(name, option)
    return None if value is None else value.b
