"""The values from which variables start. Both sides step from the old checkpoint, so no step shows these."""

from collections.abc import Iterable, Mapping

import numpy as np

from ...checkpoints.read import Tensors
from ...console import counted
from ...graph import ops
from ...graph.editor import Formula, objection
from ..agreement import norm
from ..old.step import OldStep
from ..old.updates import gradient_writers
from ..variables import VariablePairs
from ..verdict import Difference, Findings, shown
from .program import ScriptPort

_TOLERANCE = 1e-5


def compare_starting_values(
    old: OldStep, port: ScriptPort, pairs: VariablePairs, given: Mapping[str, str], findings: Findings
) -> None:
    """Of slots and statistics, and of variables that hold a setting, as Keras's learning rate does."""
    learned = _learned(old)
    partners = {name: place.variable for name, place in pairs.places.items() if name not in learned}
    theirs = _initial_values(old, partners)
    ours = _initial_values(port, partners.values())
    compared = [name for name in theirs if partners[name] in ours]

    differences: dict[str, Difference] = {}
    for name in compared:
        old_value, value = theirs[name], ours[partners[name]]
        if _agree(old_value, value):
            continue
        if _is_uniform(old_value) and _is_uniform(value):
            means = float(np.mean(old_value)), float(np.mean(value))
            cause = _cause(old, pairs, name)
            differences.setdefault(cause, Difference(cause, f"the initial value of {name}", *means, op=partners[name]))
        elif name not in old.variables.written:
            findings.unchecked.append(
                f"The script starts {name} from other numbers than the old graph did, and no step changes it. That "
                "is as it should be only if Python draws them at random."
            )
    findings.certain += differences.values()
    if compared:
        findings.checked.append(f"The initial values of {counted(len(compared), 'slot')} and other variables.")

    for name, value in _unchanged_by_steps(old, port, pairs).items():
        if name in old.run.stored and f"{name}:0" not in given and not differences:
            _ask_about_python(name, old.run.stored[name], theirs.get(name), value, findings)


def set_by_the_script(old: OldStep, port: ScriptPort, pairs: VariablePairs) -> Tensors:
    """Its values for the variables that only Python changes, where the checkpoint lacks them or holds a mere 0."""
    values = _unchanged_by_steps(old, port, pairs)
    return {name: value for name, value in values.items() if not np.any(old.run.stored.get(name, 0))}


def _learned(old: OldStep) -> set[str]:
    """The net's weights. To be trainable says too little: Keras 2.2's rates, slots and statistics all are."""
    changed = {old.run.writers[writer][0] for writer in gradient_writers(old.run)}
    return changed & old.nodes.ancestors(old.losses, stop=old.sources)


def _unchanged_by_steps(old: OldStep, port: ScriptPort, pairs: VariablePairs) -> Tensors:
    """What the script had put in them before its first step, by their old names."""
    partners = {name: place.variable for name, place in pairs.places.items() if name not in old.variables.written}
    return {name: port.run.stored[partner] for name, partner in partners.items() if partner in port.run.stored}


def _ask_about_python(
    name: str, stored: np.ndarray, initial: np.ndarray | None, value: np.ndarray, findings: Findings
) -> None:
    """Python may have set the variable before the first step. The old run shows only its first and last values."""
    if _agree(stored, value) or (initial is not None and np.any(value) and _agree(initial, value)):
        return
    if value.ndim or value.dtype.kind not in "fi":
        findings.not_seen.append(f"The script's own values for {name}: both sides had the checkpoint's.")
        return
    findings.unchecked.append(
        f"The script sets {name} to {shown(float(value))}, and the old checkpoint holds {shown(float(stored))}. If "
        f"the old loop began at the script's value, say so with --verify_feed={name}={shown(float(value))}."
    )


def _initial_values(program: OldStep, variables: Iterable[str]) -> Tensors:
    """Of those whose initialiser takes no input, reads no variable and draws nothing."""
    nodes = program.nodes

    def is_fixed(name: str) -> bool:
        kind = nodes.types[name]
        is_open = kind.startswith("Placeholder") or ops.is_variable(kind) or ops.is_stateful_random(kind)
        return not is_open and not objection(nodes, name)

    initializers = {name: program.run.initializer_of(name) for name in variables}
    tensors = {name: nodes.inputs[op][-1] for name, op in initializers.items() if op in program.run.writers}
    tensors = {name: tensor for name, tensor in tensors.items() if all(map(is_fixed, nodes.ancestors([tensor])))}
    values = Formula(nodes, list(tensors.values()))({}) if tensors else []
    return {name: np.asarray(value) for name, value in zip(tensors, values)}


def _cause(old: OldStep, pairs: VariablePairs, name: str) -> str:
    if name in old.variables.written:
        return pairs.cause_for(name)
    return "net" if any(name in tower for tower in old.towers) else "optimizer"


def _agree(old: np.ndarray, new: np.ndarray) -> bool:
    if old.dtype.kind != "f" or old.shape != new.shape:
        return np.array_equal(old, new)
    # For a decay such as 0.9999, the distance from 1 is what counts.
    size = min(norm(old), norm(1 - old) + 0.02 * norm(old))
    return np.array_equal(old, new, equal_nan=True) or norm(old - new) <= _TOLERANCE * size


def _is_uniform(value: np.ndarray) -> bool:
    return value.dtype.kind in "fiub" and bool((value == value.flat[0]).all())
