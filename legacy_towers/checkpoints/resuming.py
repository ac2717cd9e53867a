"""What resuming takes from a checkpoint: the step, and a value for each variable, paired as --verify pairs them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import warn
from ..errors import Failure
from ..graph.nodes import Nodes
from ..graph.writes import increment_of
from ..towers.names import CARRIED_STATE_SCOPE
from ..towers.step import BuiltStep
from ..towers.variables import GLOBAL_STEP
from . import layout
from .meta import SavedGraph, nearest_meta_file, step_tensor
from .pairing import Counter, Pairing, StepVariables
from .policy import CheckpointPolicy
from .read import Checkpoint, Tensors, is_ours, likely_step_variable, with_step_from


@dataclass(frozen=True)
class Matched:
    """A checkpoint whose tensors have the names of the step's variables.

    Attributes:
        by_order: The old variables that only their order and their shapes paired, each with its partner.
        counted: The port's own counters that were set from the step.
    """

    checkpoint: Checkpoint
    by_order: dict[str, str] = field(default_factory=dict)
    counted: list[str] = field(default_factory=list)


def graph_beside(checkpoint: Checkpoint) -> SavedGraph | None:
    """The old script's graph, if resuming needs it."""
    path = checkpoint.path
    file = nearest_meta_file(path)
    if not file or (checkpoint.step_variable and is_ours(path)):
        return None
    try:
        return SavedGraph(file, checkpoint)
    except Failure as failure:
        warn(f"{failure} The tensors are matched by their names alone.")
        return None


def step_counter(graph: SavedGraph) -> str | None:
    """The variable that counted the old program's steps, if the checkpoint holds it."""
    variables = _training_variables(graph, step_key=None)
    step = graph.find_step(_optimizing(graph), variables.writers)

    # A hand-written update may count for itself, and leave the global step at 0.
    if step not in variables.written:
        step = next((name for name, counter in variables.counters.items() if counter == Counter(0, 1)), step)
    return step if step in graph.stored else None


def with_its_step(checkpoint: Checkpoint, policy: CheckpointPolicy, graph: SavedGraph | None = None) -> Checkpoint:
    """Finds the step where the script did not call it global_step."""
    counter = step_counter(graph) if graph else None
    key = policy.step_variable or (graph.key_of(counter) if graph and counter else None)
    if key and key in checkpoint.tensors:
        return with_step_from(checkpoint, key)
    if key or checkpoint.step_variable:
        return checkpoint

    name = likely_step_variable(checkpoint)
    return with_step_from(checkpoint, name) if name else checkpoint


def match(
    checkpoint: Checkpoint,
    graph: SavedGraph | None,
    policy: CheckpointPolicy,
    step: BuiltStep,
    variables: Mapping[str, tf.Variable],
) -> Matched:
    """Gives the tensors the names of `variables`. Names alone decide unless `graph` explains an old checkpoint."""
    if not graph or policy.migrate or is_ours(checkpoint.path):
        return Matched(_by_name(checkpoint, policy, variables))

    old = _training_variables(graph, checkpoint.step_variable)
    port = StepVariables.of_port(step, Nodes(step.fetches["train"].graph.as_graph_def()))
    pairing = Pairing(old, port, graph.key_of, policy)

    # What the pairing puts elsewhere than its name would is taken out, and given to its partner.
    moved = {name: graph.stored[name] for name in pairing.places if name in graph.stored}
    moved = {name: value for name, value in moved.items() if pairing.places[name] != pairing.by_key.get(name)}
    keys = set(map(graph.key_of, moved))
    rest = replace(checkpoint, tensors={key: value for key, value in checkpoint.tensors.items() if key not in keys})
    tensors = layout.split_partitioned(layout.unpack(rest.tensors, policy, variables), variables)
    tensors |= pairing.for_port(moved)

    # The port may count for itself, under the name of the old step or another.
    tensors |= {name: value for name, value in step_tensor(checkpoint).items() if name in port.names}
    counted = {name: counter for name, counter in port.counters.items() if name not in tensors}
    tensors |= {name: np.array(start + increment * checkpoint.step) for name, (start, increment) in counted.items()}
    tensors |= _carried_state_flags(tensors, variables)

    by_order = {name: pairing.places[name].variable for name in pairing.by_order if name in moved}
    return Matched(replace(checkpoint, tensors=tensors), by_order, list(counted))


def _by_name(checkpoint: Checkpoint, policy: CheckpointPolicy, variables: Mapping[str, tf.Variable]) -> Checkpoint:
    checkpoint = layout.migrated(checkpoint, policy, variables)
    if checkpoint.step_variable in variables.keys() - {GLOBAL_STEP}:
        raise Failure(
            f"{checkpoint.step_variable!r} was taken for the step of {checkpoint.path}, but the net has a variable "
            "of that name. Say which tensor is the step, with CheckpointPolicy(step_variable=...)."
        )
    return replace(checkpoint, tensors=layout.split_partitioned(checkpoint.tensors, variables))


def _training_variables(graph: SavedGraph, step_key: str | None) -> StepVariables:
    """Those of all the old graph's train ops together, since the graph does not say which of them ran."""
    nodes = graph.nodes
    in_train_ops = nodes.ancestors(nodes.descendants(_optimizing(graph), control=True), control=True)

    # A counter that no train op advances counts something else than steps, such as epochs.
    writers = {
        op: written
        for op, written in graph.training_writers().items()
        if op in in_train_ops or not increment_of(nodes, written[0], [op])
    }
    needed = nodes.ancestors(writers, control=True)
    kept = needed & {*graph.trainable, *graph.stored}
    names = [name for name in graph.variables if name in kept and graph.key_of(name) != step_key]
    trainable = [name for name in graph.trainable if name in names]
    return StepVariables(nodes, names, trainable, writers, graph.initializer_of)


def _optimizing(graph: SavedGraph) -> list[str]:
    """The ops that change weights in training."""
    trainable = set(graph.trainable)
    return [op for op, written in graph.training_writers().items() if written[0] in trainable]


def _carried_state_flags(tensors: Tensors, variables: Mapping[str, tf.Variable]) -> Tensors:
    """A tower uses its stored state only where a flag says that it has been set."""
    if not any(name.startswith(CARRIED_STATE_SCOPE) for name in tensors):
        return {}
    flags = [name for name in variables if name.startswith(CARRIED_STATE_SCOPE) and name.endswith("/is_set")]
    return dict.fromkeys(flags, np.array(True))
