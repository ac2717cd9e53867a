"""Which of an old graph's ops its loop ran. The graph does not say, so they are found from what they change."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...console import listing
from ...graph.backward import backward_passes
from ...graph.meta import MetaGraph
from ...graph.nodes import node_of
from ...towers.ema import is_average
from ..verdict import Findings, Undecided
from .run import OldRun

ADVICE = "Name what the old loop ran, with --verify_train_op=NAME,NAME."


@dataclass(frozen=True)
class TrainOp:
    """`writers` are the ops behind it that change variables, and `trained` the weights that follow a gradient."""

    name: str
    writers: frozenset[str]
    trained: frozenset[str]


@dataclass(frozen=True)
class Updates:
    """What one pass of a loop runs: its train ops, and the writers `beside` them. `step` counts the passes."""

    train_ops: list[TrainOp]
    beside: set[str]
    step: str | None
    findings: Findings = field(default_factory=Findings)


def find_updates(run: OldRun, named: Sequence[str], sources: set[str], mode: str) -> Updates:
    """`named` are the train ops, where the user has named them. `mode` says which towers' UPDATE_OPS the port runs."""
    optimizing = gradient_writers(run)
    train_ops = find_train_ops(run, optimizing, named)
    writers: set[str] = set().union(*(op.writers for op in train_ops))
    step = run.find_step(optimizing & writers, writers)
    if named:
        return Updates(train_ops, set(), step)

    findings = Findings()
    foreign = fed_otherwise(run, writers, sources)
    return Updates(train_ops, updates_run_beside(run, writers, foreign, step, mode, findings), step, findings)


def fed_otherwise(run: MetaGraph, writers: set[str], sources: set[str]) -> set[str]:
    """The nodes that need inputs which the writers do not take, such as a validation net's. A scalar is no input."""
    others = sources - run.nodes.ancestors(writers, control=True)
    return run.nodes.descendants(name for name in others if run.nodes.shape(name) != ())


def gradient_writers(run: MetaGraph) -> set[str]:
    """The ops that change a trainable variable by a gradient."""
    nodes = run.nodes
    starts = [found.start for found in backward_passes(nodes, nodes.ancestors(run.writers))]
    trainable = set(run.trainable or run.variables)
    return {name for name in nodes.descendants(starts) & run.writers.keys() if run.writers[name][0] in trainable}


def find_train_ops(run: OldRun, optimizing: set[str], named: Sequence[str]) -> list[TrainOp]:
    nodes = run.nodes
    candidates = possible_train_ops(run, optimizing)
    choices = listing([op.name for op in candidates], 12)

    if named:
        members = {name: [node_of(name)] if node_of(name) in nodes.by_name else run.collection(name) for name in named}
        unknown = [name for name in named if not members[name]]
        chosen = [_train_op(run, optimizing, name, members[name]) for name in named]
        if unknown or not any(op.trained for op in chosen):
            fault = f"the old graph has no op or collection {listing(unknown)}" if unknown else "none trains a weight"
            raise Undecided(f"--verify_train_op: {fault}. The candidates are {choices}.")
        return chosen

    trained = [name for op in candidates for name in op.trained]
    if len(set(trained)) < len(trained):
        raise Undecided(f"Several ops of the old graph train the same weights: {choices}. {ADVICE}")
    return candidates


def _train_op(run: MetaGraph, optimizing: set[str], name: str, members: Sequence[str]) -> TrainOp:
    writers = run.nodes.ancestors(members, control=True) & run.writers.keys()
    trained = {run.writers[writer][0] for writer in writers & optimizing}
    return TrainOp(name, frozenset(writers), frozenset(trained))


def possible_train_ops(run: MetaGraph, optimizing: set[str], whose: str = "old") -> list[TrainOp]:
    """The ops that nothing else waits for, less any whose writes another includes."""
    if not optimizing:
        raise Undecided(
            f"The {whose} graph has no op that applies a gradient to a weight. It may have been saved for inference, "
            "or before the optimizer was built, or its gradients may pass through Python or through variables."
        )

    nodes = run.nodes
    ends = [name for name in nodes.descendants(optimizing, control=True) if not nodes.followers.get(name)]
    ops = [_train_op(run, optimizing, end, [end]) for end in nodes.in_order(ends)]

    candidates: list[TrainOp] = []
    for op in sorted(ops, key=lambda op: -len(op.writers)):
        if not any(op.writers <= larger.writers for larger in candidates):
            candidates.append(op)
    return sorted(candidates, key=lambda op: nodes.position[op.name])


