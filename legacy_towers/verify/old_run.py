"""An old run folder's graph and checkpoint."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from .._tf.op_registry import VariableDef
from ..checkpoints import find
from ..checkpoints.read import Checkpoint, Tensors, read, read_first_whole
from ..console import listing
from ..errors import Failure
from ..graph.nodes import Nodes, node_of
from ..graph.writes import find_writers, variables_of
from ..towers.variables import GLOBAL_STEP
from .editing import Editor
from .verdict import Undecided

_KEYS = tf.GraphKeys


class OldRun:
    """The newest checkpoint that has a .meta file.

    Attributes:
        writers: For each op that changes variables, those variables.
        trainable: The names of the trainable variables, in the order of their creation.
        stored: The values that the checkpoint holds, by the names of the graph's variables.
    """

    def __init__(self, path: Path) -> None:
        candidates = _with_graphs(path)
        self.checkpoint = _read_tensors(candidates)
        self._earlier = candidates[candidates.index(self.checkpoint.path) + 1 :]
        meta_file = _meta_file(self.checkpoint.path)
        assert meta_file
        try:
            self._meta = tf.MetaGraphDef.FromString(meta_file.read_bytes())
            self.nodes = Nodes(self._meta.graph_def)
            self._definitions = self._variable_definitions(_KEYS.GLOBAL_VARIABLES, _KEYS.LOCAL_VARIABLES)
            trainable = self._variable_definitions(_KEYS.TRAINABLE_VARIABLES)
        except DecodeError:
            raise Undecided(f"{meta_file} is damaged, cut short or not a graph. Copy it again.") from None
        if not trainable or self.nodes.followers.keys() - self.nodes.by_name.keys():
            raise Undecided(
                f"{meta_file} is damaged: it does not hold a whole graph with its trainable variables. Copy it again."
            )

        self.variables = variables_of(self.nodes)
        self.trainable = [name for name in self.variables if name in trainable]
        self.writers = find_writers(self.nodes)
        self._keys = self._checkpoint_keys()
        self.stored = self._by_variable(self.checkpoint)

    def collection(self, key: str) -> list[str]:
        """The nodes in a collection of ops or tensors."""
        names = map(node_of, self._meta.collection_def[key].node_list.value)
        return [name for name in names if name in self.nodes.by_name]

    def global_steps(self) -> list[str]:
        return [*self.collection(_KEYS.GLOBAL_STEP), *self._variable_definitions(_KEYS.GLOBAL_STEP)]

    def key_of(self, variable: str) -> str:
        """The variable's name in the checkpoint; its own if it is not there, or only part of a tensor."""
        key, part = self._keys.get(variable, (variable, ""))
        return variable if part else key

    def initializer_of(self, variable: str) -> str:
        definition = self._definitions.get(variable)
        return node_of(definition.initializer_name) if definition else f"{variable}/Assign"

    def earlier_values(self) -> Tensors:
        """What the checkpoint before this one holds, if there is one."""
        try:
            return self._by_variable(read(self._earlier[0])) if self._earlier else {}
        except Failure:
            return {}

    def initial_values(self, variables: list[str]) -> Tensors:
        """What the old initialisers give, in a program whose other variables have been restored."""
        if not variables:
            return {}
        nodes = self.nodes
        lacking = [name for name in variables if self.initializer_of(name) not in self.writers]
        if lacking:
            raise Undecided(f"The checkpoint lacks {listing(lacking)}, for which the old graph has no initial value.")

        editor = Editor(nodes)
        initializers = [self.initializer_of(name) for name in nodes.in_order(variables)]
        read_by_them = nodes.ancestors(initializers).intersection(self.variables) - set(variables)
        restored = VariableAccess(editor, nodes, [name for name in read_by_them if name in self.stored])
        wanted = VariableAccess(editor, nodes, variables)
        with editor.session([*initializers, *restored.nodes, *wanted.nodes]) as session:
            restored.load(session, self.stored)

            # One that starts from another's initial value must run after it.
            values = [tensor for name in initializers for tensor in nodes.inputs[name][1:]]
            if nodes.ancestors(values).intersection(variables):
                for initializer in initializers:
                    session.run(initializer)
            else:
                session.run(initializers)
            return wanted.read(session)

    def _variable_definitions(self, *keys: str) -> dict[str, VariableDef]:
        serialized = [entry for key in keys for entry in self._meta.collection_def[key].bytes_list.value]
        return {node_of(definition.variable_name): definition for definition in map(VariableDef.FromString, serialized)}

    def _checkpoint_keys(self) -> dict[str, tuple[str, str]]:
        """The name and the slice from which the Saver's ops restore each variable."""
        nodes = self.nodes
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
            if (key == variable or is_first_alias) and key in self._tensors(self.checkpoint):
                keys[variable] = (key, slices[int(index)].decode())
        return keys

    def _tensors(self, checkpoint: Checkpoint) -> Mapping[str, np.ndarray]:
        if checkpoint.step_variable and GLOBAL_STEP not in checkpoint.tensors:
            checkpoint.tensors[GLOBAL_STEP] = np.array(checkpoint.step)
        return checkpoint.tensors

    def _by_variable(self, checkpoint: Checkpoint) -> Tensors:
        tensors = self._tensors(checkpoint)
        values = {}
        for variable in self.variables:
            key, part = self._keys.get(variable, (variable, ""))
            if key in tensors:
                value = tensors[key][_slices(part)] if part else tensors[key]
                values[variable] = np.asarray(value, variable_type(self.nodes, variable).as_numpy_dtype)
        return values


