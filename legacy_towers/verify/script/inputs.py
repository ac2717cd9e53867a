"""Which input of the old graph takes each of the script's. One script made both, so they come in one order."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping

import numpy as np
import tensorflow.compat.v1 as tf

from ...console import listing
from ...errors import UsageError
from ...graph.nodes import Nodes, node_of, short_name, tensor_name
from ..counters import NAMED_LIKE_A_COUNTER, Count, parse_count
from ..feed_candidates import FeedCandidate, FeedPairing, counting
from ..old.run import OldRun
from ..old.step import Input, OldStep
from ..old.updates import Updates
from ..verdict import Findings, Undecided
from .first_step import FirstStep, script_sources
from .program import ScriptPort

_UNNAMED = re.compile(r"(^|/)Placeholder(WithDefault)?(_\d+)?:")
Key = Callable[[Nodes, str], Hashable]


def sources_of_both(
    old: OldRun, theirs: Updates, script: FirstStep, ours: Updates, findings: Findings
) -> tuple[set[str], set[str]]:
    """A script may feed any tensor, such as an RNN's zero state. The old graph is then fed at the same place."""
    old_sources = script_sources(old.nodes)
    sources = script_sources(script.nodes)
    in_old = _needed(old.nodes, theirs, old_sources)
    in_script = _needed(script.nodes, ours, sources)

    fed = set(map(node_of, script.fed)).intersection(in_script) - sources
    for name in script.nodes.in_order(fed):
        kind = _kind(script.nodes, name)
        own = [other for other in in_script if _kind(script.nodes, other) == kind]
        others = [other for other in in_old if _kind(old.nodes, other) == kind]
        counterpart = others[own.index(name)] if len(own) == len(others) else name
        if counterpart in others and name not in script.variables:
            old_sources.add(counterpart)
            sources.add(name)
        elif script.nodes.types[name] == "PlaceholderWithDefault":
            sources.add(name)
        else:
            findings.not_seen.append(f"What the script feeds to {name}: each side computed that tensor instead.")
    return old_sources, sources


def _needed(nodes: Nodes, updates: Updates, sources: set[str]) -> list[str]:
    writers = updates.beside.union(*(op.writers for op in updates.train_ops))
    return nodes.in_order(nodes.ancestors(writers, stop=sources, control=True))


def _kind(nodes: Nodes, name: str) -> Hashable:
    return nodes.types[name], nodes.shape(name), tuple(nodes.output_types(name))


def take_batch(port: ScriptPort, findings: Findings) -> None:
    """Sets `port.batch` and `port.counted`."""
    nodes = port.nodes
    values = port.first_step.inputs
    for (tensor,) in (entry.tensors for entry in port.inputs):
        if tensor in values:
            port.batch[tensor] = values[tensor]
            continue

        # Both sides get the same, so any values of the right kind make a fair test.
        fitting = [name for name in values if nodes.dtype(name) == nodes.dtype(tensor)]
        fitting = [name for name in fitting if _fits(values[name], nodes, tensor)]
        if not fitting:
            raise Undecided(
                f"The script's first training call gives no value for {short_name(tensor)}, which "
                f"{port.train_ops[0].name} needs. Name the train ops to compare, with --verify_train_op=NAME,NAME."
            )
        chosen = max(fitting, key=lambda name: nodes.shape(name) == nodes.shape(tensor))
        port.batch[tensor] = values[chosen]
        findings.paired.append(
            f"The script had not yet fed {short_name(tensor)}, so the check gave it the value of {short_name(chosen)}."
        )

    # A schedule may follow a step number that Python feeds.
    for tensor, value in port.batch.items():
        if value.ndim or value.dtype.kind not in "if" or value not in (0, 1):
            continue
        is_for_the_optimizer = value.dtype.kind == "i" and not any(node_of(tensor) in tower for tower in port.towers)
        if is_for_the_optimizer or NAMED_LIKE_A_COUNTER.search(node_of(tensor)):
            port.counted.add(tensor)


def zero_settings(port: ScriptPort) -> list[str]:
    """The fed numbers that are 0 at the first step, as in a warm-up, and so hide whatever they scale."""
    scalars = [name for name, value in port.batch.items() if not value.ndim and value.dtype.kind == "f"]
    return [name for name in scalars if not port.batch[name] and name not in port.counted]


