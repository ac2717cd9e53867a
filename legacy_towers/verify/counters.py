"""The variables that count, as the global step does. A schedule may read any of them, so all are set from the step."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..checkpoints.read import Tensors
from ..console import listing
from ..errors import UsageError
from ..graph.nodes import node_of
from ..graph.writes import variable_behind, variable_type
from .program import Port, Program
from .variables import VariablePairs
from .verdict import Difference, Findings

NAMED_LIKE_A_COUNTER = re.compile(r"(^|[_/])(epoch|step|iter|iteration|count|counter)s?(_\d+)?$", re.IGNORECASE)
# Up to here a step number is exact in float32.
_LARGEST_STEP = 2**24


class Count(NamedTuple):
    """A number that starts at `start`, and grows by `pace` once in `every` steps."""

    start: float = 0
    pace: float = 1
    every: int = 1

    def at(self, number: int) -> float:
        value = self.start + self.pace * (number // self.every)
        return max(value, 0) if self.pace else value

    def reaches(self, value: float) -> int:
        """The first step at which it has that value."""
        return math.ceil((value - self.start) / self.pace) * self.every


def parse_count(text: str) -> Count | None:
    """From a value of --verify_feed: a number, true, false, `step` or `step//N`."""
    step = re.fullmatch(r"step(?://([1-9]\d*))?", text)
    if step:
        return Count(every=int(step[1] or 1))
    try:
        return Count({"true": True, "false": False}[text.lower()] if text.isalpha() else float(text), pace=0)
    except (KeyError, ValueError):
        return None


class Counters:
    """Each side's counters, by the names of its variables.

    Args:
        state: The old variables' values at step `first`.

    Attributes:
        given: What the user said of the old placeholders, by their tensors' names.
        furthest: The last step at which every old counter still fits its type.
    """

    def __init__(
        self, old: Program, port: Port, pairs: VariablePairs, state: Tensors, given: Mapping[str, str], first: int
    ) -> None:
        self._old_step = old
        self._port = port
        self._pairs = pairs
        self._state = state
        self._first = first
        self._scalars = [name for name, value in state.items() if not value.ndim and name != old.step]

        counts = {tensor: parse_count(text) for tensor, text in given.items()}
        self.given = {tensor: count for tensor, count in counts.items() if count}
        self.old = self._old_counters()
        for tensor in given:
            if node_of(tensor) not in state:
                continue
            if tensor not in self.given or state[node_of(tensor)].ndim:
                raise UsageError(f"--verify_feed: {node_of(tensor)} must be a scalar, given a number, step or step//N.")
            self.old[node_of(tensor)] = self.given[tensor]
        self.port = self._port_counters()

        whole = {name: count for name, count in self.old.items() if count.pace and state[name].dtype.kind == "i"}
        overflows = [count.reaches(np.iinfo(state[name].dtype).max) for name, count in whole.items()]
        self.furthest = min([_LARGEST_STEP, *overflows]) - 2

    def steps_round(self, values: Iterable[int], counts: Collection[Count]) -> set[int]:
        """The steps at which one of the counts reaches one of the values, and those before and after."""
        changes = {count.reaches(value) for value in values for count in counts if count.pace}
        steps = {change + offset for change in changes for offset in (-1, 0, 1)}
        return {step for step in steps if 0 <= step <= self.furthest}

    def in_old(self, number: int) -> Tensors:
        return {name: np.array(count.at(number), self._state[name].dtype) for name, count in self.old.items()}

    def in_port(self, number: int) -> Tensors:
        types = {name: variable_type(self._port.nodes, name).as_numpy_dtype for name in self.port}
        return {name: np.array(count.at(number), types[name]) for name, count in self.port.items()}

    def report_races(self, findings: Findings) -> None:
        for name in filter(self._races_in_old, sorted(self.old.keys() - {self._old_step.step})):
            findings.repaired.append(
                f"The old step raced with its counter {name}. The check read the counter first, and then added to it."
            )
            findings.doubts.append(
                f"The old step has a race: it reads its counter {name} while it adds to it, so its schedule was left "
                "to chance. The check reads the counter first. To compare, write the port's update in that order too."
            )

    def report(self, findings: Findings) -> None:
        old = self._old_step
        places = self._pairs.places

        # Two counters that are paired are set alike, so no step shows where each starts.
        for name, theirs in old.variables.counters.items():
            ours = self._port.variables.counters.get(places[name].variable) if name in places else None
            if ours and ours.start != theirs.start:
                findings.certain.append(Difference("schedule", f"the start of {name}", theirs.start, ours.start))

        for name in self._scalars:
            if name not in {*old.variables.written, *self._pairs.weights, *self._pairs.rates}:
                self._report_set_from_python(name, findings)
            elif name in self.old and name not in places:
                stored = self._state[name]
                findings.paired.append(f"The old counter {name} was set from the step. The checkpoint holds {stored}.")

        changing = [name for name in self._scalars if name in places and name in old.variables.written]
        unswept = [name for name in changing if name not in {*self.old, *self._pairs.weights, *old.variables.slots}]
        if unswept:
            findings.not_seen.append(f"Other values of {listing(unswept, 3)} than those near the checkpoint's.")

    def _report_set_from_python(self, name: str, findings: Findings) -> None:
        stored = self._state[name]
        is_shared = name in self._pairs.places
        if name in self.old:
            if is_shared:
                findings.not_seen.append(
                    f"Whether the port changes {name} as the old loop did: the check set it on both sides."
                )
            return

        findings.not_seen.append(f"How the old loop changed the variable {name}: it was left at {stored!s}.")
        if is_shared:
            return
        question = (
            f"The old step reads the variable {name}, which only Python changed and the port lacks. Say what "
            f"it held, as in --verify_feed={name}={stored}, or {name}=step//N if it grew every N steps."
        )
        findings.doubts.append(question)

        # A later epoch may change the loss, though the programs agree at the checkpoint's.
        old = self._old_step
        if NAMED_LIKE_A_COUNTER.search(name) and name in old.nodes.ancestors(old.losses):
            findings.unchecked.append(question)

    def _old_counters(self) -> dict[str, Count]:
        old = self._old_step
        counters = {old.step: Count()} if old.step and old.step in old.variables.written else {}
        for name in self._scalars:
            is_shared = name in self._pairs.places
            counter = old.variables.counters.get(name)
            # An update that skips steps counts more slowly, which matters unless the port has the counter too.
            if counter and (is_shared or not self._port.skips_updates):
                counters[name] = Count(*counter)
            elif is_shared and self._counts_at_its_own_pace(name):
                counters[name] = Count(float(self._state[name]) - self._first)
        return counters

    def _counts_at_its_own_pace(self, name: str) -> bool:
        """Such as the epoch, or the examples seen. Both sides have it, so any value is a fair test."""
        value = self._state[name]
        old = self._old_step
        only_grows = all(old.nodes.types[op].startswith("AssignAdd") for op in old.variables.written.get(name, ()))
        is_named = value.dtype.kind == "f" and NAMED_LIKE_A_COUNTER.search(name) and value == np.round(value)
        return only_grows and bool(value.dtype.kind == "i" or is_named)

    def _port_counters(self) -> dict[str, Count]:
        port = self._port
        places = self._pairs.places
        paired = {place.variable for place in places.values()}
        counters = {port.step: Count()} if port.step else {}
        counters |= {places[name].variable: count for name, count in self.old.items() if name in places}
        return counters | {name: Count(*own) for name, own in port.variables.counters.items() if name not in paired}

    def _races_in_old(self, variable: str) -> bool:
        """Whether the old step reads the variable neither before nor after one of its writes."""
        nodes = self._old_step.nodes
        needed = self._old_step.needed
        if nodes.types[variable] == "VarHandleOp":
            readings = [name for name in needed if nodes.types[name] == "ReadVariableOp"]
            readers = {name for name in readings if variable_behind(nodes, name) == variable}
        else:
            readers = nodes.readers_of(variable) & needed
        writers = self._old_step.variables.written.get(variable, ())
        return any(readers - nodes.ordered_with([writer]) for writer in writers)
