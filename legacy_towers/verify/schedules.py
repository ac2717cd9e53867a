"""Whatever changes with the step.

An optimizer op's settings are compared as functions of the step. For anything else, the constants in the graph suggest
the steps that the two programs must take.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, zip_longest

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph import ops
from ..graph.nodes import Nodes, node_of
from ..graph.walk import walk
from ..graph.writes import Apply
from .counters import Count
from .program import Port, Program
from .side_by_side import SideBySide
from .verdict import Difference, Findings

_LAST_STEP = 2_000_000
_TOLERANCE = 1e-4
_OPTIONS = ("use_nesterov", "update_slots")
_WORDS = {"lr": "the learning rate", "rho": "decay"}
# For these the distance from 1 is what counts.
_DECAYS = ("beta1", "beta2", "rho", "momentum")
FURTHEST_DUE = 100_000
_MOST_STEPS = 60
# A counter of examples or tokens goes far beyond any step number.
_LARGEST_COUNT = 2**40


def compare_settings(both: SideBySide, first: int, findings: Findings) -> None:
    """Compares each setting of the optimizer ops as a function of the step. `first` is the checkpoint's step."""
    old = both.old
    port = both.port
    compared = set()
    differences = []
    for theirs, ours in both.pairs.applies:
        for option in _OPTIONS:
            in_old = _option(old.nodes, theirs.node, option)
            in_port = _option(port.nodes, ours.node, option)
            if in_old != in_port:
                where = f"{theirs.rule}'s {option}"
                differences.append(Difference("optimizer", where, str(in_old), str(in_port), op=ours.node))

        # Most weights share their settings' tensors, so each pair is compared once.
        for part in theirs.shared_settings(ours):
            tensors = (old.nodes.behind(theirs.settings[part]), port.nodes.behind(ours.settings[part]))
            if tensors not in compared:
                compared.add(tensors)
                setting = _Setting(both, tensors, part, theirs.rule)
                differences += [replace(found, op=node_of(tensors[1])) for found in setting.compare(first, findings)]
    findings.certain += dict.fromkeys(differences)


def due_steps(port: Port, first: int, times: int) -> list[int]:
    """The next steps at which each update is due that many times."""
    left = dict.fromkeys(range(len(port.objectives)), times)
    numbers = []
    for number in range(first, first + FURTHEST_DUE):
        due = [update for update in port.due(number) if left[update] > 0]
        for update in due:
            left[update] -= 1
        if due:
            numbers.append(number)
        if not any(left.values()):
            break
    return numbers


def later_steps(both: SideBySide, findings: Findings) -> list[int]:
    """An optimizer op's settings are compared by themselves. Anything else that follows a counter needs real steps."""
    old = both.old
    port = both.port
    settled = [
        (theirs, ours)
        for theirs, ours in both.pairs.applies
        if _has_plain_settings(old, theirs) and _has_plain_settings(port, ours)
    ]
    fed = {node_of(entry.tensors[0]): candidate.count for entry, candidate in both.pairing if candidate.count}
    in_old = _steps_that_tell(both, old, both.counters.old | fed, [theirs for theirs, _ in settled])
    in_port = _steps_that_tell(both, port, both.counters.port, [ours for _, ours in settled])

    # Both sides' likeliest changes come first.
    steps = list(dict.fromkeys(step for group in zip_longest(in_old, in_port) for step in group if step is not None))
    if len(steps) > _MOST_STEPS:
        findings.not_seen.append(
            f"{len(steps) - _MOST_STEPS} of the {len(steps)} steps at which a schedule may change: "
            "there were too many to try."
        )
        del steps[_MOST_STEPS:]
    if any(both.pairs.cause_for(name) == "EMA" for name in both.state):
        steps.append(min(_LAST_STEP, both.counters.furthest))
    return sorted({number for step in steps for number in due_steps(both.port, step, 1)})


