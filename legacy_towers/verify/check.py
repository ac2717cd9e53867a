"""The check, stage by stage."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..console import listing
from ..graph.editor import CannotRun
from .bridge import Bridge
from .counters import Counters
from .draws import Draws
from .feeding import Choices
from .old_step import OldStep
from .pairing import ForwardPasses, pair_inputs
from .port import Port
from .settings import compare_settings
from .side_by_side import SideBySide
from .trials import Trials
from .variables import Pairs
from .verdict import Difference, Findings, Undecided, Verdict

_NEVER_SEEN = (
    "Python outside the old graph, such as the order of the examples or the loop's own conditions.",
    "The weights' initialisers, the port's hooks, and branches that these examples did not take.",
)


def check(old: OldStep, port: Port, policy: CheckpointPolicy, bridge: Bridge, given: Mapping[str, str]) -> Verdict:
    """`given` is what the user says that the old loop fed."""
    findings = deepcopy(old.findings)
    try:
        _run_stages(old, port, policy, bridge, given, findings)
    except (Undecided, CannotRun) as reason:
        findings.gaps.insert(0, str(reason))
    findings.not_seen += _NEVER_SEEN
    return findings.verdict(str(old.run.checkpoint.path))


def _run_stages(
    old: OldStep, port: Port, policy: CheckpointPolicy, bridge: Bridge, given: Mapping[str, str], findings: Findings
) -> None:
    # Pair the variables and the random ops.
    findings.paired.append(f"The old train op is {listing([op.name for op in old.train_ops], 4)}.")
    pairs = Pairs(old, port, policy, bridge.repaired, findings)
    if not pairs.fit:
        return
    names_in_port = {name: pairs.places[name].variable for name in pairs.weights if name in pairs.places}
    draws = Draws(old, port, names_in_port)

    # Give both programs the checkpoint's state.
    state = _starting_state(old, findings)
    first = old.run.checkpoint.step
    if old.step in old.run.stored.keys() & state.keys():
        first = int(state[old.step])
    pairs.check_resuming()
    port.initialize()
    _compare_initial_slots(old, port, pairs, findings)
    counters = Counters(old, port, pairs, state, given, first)
    both = SideBySide(old, port, pairs, draws, counters, state)
    with both.program.session:
        _report_what_was_left_open(both, findings)
        counters.report(both.rates, findings)

        # Find what to feed the old graph, and compare the optimizers' settings over their schedules.
        both.load_port(first)
        compare_settings(old, port, pairs, state, counters, first, findings)
        _check_the_count(old, findings)
        forward = ForwardPasses(both)
        pair_inputs(both, Choices(old, port, pairs, draws, given), forward, first, findings)
        supplied = [tensor for _, supply in both.supplies for tensor in supply.tensors]
        draws.report(port.nodes.ancestors(supplied), findings)

        # Step them side by side.
        try:
            Trials(both, forward, findings).run(first)
        except (ValueError, tf.errors.OpError) as error:
            raise Undecided(f"A later batch of the port does not fit the old graph's inputs: {error}") from None

    lone_dropout = draws.lone_dropout()
    if findings.measured and lone_dropout:
        found = findings.measured[0]
        findings.measured[0] = replace(found, detail=f"{lone_dropout} {found.detail}".strip())


def _report_what_was_left_open(both: SideBySide, findings: Findings) -> None:
    """The orders that the old graph left to chance, or to its loop."""
    if both.program.raced:
        findings.repaired.append("The old moving averages raced with the update. They now follow it.")
    if both.program.read_in_a_race:
        racing = listing(both.program.read_in_a_race, 2)
        findings.doubts.append(f"The old step reads {racing} while it writes them, so its result is left to chance.")
    updates = both.port.step.updates
    if len(updates) > 1 or updates[0].definition.when:
        findings.not_seen.append(
            "At which steps the old loop ran each update, and whether in one `session.run`: it followed the port's "
            "`when`, and ran those of one step together."
        )


def _starting_state(old: OldStep, findings: Findings) -> Tensors:
    run = old.run
    absent = [name for name in old.variables if name not in run.stored]
    if absent:
        findings.paired.append(f"The checkpoint lacks {listing(absent, 2)}: both sides took the old initial values.")
    state = {name: run.stored[name] for name in old.variables if name in run.stored}
    state |= run.initial_values(absent)

    for name, value in state.items():
        declared = tf.TensorShape(old.nodes.shape(name) or None)
        if value.ndim and not declared.is_compatible_with(value.shape):
            raise Undecided(f"The checkpoint's {name} does not have the shape that it has in the .meta file.")
    return state


def _compare_initial_slots(old: OldStep, port: Port, pairs: Pairs, findings: Findings) -> None:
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
