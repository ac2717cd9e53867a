"""Which steps to take, so that every update runs and whatever depends on the step shows."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest

from ..graph.nodes import Nodes, node_of
from ..graph.writes import Apply
from .counters import Count
from .formulas import step_arithmetic, whole_numbers_in, with_products
from .port import Port
from .settings import LAST_STEP
from .side_by_side import SideBySide
from .verdict import Findings

FURTHEST_DUE = 100_000
_MOST_STEPS = 60


def due_steps(port: Port, first: int, times: int) -> list[int]:
    """The next steps at which each update is due that many times."""
    left = dict.fromkeys(range(len(port.step.updates)), times)
    numbers = []
    for number in range(first, first + FURTHEST_DUE):
        due = [update for update in port.due(number) if left[update] > 0]
        for update in due:
            left[update] -= 1
        if due:
            numbers.append(number)
        if not any(left.values()):
            break
    return numbers


def later_steps(both: SideBySide, findings: Findings) -> list[int]:
    """An optimizer op's settings are compared by themselves. Anything else that follows a counter needs real steps."""
    settled = [pair for pair in both.pairs.applies if not _follows_an_input(both, pair[0])]
    in_old = _old_changes(both, {theirs.node for theirs, _ in settled})
    in_port = _port_changes(both, {ours.node for _, ours in settled})

    # Both sides' likeliest changes come first.
    steps = list(dict.fromkeys(step for group in zip_longest(in_old, in_port) for step in group if step is not None))
    if len(steps) > _MOST_STEPS:
        findings.not_seen.append(
            f"{len(steps) - _MOST_STEPS} of the {len(steps)} steps at which a schedule may change."
        )
        del steps[_MOST_STEPS:]
    if any(both.pairs.cause_for(name) == "EMA" for name in both.state):
        steps.append(min(LAST_STEP, both.counters.furthest))
    return sorted({number for step in steps for number in due_steps(both.port, step, 1)})


def _follows_an_input(both: SideBySide, apply: Apply) -> bool:
    old = both.old
    settings = [old.nodes.behind(tensor) for tensor in apply.settings.values()]
    computed = [tensor for tensor in settings if node_of(tensor) not in old.sources]
    return bool(old.nodes.ancestors(computed, stop=old.sources) & old.sources)


def _old_changes(both: SideBySide, settled: set[str]) -> list[int]:
    old = both.old
    counters = both.counters.old
    writers = [name for name in old.writers - settled if _matters(both, old.run.writers[name][0], counters)]
    gradients = [str(theirs.gradient) for theirs, _ in both.dense]
    needed = old.nodes.ancestors([*writers, *old.losses, *gradients], stop=old.sources)

    fed = {node_of(entry.tensors[0]): supply.count for entry, supply in both.supplies if supply.count}
    return _changes(both, old.nodes, counters | fed, needed, old.sources)


def _port_changes(both: SideBySide, settled: set[str]) -> list[int]:
    port = both.port
    counters = both.counters.port
    writers = [name for name in port.writers.keys() - settled if _matters(both, port.writers[name][0], counters)]
    gradients = [str(ours.gradient) for _, ours in both.dense]
    losses = [loss for losses in port.all_losses() for loss in losses]

    # Every seed is made from the step too.
    seeds = {seed.tensor.op.name for forward in port.passes for seed in forward.tower._random_ops.seeds}
    needed = port.nodes.ancestors([*writers, *losses, *gradients], stop=seeds) - seeds
    return _changes(both, port.nodes, counters, needed, port.batches[0])


def _changes(
    both: SideBySide, nodes: Nodes, counters: Mapping[str, Count], needed: set[str], inputs: Iterable[str]
) -> list[int]:
    """The steps that show what the needed nodes make of the counters, the likeliest to tell first."""
    read = {name: count for name, count in counters.items() if name in needed and count.pace}
    if not read:
        return []
    constants = whole_numbers_in(nodes, step_arithmetic(nodes, list(read), needed, inputs))
    steps = [min(step, both.counters.furthest) for step in (0, 100, 10_000, LAST_STEP)]
    for values in (constants, with_products(constants) - constants):
        steps += sorted(both.counters.steps_round(values, read.values()), reverse=True)
    return steps


def _matters(both: SideBySide, variable: str, counters: Mapping[str, Count]) -> bool:
    """A counter's own increment reads it, as an EMA's warm-up reads the step. Both are checked by themselves."""
    return variable not in counters and both.pairs.cause_for(variable) != "EMA"