def pair_inputs(old: OldStep, port: ScriptPort, given: Mapping[str, str], findings: Findings) -> FeedPairing:
    """`given` is what the user says that the old loop fed."""
    matches = _matches(old, port, findings)
    pairing: FeedPairing = []
    for entry in old.inputs:
        (tensor,) = entry.tensors
        if tensor in given:
            candidate = _as_given(given[tensor], port)
        elif tensor in matches:
            candidate = _from_script(matches[tensor], port)
        else:
            raise Undecided(
                f"The script's step has nothing for the old input {entry} ({old.nodes.dtype(tensor).name}). Say what "
                f"the old loop gave it, with --verify_feed={entry}=VALUE."
            )
        for name in candidate.tensors:
            _check_size(old.nodes, entry, name, port.batch[name])
        pairing.append((entry, candidate))

    renamed = [(entry, candidate) for entry, candidate in pairing if list(candidate.tensors) != entry.tensors]
    findings.paired += [f"The old {entry} was given {candidate.label}." for entry, candidate in renamed]
    namesakes = [entry for entry, candidate in pairing if list(candidate.tensors) == entry.tensors]
    if namesakes:
        findings.paired.append(f"The old {listing(namesakes, 4)} took the script's values of the same name.")
    taken = [entry for entry, candidate in pairing if not candidate.is_given]
    if taken:
        findings.not_seen.append(
            f"How the old script produced {listing(taken, 4)}: both sides had the script's values."
        )
    return pairing


def _matches(old: OldStep, port: ScriptPort, findings: Findings) -> dict[str, str]:
    """The surest pairs come first. Within each round, inputs pair in the order in which they were built."""
    theirs = [entry.tensors[0] for entry in old.inputs]
    ours = list(port.batch)
    matches = {}
    for key in (_by_name, _by_shape, _by_rank, Nodes.dtype):
        old_counts = Counter(key(old.nodes, tensor) for tensor in theirs)
        counts = Counter(key(port.nodes, tensor) for tensor in ours)
        for tensor in list(theirs):
            kind = key(old.nodes, tensor)
            match = next((other for other in ours if key(port.nodes, other) == kind), None)
            if kind is None or match is None:
                continue
            matches[tensor] = match
            theirs.remove(tensor)
            ours.remove(match)
            if old_counts[kind] != counts[kind]:
                findings.doubts.append(
                    f"The old {short_name(tensor)} may stand for another input than the script's {short_name(match)}. "
                    f"Say which, as in --verify_feed={short_name(tensor)}={short_name(match)}."
                )
    return matches


def _by_name(nodes: Nodes, tensor: str) -> Hashable:
    """Only a name that the script chose is the same in every version."""
    is_named = nodes.types[node_of(tensor)].startswith("Placeholder") and not _UNNAMED.search(tensor)
    return (tensor, nodes.dtype(tensor)) if is_named else None


def _by_shape(nodes: Nodes, tensor: str) -> Hashable:
    return nodes.dtype(tensor), nodes.shape(tensor)


def _by_rank(nodes: Nodes, tensor: str) -> Hashable:
    return nodes.dtype(tensor), tf.TensorShape(nodes.shape(tensor)).rank


def _from_script(tensor: str, port: ScriptPort) -> FeedCandidate:
    count = Count() if tensor in port.counted else None
    return FeedCandidate(f"the script's {short_name(tensor)}", [tensor], count=count)


def _as_given(text: str, port: ScriptPort) -> FeedCandidate:
    if tensor_name(text) in port.batch:
        return FeedCandidate(f"the script's {text}, as given", [tensor_name(text)])
    count = parse_count(text)
    if not count:
        raise UsageError(
            f"--verify_feed: {text!r} is not a number, true, false, step, step//N or one of the script's inputs, which "
            f"are: {listing(map(short_name, port.batch), 12)}."
        )
    return counting(count, f"{text}, as given", is_given=True)


def _fits(value: np.ndarray, nodes: Nodes, tensor: str) -> bool:
    return tf.TensorShape(nodes.shape(tensor)).is_compatible_with(value.shape)


def _check_size(nodes: Nodes, entry: Input, name: str, value: np.ndarray) -> None:
    if not _fits(value, nodes, entry.tensors[0]):
        raise Undecided(
            f"The old {entry} has the shape {list(nodes.shape(entry.tensors[0]) or ())}, and the script's "
            f"{short_name(name)} has {list(value.shape)}. Give the script the old run's batch size and other sizes."
        )