def updates_run_beside(
    run: OldRun, writers: set[str], foreign: set[str], step: str | None, mode: str, findings: Findings
) -> set[str]:
    """The updates that no train op includes, but that the loop seems to have run with it.

    Args:
        writers: Those of the train ops.
        foreign: The nodes that depend on inputs which the train ops do not take.
        mode: Which towers' UPDATE_OPS the port runs.
    """
    nodes = run.nodes
    written = {variable for writer in writers for variable in run.writers[writer]}
    collected = nodes.ancestors(run.collection("update_ops"), control=True)

    by_variable: dict[str, list[str]] = {}
    for writer in nodes.in_order(run.writers.keys() - writers - foreign):
        variable = run.writers[writer][0]
        is_taken_care_of = variable in written and variable not in run.trainable
        if not is_taken_care_of and is_update(run, writer):
            by_variable.setdefault(variable, []).append(writer)

    # Nothing tells when the loop ran an op that changes weights, such as one that clips them.
    on_weights = [found[0] for variable, found in by_variable.items() if variable in run.trainable]
    if on_weights:
        reason = f"Beside its train op, the old graph has {listing(on_weights, 3)} to change weights. {ADVICE}"
        findings.unchecked.append(reason)
        findings.doubts.append(reason)

    def is_part_of_a_step(variable: str) -> bool:
        is_scalar = not nodes.attribute(variable, "shape").shape.dim
        return not is_scalar or variable == step or is_average(variable) or by_variable[variable][0] in collected

    # Many scripts forgot to run batch norm's updates.
    variables = [name for name in by_variable if name not in run.trainable and is_part_of_a_step(name)]
    statistics = [name for name in variables if not is_average(name) and name != step]
    never_run = [name for layer in by_scope(statistics) if never_changed(run, layer) for name in layer]
    if never_run:
        variables = [name for name in variables if name not in never_run]
        findings.paired.append(f"The checkpoint shows that the old loop never updated {listing(never_run, 2)}.")
    unknown = [name for name in statistics if name not in run.stored or not run.checkpoint.step]
    if unknown and mode == "none":
        findings.doubts.append(f"The checkpoint does not show if the old loop updated {listing(unknown, 2)}. {ADVICE}")

    # A port that runs none is held against an old loop that ran some.
    towers = {"last": slice(-1, None), "all": slice(None)}.get(mode, slice(1))
    beside = {writer for variable in variables for writer in by_variable[variable][towers]}
    if beside:
        findings.not_seen.append(
            f"Whether the old loop ran {listing(nodes.in_order(beside), 2)} at each step, and for which towers. They "
            "are outside its train op, and were run as the port runs them. "
            "To run other ops, name them with --verify_train_op."
        )
    return beside


def is_update(run: MetaGraph, writer: str) -> bool:
    """An update computes a variable from itself, which an initialiser or a restore does not."""
    nodes = run.nodes
    variable = run.writers[writer][0]
    origin = node_of(nodes.behind(nodes.inputs[writer][-1]))
    if writer == run.initializer_of(variable) or nodes.types[origin].startswith("Restore"):
        return False
    replaces = nodes.types[writer] in ("Assign", "AssignVariableOp")
    return not replaces or variable in nodes.ancestors(nodes.inputs[writer][1:])


def by_scope(variables: list[str]) -> list[list[str]]:
    scopes = dict.fromkeys(name.rpartition("/")[0] for name in variables)
    return [[name for name in variables if name.rpartition("/")[0] == scope] for scope in scopes]


def never_changed(run: OldRun, variables: list[str]) -> bool:
    """Whether they still hold zeros and ones after training, or the same as in the checkpoint before."""
    if not run.checkpoint.step or not all(name in run.stored for name in variables):
        return False
    if all(np.isin(run.stored[name], (0, 1)).all() for name in variables):
        return True
    earlier = run.earlier_values()
    return all(np.array_equal(earlier.get(name, ()), run.stored[name]) for name in variables)
