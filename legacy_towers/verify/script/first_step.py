"""A script's first training step, as the files that pass from its process to the one that compares."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow.compat.v1 as tf

from ...checkpoints.read import Checkpoint, Tensors
from ...graph import ops
from ...graph.nodes import Nodes
from ..old.run import OldRun
from ..old.step import find_sources

_GRAPH = "graph.meta"
_VALUES = "values.pb"
_FACTS = "facts.json"
_LOOKUP = re.compile(r"LookupTable(Find|Size)")


class FirstStep(OldRun):
    """The script's graph, and the call by which it was about to train.

    Attributes:
        ran: The call's ops that change variables.
        fed: The tensors that the script fed.
        inputs: The values of those, and of what the step would have taken from queues and iterators.
        stored: The values of the small variables that the step only reads, other than frozen weights.
        lines: For each op, the file and line of the script's own code that made it.
    """

    def __init__(self, folder: Path) -> None:
        stored = tf.NameAttrList.FromString((folder / _VALUES).read_bytes()).attr
        values = {name: tf.make_ndarray(value.tensor) for name, value in stored.items()}
        super().__init__(folder / _GRAPH, Checkpoint(folder, 0, values))

        facts = json.loads((folder / _FACTS).read_text())
        self.fed: list[str] = facts["fed"]
        self.ran = self.writers.keys() & set(facts["ran"])
        self.lines: dict[str, str] = facts["lines"]
        self.inputs = {name: value for name, value in values.items() if name not in self.nodes.by_name}


def store(
    folder: Path,
    graph: tf.MetaGraphDef,
    values: Tensors,
    *,
    ran: Iterable[str],
    fed: Iterable[str],
    lines: Mapping[str, str],
) -> None:
    """`values` are those of tensors and of variables, by name."""
    tensors = {name: tf.AttrValue(tensor=tf.make_tensor_proto(value)) for name, value in values.items()}
    (folder / _GRAPH).write_bytes(graph.SerializeToString())
    (folder / _VALUES).write_bytes(tf.NameAttrList(attr=tensors).SerializeToString())
    (folder / _FACTS).write_text(json.dumps({"ran": list(ran), "fed": list(fed), "lines": lines}))


def script_sources(nodes: Nodes) -> set[str]:
    """Where examples and settings enter either side. A default that nobody feeds is part of what is compared."""
    sources = {name for name in find_sources(nodes) if nodes.types[name] != "PlaceholderWithDefault"}

    # An old table may be filled from a file, so the old graph is given what the script looked up.
    for name, kind in nodes.types.items():
        if _LOOKUP.match(kind) and nodes.is_plain(name):
            behind = nodes.ancestors([name], stop=sources)
            if not any(ops.is_variable(nodes.types[other]) for other in behind):
                sources.add(name)
    return sources
