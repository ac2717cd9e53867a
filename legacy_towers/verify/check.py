"""A port's check from start to end: it reads the old run, builds the port at the old sizes, and compares the two."""

import math
from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..console import counted, note
from ..graph.editor import CannotRun
from ..graph.nodes import node_of
from ..inputs.batches import StepInputs
from ..options import Options
from .bridge import Bridge
from .feed_choices import FeedChoices, given_feeds
from .feed_search import pair_inputs
from .old.program import OldProgram
from .old.run import OldRun
from .old.step import OldStep, find_sources
from .old.updates import find_updates
from .port import PortSpec, TowerPort, started
from .program import Program
from .side_by_side import SideBySide
from .stages import Stages, blaming_the_old_graph, pair_variables
from .variables import VariablePairs, check_resuming
from .verdict import UNDECIDED, Difference, Findings, Undecided, Verdict

_NEVER_SEEN = (
    "Python outside the old graph, such as the order of the examples or the loop's own conditions.",
    "The weights' initialisers, the port's hooks, and branches that these examples did not take.",
)


class Sizes(NamedTuple):
    towers: int
    batch: int | None  # per tower; None where it may vary

    def __str__(self) -> str:
        examples = f" of {counted(self.batch, 'example')}" if self.batch else ""
        return counted(self.towers, "tower") + examples


@dataclass
class Verification:
    """One old run, and what the user said about it.

    Attributes:
        options: Those of --verify are read from here.
        resize: Called with the port's sizes and the old ones, where they differ. It may leave by an exception.
    """

    path: Path
    options: Options
    resize: Callable[[Sizes, Sizes, Bridge], None] = lambda _ours, _theirs, _bridge: None
    _old: OldProgram | None = None

    def verdict(self, spec: PortSpec) -> Verdict:
        try:
            return self._verdict(spec)
        except (Undecided, CannotRun) as reason:
            return Verdict(UNDECIDED, str(self._old.run.checkpoint.path if self._old else self.path), [], [str(reason)])

    def _verdict(self, spec: PortSpec) -> Verdict:
        old = self._old_program(spec.step.options)
        ours = Sizes(spec.num_towers, spec.batch_size())
        old_batches = old.batch_sizes()
        fits = not old_batches or not ours.batch or ours.batch in old_batches
        theirs = Sizes(len(old.towers), ours.batch if fits else old_batches[0])
        if theirs == ours:
            return self._check(old, spec)

        # The program's flags are the sure way to those sizes, since a schedule or a net may depend on them too.
        self.resize(ours, theirs, spec.bridge)
        advice = f"The old run had {theirs}, and the port has {ours}. Pass the flags that give the port the old sizes."
        inputs = copy(spec.inputs)
        if isinstance(inputs, StepInputs) and theirs.batch:
            inputs.batch_size = theirs.batch
        try:
            verdict = self._check(old, replace(spec, num_towers=theirs.towers, inputs=inputs))
        except (ValueError, AssertionError):
            raise Undecided(advice) from None
        if verdict:
            return replace(verdict, paired=[f"The port was given the old run's {theirs}.", *verdict.paired])
        return replace(verdict, verdict=UNDECIDED, reasons=[advice, *verdict.reasons])

    def _old_program(self, options: Options) -> OldProgram:
        if not self._old:
            with blaming_the_old_graph(self.path):
                run = OldRun.newest(self.path)
                note(f"checking against {run.checkpoint.path} and its graph")
                fed = map(node_of, given_feeds(self.options.verify_feed, run.nodes))
                sources = find_sources(run.nodes) | set(fed).difference(run.variables)
                updates = find_updates(run, self.options.verify_train_op, sources, options.update_ops)
                self._old = OldProgram(run, updates, sources)
        return self._old

    def _check(self, old: OldProgram, spec: PortSpec) -> Verdict:
        precision = spec.step.options.precision
        options = replace(
            spec.step.options, precision="float32", tensor_float_32=False, require_gpus=False, variable_update="shared"
        )
        findings = deepcopy(old.findings)
        given = given_feeds(self.options.verify_feed, old.nodes)
        with started(replace(spec, step=replace(spec.step, options=options))) as port:
            try:
                _compare(old, port, spec, given, findings)
            except (Undecided, CannotRun) as reason:
                findings.unchecked.insert(0, str(reason))

        findings.not_seen += _NEVER_SEEN
        if precision != "float32":
            findings.not_seen.append(f"--precision={precision}: the port ran in float32.")
        if spec.step.options.variable_update != "shared":
            findings.not_seen.append("--variable_update=replicated: the port ran with shared variables.")
        return findings.verdict(str(old.run.checkpoint.path))


def _compare(old: OldProgram, port: TowerPort, spec: PortSpec, given: Mapping[str, str], findings: Findings) -> None:
    """`given` is what the user says that the old loop fed."""
    pairs = pair_variables(old, port, spec.policy, spec.bridge.repaired, findings)
    if not pairs.fit:
        return
    stages = Stages(old, port, pairs, given, findings)
    check_resuming(old, port.built, spec.policy, pairs, findings)
    _compare_initial_slots(old, port, pairs, findings)
    _check_the_count(old, findings)

    with stages.started() as both:
        _report_what_was_left_open(both, findings)
        choices = FeedChoices(old, port, pairs, stages.random_ops, given)
        pair_inputs(both, choices, stages.layers, stages.first, findings)
        stages.take_steps()


def _report_what_was_left_open(both: SideBySide, findings: Findings) -> None:
    """The orders that the old graph left to chance, or to its loop."""
    if both.old.order.raced:
        findings.repaired.append("The old moving averages raced with the update. The check ran them after the update.")
    both.counters.report_races(findings)
    if len(both.port.objectives) > 1 or both.port.skips_updates:
        findings.not_seen.append(
            "At which steps the old loop ran each update, and whether in one `session.run`. "
            "The check followed the port's `when`, and ran the updates of one step together."
        )


def _compare_initial_slots(old: OldStep, port: Program, pairs: VariablePairs, findings: Findings) -> None:
    """No step shows the value from which a slot starts, such as Adagrad's accumulator."""
    first_of_each_rule = {theirs.rule: theirs for theirs, _ in reversed(pairs.applies)}
    for apply in first_of_each_rule.values():
        slots = [name for part, name in apply.slots.items() if not part.endswith("_power") and name in pairs.places]
        ours = port.read([pairs.places[name].variable for name in slots])
        for name, value in old.run.initial_values(slots).items():
            old_mean = float(np.mean(value))
            port_mean = float(np.mean(ours[pairs.places[name].variable]))
            if not math.isclose(old_mean, port_mean, rel_tol=1e-4):
                findings.certain.append(Difference("optimizer", f"the initial value of {name}", old_mean, port_mean))


def _check_the_count(old: OldStep, findings: Findings) -> None:
    """The port's step advances by one. That matters only where something reads the old one."""
    nodes = old.nodes
    increments = old.increments()
    others = nodes.ancestors([*(old.writers - set(increments)), *old.losses])
    if old.step not in others:
        return
    counts = {len(op.writers.intersection(increments)) for op in old.train_ops if op.trained}
    if len(old.train_ops) == 1 and len(increments) > 1:
        findings.certain.append(Difference("schedule", f"what a step adds to {old.step}", len(increments), 1))
    elif len(old.train_ops) > 1 and counts != {1} and not old.beside.intersection(increments):
        findings.not_seen.append(f"How fast {old.step} grew: not all of the old train ops advance it.")
