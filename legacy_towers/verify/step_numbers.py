"""Which steps to take, so that every update runs and whatever depends on the step shows."""

from ..graph.nodes import node_of
from ..graph.writes import Apply
from ..towers.variables import GLOBAL_STEP
from .formulas import step_arithmetic, whole_numbers_in
from .port import Port
from .settings import LAST_STEP, telling_steps
from .side_by_side import SideBySide

FURTHEST_DUE = 100_000
_MOST_CONSTANTS = 6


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


def later_steps(both: SideBySide) -> list[int]:
    """An optimizer op's settings are compared by themselves. Anything else that follows the step needs real steps."""
    settled = [pair for pair in both.pairs.applies if not _follows_an_input(both, pair[0])]
    in_old = _old_constants(both, {theirs.node for theirs, _ in settled})
    in_port = _port_constants(both, {ours.node for _, ours in settled})

    steps = set()
    if any(both.pairs.cause_for(name) == "EMA" for name in both.state):
        steps.add(LAST_STEP)
    if in_old is not None or in_port is not None:
        constants = sorted({*(in_old or ()), *(in_port or ())})
        largest = set(constants[-_MOST_CONSTANTS:])
        steps |= {0, 100, 10_000, LAST_STEP, *telling_steps(largest, multiples=1)}
    return sorted({number for step in steps for number in due_steps(both.port, step, 1)})


def _follows_an_input(both: SideBySide, apply: Apply) -> bool:
    old = both.old
    settings = [old.nodes.behind(tensor) for tensor in apply.settings.values()]
    computed = [tensor for tensor in settings if node_of(tensor) not in old.sources]
    return bool(old.nodes.ancestors(computed, stop=old.sources) & old.sources)


def _old_constants(both: SideBySide, settled: set[str]) -> set[int] | None:
    """The constants that the step number meets, or None if nothing else reads it."""
    old = both.old
    writers = [name for name in old.writers - settled if _matters(both, old.run.writers[name][0], old.step)]
    gradients = [str(theirs.gradient) for theirs, _ in both.dense]
    needed = old.nodes.ancestors([*writers, *old.losses, *gradients], stop=old.sources)

    # The step is fed, or read from its variable.
    steps = [entry.tensors[0] for entry, supply in both.supplies if supply.is_the_step]
    if old.step in needed:
        steps.append(old.step)
    if not steps:
        return None
    return whole_numbers_in(old.nodes, step_arithmetic(old.nodes, steps, needed, old.sources))


def _port_constants(both: SideBySide, settled: set[str]) -> set[int] | None:
    port = both.port
    nodes = port.nodes
    writers = [name for name in port.writers.keys() - settled if _matters(both, port.writers[name][0], GLOBAL_STEP)]
    gradients = [str(ours.gradient) for _, ours in both.dense]
    losses = [loss for losses in port.all_losses() for loss in losses]

    # Every seed is made from the step too.
    seeds = {seed.tensor.op.name for forward in port.passes for seed in forward.tower._random_ops.seeds}
    needed = nodes.ancestors([*writers, *losses, *gradients], stop=seeds) - seeds
    if GLOBAL_STEP not in needed:
        return None
    return whole_numbers_in(nodes, step_arithmetic(nodes, [GLOBAL_STEP], needed, port.batches[0]))


def _matters(both: SideBySide, variable: str, step: str | None) -> bool:
    """The step's own increment reads the step, as an EMA's warm-up does. Both are checked by themselves."""
    return variable != step and both.pairs.cause_for(variable) != "EMA"
