"""The graph that TensorFlow 1's Saver wrote beside a checkpoint, in a .meta file. Nothing here runs an op."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from .._tf.op_registry import VariableDef
from ..errors import Failure
from ..graph.nodes import Nodes, node_of
from ..graph.writes import find_writers, variables_of
from . import find
from .read import Checkpoint, Tensors

_KEYS = tf.GraphKeys


class SavedGraph:
    """An old program's variables: what changes them, and where a checkpoint keeps them.

    Attributes:
        variables: Their names, in the order of their creation.
        trainable: The trainable ones.
        writers: For each op that changes variables, those variables.
        stored: The values that the checkpoint holds, by the names of the variables.

    Raises:
        Failure: If the file is damaged.
    """

    def __init__(self, file: Path, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        try:
            self._meta = tf.MetaGraphDef.FromString(file.read_bytes())
            self.nodes = Nodes(self._meta.graph_def)
            self._definitions = self._variable_definitions(_KEYS.GLOBAL_VARIABLES, _KEYS.LOCAL_VARIABLES)
            trainable = self._variable_definitions(_KEYS.TRAINABLE_VARIABLES)
        except DecodeError:
            raise Failure(f"{file} is damaged, cut short or not a graph. Copy it again.") from None
        if not trainable or self.nodes.followers.keys() - self.nodes.by_name.keys():
            raise Failure(
                f"{file} is damaged: it does not hold a whole graph with its trainable variables. Copy it again."
            )

        self.variables = variables_of(self.nodes)
        self.trainable = [name for name in self.variables if name in trainable]
        try:
            self.writers = find_writers(self.nodes)
            self._keys = self._checkpoint_keys()
            self.stored = self.values_in(checkpoint)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise Failure(f"{file} is damaged: its ops do not fit ({error!r}).") from None

    def collection(self, key: str) -> list[str]:
        """The nodes in a collection of ops or tensors."""
        names = map(node_of, self._meta.collection_def[key].node_list.value)
        return [name for name in names if name in self.nodes.by_name]

    def key_of(self, variable: str) -> str:
        """The variable's name in the checkpoint; its own if it is not there, or only part of a tensor."""
        key, part = self._keys.get(variable, (variable, ""))
        return variable if part else key

    def initializer_of(self, variable: str) -> str:
        definition = self._definitions.get(variable)
        return node_of(definition.initializer_name) if definition else f"{variable}/Assign"

    def training_writers(self) -> dict[str, list[str]]:
        """The writers, less those that initialise a variable, restore it, or load a value that Python gives."""
        nodes = self.nodes
        initializers = set(map(self.initializer_of, self.variables))

        def only_loads(writer: str) -> bool:
            source = nodes.types[node_of(nodes.behind(nodes.inputs[writer][-1]))]
            is_assignment = nodes.types[writer] in ("Assign", "AssignVariableOp")
            return is_assignment and source.startswith(("Restore", "Placeholder", "Const"))

        return {op: names for op, names in self.writers.items() if op not in initializers and not only_loads(op)}

    def find_step(self, optimizing: Collection[str], writers: Collection[str]) -> str | None:
        """The variable that counts the steps made of those writers, of which `optimizing` change the weights."""
        nodes = self.nodes
        collected = [*self.collection(_KEYS.GLOBAL_STEP), *self._variable_definitions(_KEYS.GLOBAL_STEP)]
        declared = [name for name in collected if name in self.variables]
        named = [name for name in self.variables if name.split("/")[-1] == "global_step"]

        # An optimizer adds 1 to the step once it has applied the gradients.
        counted = []
        for writer in nodes.in_order(nodes.descendants(optimizing, control=True).intersection(writers)):
            amount = nodes.constant(nodes.inputs[writer][-1]) if "AssignAdd" in nodes.types[writer] else None
            variable = self.writers[writer][0]
            if amount is not None and amount.shape == () and amount == 1 and "local_step" not in variable:
                counted.append(variable)
        likeliest = [name for name in declared + named if name in counted] + counted + declared + named
        return likeliest[0] if likeliest else None

    def values_in(self, checkpoint: Checkpoint) -> Tensors:
        """What a checkpoint of this graph holds, by the names of the variables."""
        tensors = checkpoint.tensors | step_tensor(checkpoint)
        values = {}
        for variable in self.variables:
            key, part = self._keys.get(variable, (variable, ""))
            if key in tensors:
                value = tensors[key][_slices(part)] if part else tensors[key]
                values[variable] = np.asarray(value, variable_type(self.nodes, variable).as_numpy_dtype)
        return values

    def _variable_definitions(self, *keys: str) -> dict[str, VariableDef]:
        serialized = [entry for key in keys for entry in self._meta.collection_def[key].bytes_list.value]
        return {node_of(definition.variable_name): definition for definition in map(VariableDef.FromString, serialized)}

    def _checkpoint_keys(self) -> dict[str, tuple[str, str]]:
        """The name and the slice from which the Saver's ops restore each variable."""
        nodes = self.nodes
        tensors = self.checkpoint.tensors | step_tensor(self.checkpoint)
        keys = {}
        lists_by_restore = {}
        for writer, (variable, *_) in self.writers.items():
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
            is_first_alias = variable not in keys and key not in nodes.types
            if (key == variable or is_first_alias) and key in tensors:
                keys[variable] = (key, slices[int(index)].decode())
        return keys


def meta_file(checkpoint: Path) -> Path | None:
    return next((file for file in find.files_of(checkpoint) if file.suffix == ".meta"), None)


def step_tensor(checkpoint: Checkpoint) -> Tensors:
    """The tensor that was taken for the step, and so is no longer among the checkpoint's."""
    name = checkpoint.step_variable
    return {name: np.array(checkpoint.step, checkpoint.step_dtype)} if name else {}


def variable_type(nodes: Nodes, variable: str) -> tf.DType:
    return tf.as_dtype(nodes.attribute(variable, "dtype").type)


def _slices(specification: str) -> tuple[slice, ...]:
    """From the Saver's "10 4 0,5:-", which is the whole shape and then each axis's start and length."""
    slices = []
    for extent in specification.split()[-1].split(":"):
        start, _, length = extent.partition(",")
        slices.append(slice(int(start), int(start) + int(length)) if length else slice(None))
    return tuple(slices)
