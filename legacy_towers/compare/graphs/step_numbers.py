"""Which steps to take, so that every update runs and whatever depends on the step shows."""

from ...towers.variables import GLOBAL_STEP
from .formulas import step_arithmetic, whole_numbers_in
from .port import Port
from .settings import LAST_STEP, telling_steps
from .side_by_side import SideBySide
from .writes import Apply

FURTHEST_DUE = 100_000
_MOST_CONSTANTS = 6


def due_steps(port: Port, first: int, times: int) -> list[int]:
    """The next steps at which each update is due that many times."""
    left = dict.fromkeys(range(len(port.step.updates)), times)
    numbers = []
    for number in range(first, first + FURTHEST_DUE):
        due = [update for update in port.due(number) if left[update] > 0]
        left |= {update: left[update] - 1 for update in due}
        numbers += [number] if due else []
        if not any(left.values()):
            break
    return numbers


def later_steps(both: SideBySide) -> list[int]:
    """An optimizer op's settings are compared by themselves. Anything else that follows the step needs real steps."""
    settled = [pair for pair in both.pairs.applies if not _follows_an_input(both, pair[0])]
    found = [_old_constants(both, {theirs.node for theirs, _ in settled})]
    found.append(_port_constants(both, {ours.node for _, ours in settled}))

    steps = {LAST_STEP} if any(both.pairs.cause_for(name) == "EMA" for name in both.state) else set()
    if found != [None, None]:
        largest = sorted(number for numbers in found for number in numbers or ())
        steps |= {0, 100, 10_000, LAST_STEP, *telling_steps(set(list(dict.fromkeys(largest))[-_MOST_CONSTANTS:]), 1)}
    return sorted({number for step in steps for number in due_steps(both.port, step, 1)})


def _follows_an_input(both: SideBySide, apply: Apply) -> bool:
    old = both.old
    settings = [old.nodes.behind(tensor) for tensor in apply.settings.values()]
    computed = [tensor for tensor in settings if tensor.partition(":")[0] not in old.sources]
    return bool(old.nodes.ancestors(computed, stop=old.sources) & old.sources)


def _old_constants(both: SideBySide, settled: set[str]) -> set[int] | None:
    """The constants that the step number meets, or None if nothing else reads it."""
    old = both.old
    writers = [name for name in old.writers - settled if _counts(both, old.run.writers[name][0], old.step)]
    gradients = [str(theirs.gradient) for theirs, _ in both.dense]
    needed = old.nodes.ancestors([*writers, *old.losses, *gradients], stop=old.sources)
    fed_the_step = [entry.tensors[0] for entry, supply in both.supplies if supply.is_the_step]
    steps = [*fed_the_step, *([old.step] if old.step in needed else [])]
    if not steps:
        return None
    return whole_numbers_in(old.nodes, step_arithmetic(old.nodes, steps, needed, old.sources))


def _port_constants(both: SideBySide, settled: set[str]) -> set[int] | None:
    port = both.port
    nodes = port.nodes
    writers = [name for name in port.writers.keys() - settled if _counts(both, port.writers[name][0], GLOBAL_STEP)]
    gradients = [str(ours.gradient) for _, ours in both.dense]
    losses = [loss for losses in port.all_losses() for loss in losses]

    # Every seed is made from the step too.
    seeds = {seed.tensor.op.name for forward in port.passes for seed in forward.tower._random_ops.seeds}
    needed = nodes.ancestors([*writers, *losses, *gradients], stop=seeds) - seeds
    if GLOBAL_STEP not in needed:
        return None
    return whole_numbers_in(nodes, step_arithmetic(nodes, [GLOBAL_STEP], needed, port.batches[0]))


def _counts(both: SideBySide, variable: str, step: str | None) -> bool:
    return variable != step and both.pairs.cause_for(variable) != "EMA"