class VariableAccess:
    """Ops that set and read some variables of an edited graph."""

    def __init__(self, editor: Editor, nodes: Nodes, variables: list[str]) -> None:
        self._placeholders = {}
        self._assignments = {}
        self._readings = {}
        for name in variables:
            dtype = variable_type(nodes, name)
            value = editor.placeholder(dtype)
            self._placeholders[name] = value
            if nodes.types[name] == "VarHandleOp":
                self._assignments[name] = editor.add("AssignVariableOp", [name, value], dtype=dtype)
                self._readings[name] = editor.add("ReadVariableOp", [name], dtype=dtype) + ":0"
            else:
                self._assignments[name] = editor.add("Assign", [name, value], T=dtype, validate_shape=False)
                self._readings[name] = f"{name}:0"
        self.nodes = [*self._assignments.values(), *self._readings.values()]

    def load(self, session: tf.Session, values: Mapping[str, np.ndarray]) -> None:
        feeds = {placeholder: values[name] for name, placeholder in self._placeholders.items()}
        session.run(list(self._assignments.values()), feeds)

    def read(self, session: tf.Session) -> Tensors:
        return {name: np.asarray(value) for name, value in session.run(self._readings).items()}


def variable_type(nodes: Nodes, variable: str) -> tf.DType:
    return tf.as_dtype(nodes.attribute(variable, "dtype").type)


def _slices(specification: str) -> tuple[slice, ...]:
    """From the Saver's "10 4 0,5:-", which is the whole shape and then each axis's start and length."""
    slices = []
    for extent in specification.split()[-1].split(":"):
        start, _, length = extent.partition(",")
        slices.append(slice(int(start), int(start) + int(length)) if length else slice(None))
    return tuple(slices)


def _meta_file(checkpoint: Path) -> Path | None:
    return next((file for file in find.files_of(checkpoint) if file.suffix == ".meta"), None)


def _with_graphs(path: Path) -> list[Path]:
    try:
        candidates = find.candidates(path)
    except Failure as failure:
        raise Undecided(f"--verify: {failure}") from None
    with_graphs = [checkpoint for checkpoint in candidates if _meta_file(checkpoint)]
    if not with_graphs:
        raise Undecided(
            f"There is no {candidates[0]}.meta. The old Saver wrote that file, which holds the old graph, beside "
            "each checkpoint; legacy_towers writes none. Copy it here, or name a folder that the old script wrote."
        )
    return with_graphs


def _read_tensors(candidates: list[Path]) -> Checkpoint:
    try:
        return read_first_whole(candidates)
    except Failure as failure:
        raise Undecided(str(failure)) from None
