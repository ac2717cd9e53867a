"""The changes that towers make to variables, such as batch norm's statistics or a centre loss's centres.

They are deferred until every tower has its gradients, so that all towers read the state from before the step.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..console import listing, note, warn
from ..graph.walk import Ops, ancestors, in_program_order, predecessors
from .dependencies import variables_touched, variables_written

_BATCH_NORM_STATISTIC = re.compile(r"/(moving|renorm)_")


@dataclass(frozen=True)
class TowerWrites:
    """One tower's writes.

    Attributes:
        collected: What it added to UPDATE_OPS. `--update_ops` says whether they run.
        dependencies: What its loss had as control dependencies. They run with it, as they did in the old script.
        in_place: The variables that change on the way to its loss, because the loss needs the result.
        forward: The ops that run before any deferred write.
        needed_by_loss: What each named loss depended on, before those control inputs were cut.
        needed_by_state: The same for the carried state.
        skip_gates: For each dependency that only some steps run, the tensors that leave it out when all are fed.
    """

    collected: list[tf.Operation]
    dependencies: list[tf.Operation]
    in_place: set[str]
    forward: Ops
    needed_by_loss: dict[str, Ops] = field(default_factory=dict)
    needed_by_state: Ops = field(default_factory=set)
    skip_gates: dict[tf.Operation, list[tf.Tensor]] = field(default_factory=dict)


def separate_writes(
    losses: Mapping[str, tf.Tensor], state: Sequence[tf.Tensor], collected: list[tf.Operation], first_op: int
) -> TowerWrites:
    """Detaches from a tower's results the writes that they wait for but do not use.

    Args:
        losses: Its losses, by name.
        state: Its carried state.
        collected: Its UPDATE_OPS.
        first_op: The graph's version before the tower was built.
    """
    results = [*losses.values(), *state]
    forward = ancestors(results)
    if not variables_written(*forward):
        return TowerWrites(collected, [], set(), forward)

    needed_by_loss = {name: ancestors([loss]) for name, loss in losses.items()}
    needed_by_state = ancestors(state)

    # Cut each control input that leads to a write, and remember how to put it back.
    written_before = _written_before(forward)
    originals = {}
    dependencies = set()
    for op in forward:
        writes = [c for c in op.control_inputs if written_before[c] and not graphs.is_in_v1_control_flow(c)]
        if writes and graphs.creation_number(op) > first_op:
            originals[op] = op.control_inputs
            graphs.set_control_inputs(op, [c for c in op.control_inputs if c not in writes])
            dependencies.update(writes)
    needed = ancestors(results)

    # A tower that reads a variable after changing it must keep that order.
    if any(_variables_read(op) & written_before[op] for op in needed):
        for op, control_inputs in originals.items():
            graphs.set_control_inputs(op, control_inputs)
        return TowerWrites(collected, [], variables_written(*forward), forward, needed_by_loss, needed_by_state)

    in_place = variables_written(*needed)
    return TowerWrites(collected, in_program_order(dependencies), in_place, needed, needed_by_loss, needed_by_state)


def _variables_read(op: tf.Operation) -> set[str]:
    return variables_touched(op) - variables_written(op)


def _written_before(ops: Ops) -> dict[tf.Operation, set[str]]:
    """For each op, the variables that it or any of its ancestors writes."""
    written = {op: variables_written(op) for op in ops}
    ordered = in_program_order(ops)
    # One pass is enough unless an edge runs against program order, as in a v1 loop or after `tower.feed`.
    changed = True
    while changed:
        changed = False
        for op in ordered:
            known = len(written[op])
            written[op].update(*(written[source] for source in predecessors(op)))
            changed = changed or len(written[op]) > known
    return written


def deferred_writes(
    towers: Sequence[TowerWrites], first_tower: int, total_towers: int, mode: str
) -> tuple[list[tf.Operation], dict[tf.Operation, list[tf.Tensor]]]:
    """The writes that this process's towers are to make, in tower order, and the skip gates of those that have any.

    `mode` is --update_ops.
    """
    chosen = {"first": [0], "last": [total_towers - 1], "all": range(total_towers), "none": []}[mode]
    targets = []
    skip_gates = {}
    dropped = set()
    for index, writes in enumerate(towers, first_tower):
        skip_gates.update(writes.skip_gates)
        if index in chosen:
            targets += in_program_order({*writes.dependencies, *writes.collected})
            for op in writes.collected:
                skip_gates.pop(op, None)
        else:
            targets += writes.dependencies
            running = writes.forward | ancestors(writes.dependencies, stop=writes.forward.__contains__)
            dropped |= variables_written(*ancestors(writes.collected, stop=running.__contains__))

    # Old scripts took batch norm's statistics from one tower. Any other update that is dropped is worth a line.
    unusual = sorted(name for name in dropped if not _BATCH_NORM_STATISTIC.search(name))
    if unusual and mode != "none":
        note(
            f"only the {mode} tower's UPDATE_OPS run, so the other towers do not change {listing(unusual, 3)}; "
            "--update_ops=all runs every tower's"
        )
    return targets, skip_gates


def warn_of_writes_at_every_step(names: set[str]) -> None:
    warn(
        f"{listing(sorted(names), 3)} will change at every step, even where `when` leaves out the update whose loss "
        "makes that change: every loss is computed at every step."
    )


def warn_of_writes_in_place(names: set[str], workers: int) -> None:
    across_machines = " Of several machines, only the first one's changes count." if workers > 1 else ""
    warn(
        f"each tower changes {listing(sorted(names), 3)} on the way to its loss, so the towers run one after another "
        f"and each sees the changes of those before it.{across_machines} To avoid it, give batch norm a Python bool "
        "as is_training, and put other such updates in UPDATE_OPS."
    )
