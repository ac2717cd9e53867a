"""The check from start to end: it reads the old run, builds the port at the old sizes, and compares the two."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.read import Tensors
from ..console import counted, listing, note
from ..graph.editor import CannotRun
from ..graph.nodes import node_of
from ..inputs.batches import StepInputs
from ..options import Options
from .bridge import Bridge
from .counters import Counters
from .diagnosis import LayerComparison
from .feed_choices import FeedChoices, given_feeds
from .feed_search import pair_inputs
from .old.program import OldProgram
from .old.run import OldRun
from .old.step import OldStep
from .port import PortSpec, TowerPort, started
from .program import Program
from .random_ops import RandomOpPairs
from .schedules import compare_settings
from .side_by_side import SideBySide
from .steps import TestSteps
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
        advice = f"The old run had {theirs}, and the port has {ours}. Pass the flags that give it those sizes."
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
            try:
                run = OldRun(self.path)
                note(f"checking against {run.checkpoint.path} and its graph")
                fed = map(node_of, given_feeds(self.options.verify_feed, run.nodes))
                self._old = OldProgram(run, self.options.verify_train_op, fed, options.update_ops)
            except (LookupError, TypeError, AttributeError) as error:
                raise Undecided(f"The .meta file of {self.path} is damaged: its ops do not fit ({error!r}).") from None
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
    """The stages of the check. `given` is what the user says that the old loop fed."""
    # Pair the variables and the random ops.
    findings.paired.append(f"The old train op is {listing([op.name for op in old.train_ops], 4)}.")
    pairs = VariablePairs(old, port, spec.policy, spec.bridge.repaired, findings)
    if not pairs.fit:
        return
    names_in_port = {name: pairs.places[name].variable for name in pairs.weights if name in pairs.places}
    random_ops = RandomOpPairs(old.random_ops, port.random_ops, names_in_port)

    # Give both programs the checkpoint's state.
    state = _starting_state(old, findings)
    first = old.run.checkpoint.step
    if old.step in old.run.stored.keys() & state.keys():
        first = int(state[old.step])
    check_resuming(old, port.built, spec.policy, pairs, findings)
    _compare_initial_slots(old, port, pairs, findings)
    counters = Counters(old, port, pairs, state, given, first)
    both = SideBySide(old, port, pairs, random_ops, counters, state)
    with closing(both.start()):
        _report_what_was_left_open(both, findings)
        counters.report(findings)

        # Find what to feed the old graph, and compare the optimizers' settings over their schedules.
        both.load_port(first)
        compare_settings(both, first, findings)
        _check_the_count(old, findings)
        layers = LayerComparison(both)
        pair_inputs(both, FeedChoices(old, port, pairs, random_ops, given), layers, first, findings)
        fed = [tensor for _, candidate in both.pairing for tensor in candidate.tensors]
        random_ops.report(port.nodes.ancestors(fed), findings)

        # Step them side by side.
        try:
            TestSteps(both, layers, findings).run(first)
        except (ValueError, tf.errors.OpError) as error:
            raise Undecided(f"A later batch of the port does not fit the old graph's inputs: {error}") from None

    lone_dropout = random_ops.lone_dropout()
    if findings.measured and lone_dropout:
        found = findings.measured[0]
        findings.measured[0] = replace(found, detail=f"{lone_dropout} {found.detail}".strip())


def _report_what_was_left_open(both: SideBySide, findings: Findings) -> None:
    """The orders that the old graph left to chance, or to its loop."""
    if both.old.order.raced:
        findings.repaired.append("The old moving averages raced with the update. They now follow it.")
    racing = listing(both.old.order.read_in_a_race(), 2)
    if racing:
        findings.doubts.append(f"The old step reads {racing} while it writes them, so its result is left to chance.")
    if len(both.port.objectives) > 1 or both.port.skips_updates:
        findings.not_seen.append(
            "At which steps the old loop ran each update, and whether in one `session.run`: it followed the port's "
            "`when`, and ran those of one step together."
        )


def _starting_state(old: OldStep, findings: Findings) -> Tensors:
    run = old.run
    absent = [name for name in old.state_names if name not in run.stored]
    if absent:
        findings.paired.append(f"The checkpoint lacks {listing(absent, 2)}: both sides took the old initial values.")
    state = {name: run.stored[name] for name in old.state_names if name in run.stored}
    state |= run.initial_values(absent)

    for name, value in state.items():
        declared = tf.TensorShape(old.nodes.shape(name) or None)
        if value.ndim and not declared.is_compatible_with(value.shape):
            raise Undecided(f"The checkpoint's {name} does not have the shape that it has in the .meta file.")
    return state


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
