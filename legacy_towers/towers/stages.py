"""The stages of a step that the old scripts lacked, or left to chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from ..graph.walk import ancestors, op_of
from . import dependencies
from .builder import TowerBuilder
from .collectives import Collectives
from .dependencies import run_in_order, variables_written, wait_for
from .updates import BuiltUpdate
from .variable_writes import TowerWrites, deferred_writes, warn_of_writes_at_every_step, warn_of_writes_in_place


def schedule_towers(builder: TowerBuilder, updates: Sequence[BuiltUpdate], collectives: Collectives) -> None:
    """Runs the towers of one device one after another, so that it holds one tower's activations at a time."""
    in_place = builder.written_in_place()
    if in_place and len(builder.passes) * collectives.size > 1:
        warn_of_writes_in_place(in_place, collectives.size)
    _review_writes_in_place(builder.passes[0].writes, updates)

    finished: dict[str, tf.Operation] = {}
    for position, forward in enumerate(builder.passes):
        # Towers that change a shared variable as they go would race, so they queue as if on one device.
        queue = "" if in_place else forward.tower.device
        if queue in finished:
            forward.start_after(finished[queue])
        with tf.device(forward.tower.device):
            checks = [update.tower_checks[position] for update in updates]
            finished[queue] = wait_for([*forward.losses.values(), *checks])
            _tie_writes_to_updates(forward.writes, updates)


def _tie_writes_to_updates(writes: TowerWrites, updates: Sequence[BuiltUpdate]) -> None:
    """An old script made the writes that a loss waits for only in the steps that trained on that loss."""
    for op in writes.dependencies:
        waiting = _updates_waiting_for(op, writes, updates)
        if waiting and all(update.definition.when for update in waiting):
            writes.skip_gates[op] = [update.run_when_due(op) for update in waiting]


def _review_writes_in_place(writes: TowerWrites, updates: Sequence[BuiltUpdate]) -> None:
    """Warns of writes that belong to some of the updates, but cannot be left out with them."""
    if not writes.in_place:
        return
    unskippable = set()
    for op in writes.forward:
        waiting = _updates_waiting_for(op, writes, updates)
        if 0 < len(waiting) < len(updates) and all(update.definition.when for update in waiting):
            unskippable |= variables_written(op)
    if unskippable:
        warn_of_writes_at_every_step(unskippable)


def _updates_waiting_for(op: tf.Operation, writes: TowerWrites, updates: Sequence[BuiltUpdate]) -> list[BuiltUpdate]:
    """Those whose loss needs the op. None if the carried state needs it too, which it does at every step."""
    if op in writes.needed_by_state:
        return []
    return [update for update in updates if op in writes.needed_by_loss[update.loss]]


def backward_passes(updates: Sequence[BuiltUpdate]) -> list[list[tf.Tensor]]:
    """For each tower, the results of its backward pass in every update."""
    positions = range(len(updates[0].tower_gradients))
    return [[tensor for update in updates for tensor in update.backward_pass(position)] for position in positions]


@dataclass(frozen=True)
class Results:
    """What the towers of all machines found.

    Attributes:
        losses: By name, a vector with each tower's.
        gradients_finite: A vector that is 1 for each tower whose gradients are finite.
        finite: Whether the updates may be applied.
        ready: Runs once nothing more will read the state from before the step.
    """

    losses: dict[str, tf.Tensor]
    gradients_finite: tf.Tensor
    finite: tf.Tensor
    ready: tf.Operation

    def finite_after(self, done: Sequence[tf.Tensor]) -> tf.Tensor:
        with tf.control_dependencies([wait_for(done)]):
            return tf.identity(self.finite)


def gather_results(
    builder: TowerBuilder, updates: Sequence[BuiltUpdate], averaged: Sequence[tf.Tensor], collectives: Collectives
) -> Results:
    """Collects every tower's losses and checks, so that all workers take or skip the update together."""
    rows = []
    for position, forward in enumerate(builder.passes):
        check = tf.reduce_all([update.tower_checks[position] for update in updates])
        rows.append(tf.stack([*forward.losses.values(), tf.cast(check, tf.float32)]))
    table = collectives.all_gather(tf.stack(rows), after=averaged)
    *columns, gradients_finite = tf.unstack(table, axis=1)
    losses = dict(zip(builder.passes[0].losses, columns))

    minimised = tf.stack([losses[update.loss] for update in updates])
    finite = tf.reduce_all(tf.is_finite(minimised)) & tf.reduce_all(gradients_finite > 0)
    reads = [op_of(result) for forward in builder.passes for result in forward.results]
    return Results(losses, gradients_finite, finite, tf.group(wait_for([finite, *averaged]), *reads))


def write_variables(builder: TowerBuilder, start: tf.Operation, collectives: Collectives, mode: str) -> tf.Tensor:
    """Makes the towers' own changes to variables, in tower order, and leaves every worker with the result."""
    passes = builder.passes
    writes = [forward.writes for forward in passes]
    targets, skip_gates = deferred_writes(writes, passes[0].tower.index, len(passes) * collectives.size, mode)
    for forward in passes:
        targets += forward.carried_state.carry()

    already_run = set().union(*(tower.forward for tower in writes))
    written = variables_written(*ancestors(targets, stop=already_run.__contains__)) - builder.tower_variables
    if collectives.index == 0:
        written |= builder.written_in_place()

    def write(after: tf.Operation) -> tf.Operation:
        return run_in_order(targets, after, done=already_run.__contains__, skip_gates=skip_gates)

    return dependencies.after([collectives.in_worker_order(write, start, written)])


def increment(global_step: tf.Variable, step: tf.Tensor, *, after: Sequence[tf.Tensor]) -> tf.Operation:
    """The step's last op: running it runs all the others."""
    with tf.control_dependencies([wait_for(after)]):
        return global_step.assign(step + 1, read_value=False)
