"""A checkpoint together with its .meta file, which says what variable each of its tensors belongs to."""

from pathlib import Path

import numpy as np

from ..graph import ops
from ..graph.meta import MetaGraph, blaming_the_file
from ..graph.nodes import Nodes
from ..graph.writes import variable_type, variables_of
from . import find
from .read import Checkpoint, Tensors

Keys = dict[str, tuple[str, str]]


class SavedGraph(MetaGraph):
    """An old program's graph, and where a checkpoint keeps its variables.

    Attributes:
        stored: The values that the checkpoint holds, by the names of the variables.
    """

    def __init__(self, file: Path, checkpoint: Checkpoint) -> None:
        super().__init__(file)
        self.checkpoint = checkpoint
        with blaming_the_file(file):
            self._keys = checkpoint_keys(self.nodes, self.writers, checkpoint)
            self.stored = self.values_in(checkpoint)

    def key_of(self, variable: str) -> str:
        """The variable's name in the checkpoint; its own if it is not there, or only part of a tensor."""
        key, part = self._keys.get(variable, (variable, ""))
        return variable if part else key

    def values_in(self, checkpoint: Checkpoint) -> Tensors:
        """What a checkpoint of this graph holds, by the names of the variables."""
        return variable_values(self.nodes, self._keys, checkpoint)


def variable_values(nodes: Nodes, keys: Keys, checkpoint: Checkpoint) -> Tensors:
    """What a checkpoint holds, by the names of a graph's variables."""
    tensors = checkpoint.tensors | step_tensor(checkpoint)
    values = {}
    for variable in variables_of(nodes):
        key, part = keys.get(variable, (variable, ""))
        if key in tensors:
            value = tensors[key][_slices(part)] if part else tensors[key]
            values[variable] = np.asarray(value, variable_type(nodes, variable).as_numpy_dtype)
    return values


def checkpoint_keys(nodes: Nodes, writers: dict[str, list[str]], checkpoint: Checkpoint) -> Keys:
    """The name and the slice from which the Saver's ops restore each variable."""
    tensors = checkpoint.tensors | step_tensor(checkpoint)
    keys = {}
    lists_by_restore = {}
    for writer, (variable, *_) in writers.items():
        restore, _, index = nodes.behind(nodes.inputs[writer][-1]).partition(":")
        if nodes.types[restore] != "RestoreV2":
            continue
        if restore not in lists_by_restore:
            lists_by_restore[restore] = [nodes.constant(tensor) for tensor in nodes.inputs[restore][1:]]
        names, slices = lists_by_restore[restore]
        if names is None or slices is None:
            continue

        # A second Saver may load a variable from its average, or from another net's checkpoint.
        key = names[int(index)].decode()
        is_first_alias = variable not in keys and not ops.is_variable(nodes.types.get(key, ""))
        if (key == variable or is_first_alias) and key in tensors:
            keys[variable] = (key, slices[int(index)].decode())
    return keys


def nearest_meta_file(checkpoint: Path) -> Path | None:
    """Its own, or an earlier checkpoint's. Some scripts saved the graph only with their first."""
    series = find.series(checkpoint.with_name(find.series_name(checkpoint)))
    earlier = series[series.index(checkpoint) + 1 :] if checkpoint in series else []
    return next(filter(None, map(meta_file, [checkpoint, *earlier])), None)


def meta_file(checkpoint: Path) -> Path | None:
    return next((file for file in find.files_of(checkpoint) if file.suffix == ".meta"), None)


def step_tensor(checkpoint: Checkpoint) -> Tensors:
    """The tensor that was taken for the step, and so is no longer among the checkpoint's."""
    name = checkpoint.step_variable
    return {name: np.array(checkpoint.step, checkpoint.step_dtype)} if name else {}


def _slices(specification: str) -> tuple[slice, ...]:
    """From the Saver's "10 4 0,5:-", which is the whole shape and then each axis's start and length."""
    slices = []
    for extent in specification.split()[-1].split(":"):
        start, _, length = extent.partition(",")
        slices.append(slice(int(start), int(start) + int(length)) if length else slice(None))
    return tuple(slices)
