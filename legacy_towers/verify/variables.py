"""Pairing the old graph's variables with the port's, and saying which have no partner."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..checkpoints import layout
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..console import listing
from ..graph.nodes import Shape
from ..graph.writes import Apply
from ..towers.ema import is_average
from ..towers.names import OWN_SCOPE
from .old_step import OldStep
from .port import Port, is_carried
from .verdict import Difference, Findings, Undecided

_ADVICE = {
    "EMA": "`ema_decay` says which moving averages the port keeps.",
    "statistics": "Batch norm updates its moving statistics only in training mode.",
}
_NEVER_UPDATED = "If the old script never ran its UPDATE_OPS, --update_ops=none makes the port do the same."


class Place(NamedTuple):
    """Where the port keeps an old variable: in a variable of its own, or in one row of a stack."""

    variable: str
    row: int | None = None

    def within(self, value: np.ndarray) -> np.ndarray:
        return value if self.row is None else value[self.row]


class Pairs:
    """The variables and the optimizer ops that stand for each other.

    Attributes:
        places: By the old variables' names.
        applies: Each old optimizer op, with the port's for the same weight.
        weights: The old step's trainable variables.
        fit: Whether every weight has a partner of its shape. If not, no step can be compared.
    """

    def __init__(
        self, old: OldStep, port: Port, policy: CheckpointPolicy, repaired: Mapping[str, str], findings: Findings
    ) -> None:
        self._old = old
        self._port = port
        self._findings = findings
        self.places: dict[str, Place] = {}
        by_name = self._places_by_name(policy)

        # Weights go by name, and an optimizer's slots by their part in its op.
        self.weights = [name for name in old.variables if name in old.run.trainable and name != old.step]
        self.places |= {name: by_name[name] for name in self.weights if name in by_name}
        self._pair_other_weights()
        self.applies = self._pair_applies()
        taken = self._taken()
        for name, place in by_name.items():
            if place.variable not in taken:
                self.places.setdefault(name, place)
        self._pair_other_state()

        self.fit = self._check_shapes()
        if self.fit:
            self._check_what_is_updated(repaired)

    def for_port(self, state: Tensors) -> Tensors:
        values = {}
        rows: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        for name, place in self.places.items():
            if place.row is None:
                values[place.variable] = state[name]
            else:
                rows[place.variable][place.row] = state[name]
        return values | {name: np.stack([stack[row] for row in sorted(stack)]) for name, stack in rows.items()}

    def shares_carried_state(self) -> bool:
        return any(is_carried(place.variable) for place in self.places.values())

    def _places_by_name(self, policy: CheckpointPolicy) -> dict[str, Place]:
        """Sends each variable's number through the code that opens a checkpoint, to see where it lands."""
        old = self._old
        names = [name for name in old.variables if name != old.step]
        numbers = {old.run.key_of(name): np.array(number) for number, name in enumerate(names)}
        places = {name: Place(name) for name in names if name in self._port.variables}
        for variable, landed in layout.unpack(numbers, policy, self._port.variables).items():
            if variable not in self._port.variables:
                continue
            if landed.ndim:
                places |= {names[number]: Place(variable, row) for row, number in enumerate(landed)}
            else:
                places[names[landed]] = Place(variable)
        return places

    def _pair_other_weights(self) -> None:
        taken = self._taken()
        theirs = [name for name in self.weights if name not in self.places]
        ours = [name for name in self._port.trainable if name not in taken]
        if not theirs or not ours:
            return
        shapes = list(map(self._old_shape, theirs))
        advice = "CheckpointPolicy(renames=...) pairs them by name, and lets the old checkpoints resume."
        if shapes != list(map(self._port_shape, ours)):
            raise Undecided(f"The old weights {listing(theirs)} do not pair with the port's {listing(ours)}. {advice}")

        self.places |= {name: Place(variable) for name, variable in zip(theirs, ours)}
        line = f"The old {listing(theirs, 3)} were paired with the port's {listing(ours, 3)} by their order. {advice}"
        self._findings.paired.append(line)
        if len(set(shapes)) < len(shapes):
            self._findings.doubts.append(line)

    def _pair_applies(self) -> list[tuple[Apply, Apply]]:
        theirs = _by_variable(self._old.applies)
        ours = _by_variable(self._port.applies)
        pairs: list[tuple[Apply, Apply]] = []
        for name, applies in theirs.items():
            place = self.places.get(name)
            if place and len(ours[place.variable]) == len(applies):
                pairs += zip(applies, ours[place.variable])

        for old, new in pairs:
            if old.rule != new.rule:
                self._findings.certain.append(
                    Difference("optimizer", f"the update of {old.variable}", old.rule, new.rule)
                )
                return []
            row = self.places[old.variable].row
            for part in old.slots.keys() & new.slots.keys():
                self.places[old.slots[part]] = Place(new.slots[part], None if part.endswith("_power") else row)
        return pairs

    def _pair_other_state(self) -> None:
        """A slot or average follows its weight. Carried state and the like go by shape, in order."""
        for name in self._unpaired_old():
            weight, _, ending = name.rpartition("/")
            place = self.places.get(weight)
            if place and f"{place.variable}/{ending}" in self._port.variables:
                self.places[name] = Place(f"{place.variable}/{ending}", place.row)

        for averages in (False, True):
            theirs = [name for name in self._unpaired_old() if self._old_shape(name) and is_average(name) == averages]
            ours = [name for name in self._unpaired_port() if self._port_shape(name) and is_average(name) == averages]
            theirs = [name for name in theirs if not _averages_a_weight(name, self.weights)]
            if theirs and len(theirs) == len(ours) and all(map(self._shapes_fit, theirs, ours)):
                self.places |= {name: Place(variable) for name, variable in zip(theirs, ours)}
                line = f"The old {listing(theirs, 2)} were paired with the port's {listing(ours, 2)} by their order."
                self._findings.paired.append(line)

    def _shapes_fit(self, old_name: str, port_name: str) -> bool:
        return self._port.variables[port_name].shape.is_compatible_with(self._old_shape(old_name))

    def _check_shapes(self) -> bool:
        taken = self._taken()
        theirs = [name for name in self.weights if name not in self.places and name in self._old.written]
        ours = [name for name in self._port.trainable if name not in taken]
        misfits = []
        if theirs:
            misfits.append(Difference("net", f"the weights {listing(theirs)}", "present", "missing"))
        if ours:
            misfits.append(Difference("net", f"the weights {listing(ours)}", "missing", "present"))
        for name, place in self.places.items():
            shape = self._port.variables[place.variable].shape
            if place.row is not None:
                shape = shape[1:]
            if not misfits and not shape.is_compatible_with(self._old_shape(name)):
                old_sizes = list(self._old_shape(name) or ())
                misfits.append(Difference("net", f"the shape of {name}", str(old_sizes), str(shape.as_list())))
        self._findings.certain += misfits
        return not misfits

    def _check_what_is_updated(self, repaired: Mapping[str, str]) -> None:
        old = self._old
        port = self._port
        changed_by_old = {name: place.variable for name, place in self.places.items() if name in old.written}
        only_old = [name for name, variable in changed_by_old.items() if variable not in port.written]
        only_old += self._unpaired_old()
        changed_by_port_alone = port.written - set(changed_by_old.values())
        only_port = [name for name in port.variables if name in changed_by_port_alone and not is_carried(name)]

        # The port updates some on purpose.
        excused = set()
        for sentence, pattern in repaired.items():
            matched = {name for name in only_port if pattern and re.search(pattern, name)}
            excused |= matched
            if matched or not pattern:
                self._findings.repaired.append(sentence)
        only_port = [name for name in only_port if name not in excused]

        # A scalar that only one side keeps, such as a loss's average, matters only if it changes something else.
        steering = old.nodes.ancestors([*old.optimizing, *old.losses], stop=old.sources) & self.places.keys()
        scalars = [name for name in only_old if not self._old_shape(name) and name not in {*self.weights, *steering}]
        scalars += [name for name in only_port if not self._port_shape(name) and name not in port.trainable]
        if scalars:
            self._findings.not_seen.append(f"Scalars that only one side updates: {listing(scalars, 3)}.")

        self._report_one_sided([name for name in only_old if name not in scalars], "updated", "not updated")
        self._report_one_sided([name for name in only_port if name not in scalars], "not updated", "updated")

    def _report_one_sided(self, variables: list[str], in_old: str, in_port: str) -> None:
        """One difference for each cause."""
        findings = self._findings
        by_cause = defaultdict(list)
        for name in variables:
            by_cause[self.cause_for(name)].append(name)

        for cause, names in by_cause.items():
            # Another optimizer has other slots, which is nothing new.
            if cause == "optimizer" and any(known.cause == "optimizer" for known in findings.certain):
                continue
            advice = _NEVER_UPDATED if (cause, in_port) == ("statistics", "updated") else _ADVICE.get(cause, "")
            difference = Difference(cause, listing(names, 3), in_old, in_port, advice)
            if cause == "statistics" and self._old.findings.doubts:
                findings.measured.append(difference)
            else:
                findings.certain.append(difference)

    def cause_for(self, variable: str) -> str:
        weights = {*self.weights, *self._port.trainable}
        if _averages_a_weight(variable, {*self._old.variables, *self._port.variables}):
            return "EMA"
        is_slot = variable.rpartition("/")[0] in weights or "_power" in variable
        return "optimizer" if variable in weights or is_slot else "statistics"

    def _taken(self) -> set[str]:
        return {place.variable for place in self.places.values()}

    def _unpaired_old(self) -> list[str]:
        old = self._old
        return [name for name in old.variables if name in old.written and name not in self.places and name != old.step]

    def _unpaired_port(self) -> list[str]:
        candidates = self._port.written - self._taken()
        ours = [name for name in self._port.variables if name in candidates]
        return [name for name in ours if is_carried(name) or not name.startswith(OWN_SCOPE)]

    def _old_shape(self, name: str) -> Shape:
        return tuple(dim.size for dim in self._old.nodes.attribute(name, "shape").shape.dim)

    def _port_shape(self, name: str) -> Shape:
        return tuple(self._port.variables[name].shape.as_list())


def _averages_a_weight(name: str, weights: Iterable[str]) -> bool:
    return is_average(name) and name.rpartition("/")[0] in weights


def _by_variable(applies: list[Apply]) -> dict[str, list[Apply]]:
    grouped = defaultdict(list)
    for apply in applies:
        grouped[apply.variable].append(apply)
    return grouped
