"""Which variables and optimizer ops of the two programs stand for each other, and which have no partner."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import resuming
from ..checkpoints.layout import without_scopes
from ..checkpoints.pairing import Pairing, StepVariables
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..console import listing
from ..errors import Failure
from ..graph.writes import Apply, variable_behind
from ..towers.ema import is_average
from ..towers.step import BuiltStep
from .old.step import OldStep
from .program import Program, is_carried
from .verdict import EMA_DECAY, NO_UPDATE_OPS, RENAMES, Difference, Findings, Undecided

_ADVICE = {
    "EMA": EMA_DECAY,
    "statistics": "Batch norm updates its moving statistics only in training mode.",
}


class VariablePairs:
    """The variables and the optimizer ops that stand for each other.

    Attributes:
        places: By the old variables' names.
        applies: Each old optimizer op, with the port's for the same weight.
        weights: The old step's trainable variables.
        rates: The old variables that hold an optimizer's setting which only Python changed, with the port's tensor.
        fit: Whether every weight has a partner of its shape. If not, no step can be compared.
    """

    def __init__(
        self, old: OldStep, port: Program, policy: CheckpointPolicy, repaired: Mapping[str, str], findings: Findings
    ) -> None:
        self._old = old
        self._port = port
        self._findings = findings
        self._plain_names = without_scopes(old.state_names)
        self.weights = old.variables.trainable
        from_gradients = old.nodes.descendants(old.backward_starts()) & old.writers
        self._slots = {name for writer in from_gradients for name in old.run.writers[writer]}
        self._pairing = Pairing(old.variables, port.variables, old.run.key_of, policy)
        self.places = self._pairing.places
        self._report_order()
        self.applies = self._pair_applies()
        self.rates = self._find_rates()

        self.fit = self._check_shapes()
        if self.fit:
            self._check_what_is_updated(repaired)

    def for_port(self, state: Tensors) -> Tensors:
        return self._pairing.for_port(state)

    def shares_carried_state(self) -> bool:
        return any(is_carried(place.variable) for place in self.places.values())

    def _report_order(self) -> None:
        """Says what was paired by order and shape, and stops if weights are left on both sides."""
        theirs, ours = self._pairing.unpaired_weights()
        if theirs and ours:
            raise Undecided(f"The old weights {listing(theirs)} do not pair with the port's {listing(ours)}. {RENAMES}")

        weights = [name for name in self._pairing.by_order if name in self.weights]
        others = [name for name in self._pairing.by_order if name not in weights]
        if weights:
            line = f"{self._paired_by_order(weights)} {RENAMES}"
            self._findings.paired.append(line)
            if len({str(self._old.variables.shape(name)) for name in weights}) < len(weights):
                self._findings.doubts.append(line)
        if others:
            self._findings.paired.append(self._paired_by_order(others))

    def _paired_by_order(self, names: list[str]) -> str:
        partners = [self.places[name].variable for name in names]
        return f"The old {listing(names, 3)} were paired with the port's {listing(partners, 3)} by their order."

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
                    Difference("optimizer", f"the update of {old.variable}", old.rule, new.rule, op=new.node)
                )
                return []
        return pairs

    def _check_shapes(self) -> bool:
        theirs, ours = self._pairing.unpaired_weights()
        theirs = [name for name in theirs if name in self._old.variables.written]
        misfits = []
        if theirs:
            misfits.append(Difference("net", f"the weights {listing(theirs)}", "present", "missing"))
        if ours:
            misfits.append(Difference("net", f"the weights {listing(ours)}", "missing", "present", op=ours[0]))
        for name, place in self.places.items():
            shape = self._port.variables.shape(place.variable)
            if place.row is not None:
                shape = shape[1:]
            if not misfits and not shape.is_compatible_with(self._old.variables.shape(name)):
                old_sizes = self._old.variables.shape(name).as_list()
                sizes = str(shape.as_list())
                misfits.append(Difference("net", f"the shape of {name}", str(old_sizes), sizes, op=place.variable))
        self._findings.certain += misfits
        return not misfits

    def _check_what_is_updated(self, repaired: Mapping[str, str]) -> None:
        old = self._old
        port = self._port
        changed_by_old = {name: place.variable for name, place in self.places.items() if name in old.variables.written}
        only_old = [name for name, variable in changed_by_old.items() if variable not in port.variables.written]
        only_old += self._pairing.unpaired_state()[0]
        changed_by_port_alone = port.variables.written.keys() - set(changed_by_old.values())
        only_port = [name for name in port.variables.names if name in changed_by_port_alone and not is_carried(name)]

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
        scalars = [name for name in _scalar_state(old.variables, only_old) if name not in steering]
        scalars += _scalar_state(port.variables, only_port)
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
            advice = NO_UPDATE_OPS if (cause, in_port) == ("statistics", "updated") else _ADVICE.get(cause, "")
            difference = Difference(cause, listing(names, 3), in_old, in_port, advice)
            if cause == "statistics" and self._old.findings.doubts:
                findings.measured.append(difference)
            else:
                findings.certain.append(difference)

    def cause_for(self, variable: str) -> str:
        """The kind of mistake that a difference in this variable points at."""
        weights = {*self.weights, *self._port.variables.trainable}
        follows_gradients = variable in self._slots
        variable = self._plain_names.get(variable, variable)
        if _averages_a_weight(variable, {*self._old.state_names, *self._port.variables.names}):
            return "EMA"
        is_slot = follows_gradients or variable.rpartition("/")[0] in weights or "_power" in variable
        return "optimizer" if variable in weights or is_slot else "statistics"

    def _find_rates(self) -> dict[str, str]:
        old = self._old
        rates = {}
        for theirs, ours in self.applies:
            for part in theirs.shared_settings(ours):
                variable = variable_behind(old.nodes, old.nodes.behind(theirs.settings[part]))
                if variable and variable not in old.variables.written and variable not in self.places:
                    rates[variable] = ours.settings[part]
        return rates


def check_resuming(
    old: OldStep, step: BuiltStep, policy: CheckpointPolicy, pairs: VariablePairs, findings: Findings
) -> None:
    """A SAME must carry over: resuming from the old checkpoint has to give the port what the check gives it."""
    try:
        checkpoint = resuming.with_its_step(old.run.checkpoint, policy, old.run)
        resumed = resuming.match(checkpoint, old.run, policy, step, step.variables).checkpoint.tensors
    except Failure as failure:
        findings.unchecked.append(f"Resuming from the old run would be refused: {failure}")
        return

    counter = (
        old.step if old.step in old.variables.written.keys() & old.run.stored.keys() else resuming.step_counter(old.run)
    )
    if counter and checkpoint.step_variable != old.run.key_of(counter) and checkpoint.step != old.run.stored[counter]:
        findings.unchecked.append(
            f"Resuming would go on from step {checkpoint.step}, but the old {counter} counted "
            f"{old.run.stored[counter]}. Pass CheckpointPolicy(step_variable={old.run.key_of(counter)!r})."
        )

    # A local variable is restored only from our own checkpoints.
    graph = step.fetches["train"].graph
    local = {variable.op.name for variable in graph.get_collection(tf.GraphKeys.LOCAL_VARIABLES)}
    checked = pairs.for_port(old.run.stored)
    lost = [name for name, value in checked.items() if name in local or not _equal(resumed.get(name), value)]
    if lost:
        findings.unchecked.append(
            f"Resuming from the old run would not give {listing(lost, 3)} the values that the check paired with "
            "them. Give them their old names with CheckpointPolicy(renames=...), and keep them global variables."
        )
    absent = [name for name, variable in step.variables.items() if variable.trainable and name not in resumed]
    if absent:
        findings.not_seen.append(
            f"Resuming from the old run, which is refused: the checkpoint lacks {listing(absent, 3)}."
        )


def _scalar_state(variables: StepVariables, names: list[str]) -> list[str]:
    return [name for name in names if not variables.shape(name).rank and name not in variables.trainable]


def _equal(one: np.ndarray | None, other: np.ndarray) -> bool:
    return one is not None and np.array_equal(one, other, equal_nan=other.dtype.kind == "f")


def _averages_a_weight(name: str, weights: Iterable[str]) -> bool:
    return is_average(name) and name.rpartition("/")[0] in weights


def _by_variable(applies: list[Apply]) -> dict[str, list[Apply]]:
    grouped = defaultdict(list)
    for apply in applies:
        grouped[apply.variable].append(apply)
    return grouped