class _Setting:
    """One setting of an optimizer. `tensors` are the old graph's and the port's."""

    def __init__(self, both: SideBySide, tensors: tuple[str, str], part: str, rule: str) -> None:
        self._both = both
        self._old_tensor, self._port_tensor = tensors
        self._part = part
        self._name = _WORDS["lr"] if part == "lr" else f"{rule}'s {_WORDS.get(part, part)}"

    def compare(self, first: int, findings: Findings) -> list[Difference]:
        old = self._both.old
        port = self._both.port
        state = self._both.state
        counters = self._both.counters

        # A setting that follows the inputs or a random op is compared through the steps' updates alone.
        if _follows_inputs(old, self._old_tensor, counters.given) or _follows_inputs(port, self._port_tensor):
            return []

        # Each side as a function of the step.
        theirs = old.formula([self._old_tensor])
        ours = port.formula([self._port_tensor])
        port_values = port.read(ours.arguments)

        def old_at(number: int) -> float:
            fed = {tensor: count.at(number) for tensor, count in counters.given.items()}
            return float(theirs(state | fed | counters.in_old(number))[0])

        def port_at(number: int) -> float:
            return float(ours(port_values | counters.in_port(number))[0])

        # Only a setting that follows counters alone has a schedule in the graph.
        in_old = {name: count for name, count in (counters.old | counters.given).items() if count.pace}
        shared_constants = self._both.pairs.places.keys() - old.variables.written.keys()  # such as Keras's decay
        outside = theirs.arguments - in_old.keys() - {old.step} - shared_constants
        if outside:
            findings.not_seen.append(f"How {self._name} changed later: the old script set it through {min(outside)}.")
        counts = {in_old[name] for name in theirs.arguments & in_old.keys()}
        counts |= {counters.port[name] for name in ours.arguments & counters.port.keys()}
        if outside or not counts:
            return self._at_the_checkpoint(old_at, port_at, first)

        constants = [_constants_behind(old, self._old_tensor), _constants_behind(port, self._port_tensor)]
        return self._over_the_schedule(old_at, port_at, constants, counts, findings)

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
        findings: Findings,
    ) -> list[Difference]:
        counters = self._both.counters
        numbers = set().union(*constants)
        last_change = max(counters.steps_round(numbers, counts), default=0)
        last = min(max(_LAST_STEP, 2 * last_change), counters.furthest)
        spread = np.geomspace(1, last, 400).astype(int).tolist()
        changes = {number * times for number in numbers for times in range(1, 6)}.union(*map(_with_products, constants))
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


def _follows_inputs(program: Program, tensor: str, known: Collection[str] = ()) -> bool:
    """Whether it is computed from a random op, or from a source that is not among the `known` tensors."""
    behind = program.nodes.ancestors([tensor], stop=program.sources)
    unknown = (behind & program.sources) - set(map(node_of, known))
    return bool(unknown) or any(op.name in behind for op in program.random_ops)


def _has_plain_settings(program: Program, apply: Apply) -> bool:
    """Whether `compare_settings` can judge an optimizer op: each setting is fed as it is, or follows no input."""
    settings = [program.nodes.behind(tensor) for tensor in apply.settings.values()]
    return not any(_follows_inputs(program, tensor) for tensor in settings if node_of(tensor) not in program.sources)


def _steps_that_tell(
    both: SideBySide, program: Program, counts: Mapping[str, Count], settled: list[Apply]
) -> list[int]:
    """The steps that show what a program makes of its counters, outside the `settled` ops. The likeliest come first."""
    nodes = program.nodes
    writers = program.variables.writers

    # A counter's own increment reads it, as an EMA's warm-up reads the step. Both are checked by themselves.
    ends = [op for op, (name, *_) in writers.items() if name not in counts and both.pairs.cause_for(name) != "EMA"]
    ends = list(set(ends) - {apply.node for apply in settled})
    gradients = [apply.gradient for apply in settled if apply.gradient]
    needed = nodes.ancestors([*ends, *program.losses, *gradients], stop=program.sources)
    read = {name: count for name, count in counts.items() if name in needed and count.pace}
    if not read:
        return []

    constants = _whole_numbers_in(nodes, _step_arithmetic(nodes, list(read), needed, program.sources))
    steps = [min(step, both.counters.furthest) for step in (0, 100, 10_000, _LAST_STEP)]
    for values in (constants, _with_products(constants) - constants):
        steps += sorted(both.counters.steps_round(values, read.values()), reverse=True)
    return steps


def _constants_behind(program: Program, tensor: str) -> set[int]:
    return _whole_numbers_in(program.nodes, program.nodes.ancestors([tensor], stop=program.sources))


def _whole_numbers_in(nodes: Nodes, names: set[str]) -> set[int]:
    """The constants among those nodes and their functions that could count steps, epochs or examples."""
    constants = [nodes.by_name[name] for name in names]
    constants += [node for name in names for node in nodes.called_nodes(name)]
    numbers = set()
    for node in constants:
        if node.op != "Const" or node.attr["dtype"].type == tf.string.as_datatype_enum:
            continue
        for value in tf.make_ndarray(node.attr["value"].tensor).ravel()[:100].tolist():
            if 2 <= value < _LARGEST_COUNT:
                numbers.add(int(value))
    return numbers


def _with_products(numbers: set[int]) -> set[int]:
    """A schedule may change at the 30th epoch of 391 steps, and hold only those two numbers."""
    return numbers | {a * b for a, b in combinations(numbers, 2) if a * b < _LARGEST_COUNT}


def _step_arithmetic(nodes: Nodes, steps: Sequence[str], needed: set[str], inputs: Iterable[str]) -> set[str]:
    """The needed nodes that compute something from the steps alone, with their constants."""

    # A value inside a cond is not computed from the condition.
    def operands(name: str) -> list[str]:
        return nodes.producers(name)[: 1 if nodes.types[name].endswith("Switch") else None]

    def users(name: str) -> list[str]:
        return [user for user in nodes.consumers[name] if user in needed and name in operands(user)]

    variables = {name for name in needed if ops.is_variable(nodes.types[name])}
    others = (variables | set(map(node_of, inputs))) - set(map(node_of, steps))
    from_steps_alone = set(walk(map(node_of, steps), users)) - set(walk(others, users))
    return set(walk(from_steps_alone, operands))
