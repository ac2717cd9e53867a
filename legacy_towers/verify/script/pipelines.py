"""The preprocessing behind a queue or an iterator. It is never run, so only its constants can be compared."""

import re
from collections.abc import Iterator, Mapping, Sequence

import tensorflow.compat.v1 as tf

from ...console import listing
from ...graph.nodes import Nodes, node_of, short_name
from ...graph.walk import walk
from ..feed_candidates import FeedPairing
from ..verdict import Findings, shown

_ARITHMETIC = ("Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Pow")
_CONTAINER = re.compile(r"(Queue|Iterator)(V2)?$")
_FILLING = ("QueueEnqueue", "MakeIterator", "MultiDeviceIteratorInit")
# TensorFlow 1 scaled each uniform draw even to these bounds, and today's leaves that out.
_BOUNDS = {"0", "1"}
# As in the mean of each colour. Anything larger is likely to be data.
_LARGEST_CONSTANT = 4


def compare_pipelines(
    old: Nodes, script: Nodes, pairing: FeedPairing, given: Mapping[str, str], findings: Findings
) -> None:
    """A flag may switch a part of a pipeline on purpose, so a difference leaves the verdict open."""
    sources: dict[tuple[str, str], dict[str, str]] = {}
    for entry, candidate in pairing:
        for theirs, ours in zip(entry.tensors, candidate.tensors):
            sources.setdefault((node_of(theirs), node_of(ours)), {})[theirs] = ours

    for (old_source, source), tensors in sources.items():
        in_old, in_script = _constants_behind(old, old_source), _constants_behind(script, source)
        if in_old - _BOUNDS <= in_script <= in_old or not given.keys().isdisjoint(tensors):
            continue
        only_old = listing(sorted(in_old - in_script - _BOUNDS or in_old - in_script)) or "nothing"
        only_script = listing(sorted(in_script - in_old)) or "nothing"
        theirs, ours = map(short_name, min(tensors.items()))
        findings.unchecked.append(
            f"The input pipelines before {old_source} compute with other numbers: the old one with {only_old}, where "
            f"the script's has {only_script}. If that is meant, say so with --verify_feed={theirs}={ours}."
        )


def _constants_behind(nodes: Nodes, source: str) -> set[str]:
    def earlier(name: str) -> list[str]:
        """A queue's or an iterator's contents come from the ops that fill it."""
        users = nodes.consumers[name] if _CONTAINER.search(nodes.types[name]) else []
        return [*nodes.producers(name), *(op for op in users if nodes.types[op].startswith(_FILLING))]

    pipeline = [nodes.by_name[name] for name in walk([source], earlier)]
    functions = [nodes.functions[name].node_def for name in nodes.called_functions(pipeline)]
    return {number for body in (pipeline, *functions) for number in _operands(body)}


def _operands(body: Sequence[tf.NodeDef]) -> Iterator[str]:
    """The small float constants that its arithmetic takes."""
    read = {node_of(tensor) for node in body if node.op in _ARITHMETIC for tensor in node.input}
    for node in body:
        if node.op == "Const" and node.name in read and tf.as_dtype(node.attr["dtype"].type).is_floating:
            tensor = node.attr["value"].tensor
            if tf.TensorShape(tensor.tensor_shape).num_elements() <= _LARGEST_CONSTANT:
                yield from map(shown, tf.make_ndarray(tensor).ravel().tolist())
