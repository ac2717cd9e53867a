"""The changes that towers make to variables, such as batch norm's statistics or a centre loss's centres.

They are held back until every tower has its gradients, so that all towers read the state from before the step.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from ..console import listing, note, warn
from ..tf1 import graphs
from .dependencies import Ops, ancestors, in_program_order, variables_touched, variables_written

_BATCH_NORM_STATISTIC = re.compile(r"/(moving|renorm)_")


@dataclass(frozen=True)
class TowerWrites:
    """One tower's writes.

    Attributes:
        collected: What it added to UPDATE_OPS. `--update_ops` says whether they run.
        forced: What its loss had as control inputs. They always run, as they did in the old script.
        in_place: The variables that change on the way to its loss, because the loss needs the result.
        forward: The ops that run before any held-back write.
    """

    collected: list[tf.Operation]
    forced: list[tf.Operation]
    in_place: set[str]
    forward: Ops


def separate_writes(results: Sequence[tf.Tensor], collected: list[tf.Operation], first_op: int) -> TowerWrites:
    """Detaches from a tower's results the writes that they wait for but do not use.

    Args:
        results: Its losses and carried state.
        collected: Its UPDATE_OPS.
        first_op: The graph's version before the tower was built.
    """
    forward = ancestors(results)
    if not variables_written(*forward):
        return TowerWrites(collected, [], set(), forward)

    # Cut each control input that leads to a write, and remember how to put it back.
    written_before = _written_before(forward)
    originals = {}
    forced = set()
    for op in forward:
        writes = [c for c in op.control_inputs if written_before[c] and not graphs.is_in_v1_control_flow(c)]
        if writes and graphs.creation_number(op) > first_op:
            originals[op] = op.control_inputs
            graphs.set_control_inputs(op, [c for c in op.control_inputs if c not in writes])
            forced.update(writes)
    needed = ancestors(results)

    # A tower that reads a variable after changing it must keep that order.
    if any(_variables_read(op) & written_before[op] for op in needed):
        for op, control_inputs in originals.items():
            graphs.set_control_inputs(op, control_inputs)
        return TowerWrites(collected, [], variables_written(*forward), forward)
    return TowerWrites(collected, in_program_order(forced), variables_written(*needed), needed)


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
            sources = [*(tensor.op for tensor in op.inputs), *op.control_inputs]
            known = len(written[op])
            written[op].update(*(written[source] for source in sources))
            changed = changed or len(written[op]) > known
    return written


def held_back(towers: Sequence[TowerWrites], first_tower: int, total_towers: int, mode: str) -> list[tf.Operation]:
    """The writes that this process's towers are to make, in tower order. `mode` is --update_ops."""
    chosen = {"first": [0], "last": [total_towers - 1], "all": range(total_towers)}[mode]
    targets = []
    dropped = set()
    for index, writes in enumerate(towers, first_tower):
        if index in chosen:
            targets += in_program_order({*writes.forced, *writes.collected})
        else:
            targets += writes.forced
            running = writes.forward | ancestors(writes.forced, stop=writes.forward.__contains__)
            dropped |= variables_written(*ancestors(writes.collected, stop=running.__contains__))

    # Old scripts took batch norm's statistics from one tower. Any other update that is dropped is worth a line.
    unusual = sorted(name for name in dropped if not _BATCH_NORM_STATISTIC.search(name))
    if unusual:
        note(
            f"only the {mode} tower's UPDATE_OPS run, so the other towers do not change {listing(unusual, 3)}; "
            "--update_ops=all runs every tower's"
        )
    return targets


def warn_of_writes_in_place(names: set[str], workers: int) -> None:
    across_machines = " Of several machines, only the first one's changes count." if workers > 1 else ""
    warn(
        f"each tower changes {listing(sorted(names), 3)} on the way to its loss, so the towers run one after another "
        f"and each sees the changes of those before it.{across_machines} Put such updates in UPDATE_OPS."
    )
