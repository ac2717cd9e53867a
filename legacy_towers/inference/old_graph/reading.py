"""An old graph with its weights, from a .meta file and a checkpoint, a frozen .pb file or a SavedModel."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from ... import limits
from ..._tf.op_registry import SavedModel
from ...checkpoints import find, layout
from ...checkpoints.meta import checkpoint_keys, nearest_meta_file, variable_values
from ...checkpoints.model_files import SAVED_MODEL, check_graph_size, is_graph_file, is_text_graph, refuse_as_checkpoint
from ...checkpoints.read import Checkpoint, Tensors, read, read_newest
from ...console import listing
from ...errors import Failure, UsageError
from ...graph import ops
from ...graph.editor import Editor, objection
from ...graph.meta import blaming_the_file, variable_definitions
from ...graph.nodes import Nodes, node_of, short_name, tensor_name
from ...graph.writes import find_writers
from ...towers import ema
from ..export import find_export

# A frozen graph's larger constants become variables again, so that editing the graph does not copy them.
_LARGE_CONSTANT_BYTES = 4096


@dataclass(frozen=True)
class OldGraph:
    """A graph, as data.

    Attributes:
        file: Where the ops came from.
        checkpoint: Where the weights came from; None for a frozen graph.
        weights: The values that are stored, by the names of the variables' nodes.
        untrained: The variables that the graph declares not to be trainable.
        inputs, outputs: The tensors of a SavedModel's signature, by their names in it.
    """

    file: Path
    nodes: Nodes
    checkpoint: Checkpoint | None
    weights: Tensors
    untrained: Container[str] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)

    def tensor(self, name: str, flag: str) -> str:
        """The tensor that a user means by `logits`, `logits:0` or a name in the signature."""
        tensor = tensor_name({**self.inputs, **self.outputs}.get(name, name))
        if node_of(tensor) in self.nodes.by_name and tensor in self.nodes.outputs(node_of(tensor)):
            return tensor
        if node_of(tensor) in self.nodes.by_name and (reason := objection(self.nodes, node_of(tensor))):
            raise Failure(f"{flag}: {reason}.")
        ending = [other for other in self.nodes.by_name if other.endswith(f"/{short_name(name)}")]
        close = ending or get_close_matches(name, list(self.nodes.by_name), n=3)
        advice = f"Did you mean {listing(close, 3)}?" if close else "`legacy-towers inspect` lists the likely ones."
        raise UsageError(f"{flag}: {self.file} has no tensor {name!r}. {advice}")


def read_graph(path: Path, number: int | None = None, *, averages: bool = False) -> OldGraph:
    """`number` chooses among a folder's checkpoints, and `averages` takes the weights' moving averages."""
    file, checkpoint = locate(path, number)
    if not file:
        assert checkpoint
        raise Failure(
            f"{checkpoint.path} has no .meta file, so its graph is not known. Its weights alone can be written, "
            "with `export graph --format=npz`."
        )
    if averages and not checkpoint:
        raise Failure(f"{file} is frozen, and so holds no moving averages (EMA) of its weights. Leave out --ema.")
    return graph_in(file, with_averages(checkpoint) if averages and checkpoint else checkpoint)


def locate(path: Path, number: int | None = None) -> tuple[Path | None, Checkpoint | None]:
    """The graph's file and the checkpoint that a path means. One of them may be missing."""
    folder = None if path.is_dir() and find.in_folder(path) else find_export(path)
    if folder and folder.is_dir():
        has_variables = bool(find.files_of(folder / "variables" / "variables"))
        return folder / SAVED_MODEL, read(folder / "variables" / "variables") if has_variables else None

    # Some programs saved the graph once, under a name of its own.
    is_lone_meta = path.suffix == ".meta" and find.files_of(find.prefix_of(path)) == [path]
    if is_lone_meta and find.number_of(find.prefix_of(path)) is None and find.in_folder(path.parent):
        return path, read_newest(path.parent, number)
    if path.is_file() and not find.is_checkpoint(path) and is_graph_file(path):
        has_variables = any(ops.is_variable(node.op) for node in _meta_graph(path).graph_def.node)
        return path, read_newest(path.parent, number) if has_variables and find.in_folder(path.parent) else None

    frozen = sorted(path.glob("*.pb")) if path.is_dir() and not find.in_folder(path) else []
    if len(frozen) == 1:
        return locate(frozen[0])
    if folder:
        refuse_as_checkpoint(folder)
    checkpoint = read_newest(path, number)
    return graph_file_for(checkpoint.path), checkpoint


def graph_file_for(checkpoint: Path) -> Path | None:
    """Its own .meta file or an earlier checkpoint's; or else the folder's only graph, if that is no checkpoint's."""
    files = find.files_by_checkpoint(checkpoint.parent).values()
    lone = [group[0] for group in files if len(group) == 1 and group[0].suffix == ".meta"]
    others = lone or list(checkpoint.parent.glob("graph.pbtxt"))
    return nearest_meta_file(checkpoint) or (others[0] if len(others) == 1 else None)


def with_averages(checkpoint: Checkpoint) -> Checkpoint:
    plain_names = layout.without_scopes(checkpoint.tensors)
    averages = {plain_names[name]: value for name, value in checkpoint.tensors.items() if ema.is_average(name)}
    return replace(checkpoint, tensors=ema.averaged_weights(checkpoint.tensors | averages, checkpoint.path))


def graph_in(file: Path, checkpoint: Checkpoint | None) -> OldGraph:
    meta = _meta_graph(file)
    if meta.HasField("object_graph_def"):
        raise Failure(f"{file.parent} is a SavedModel of TensorFlow 2's kind. Open it with tf.saved_model.load.")
    _check_whole(Nodes(meta.graph_def), file)

    with blaming_the_file(file):
        weights = _thaw(meta.graph_def, file)
        nodes = _with_shapes(Nodes(meta.graph_def))
        if checkpoint:
            keys = checkpoint_keys(nodes, find_writers(nodes), checkpoint)
            weights = variable_values(nodes, keys, checkpoint) | weights
        trainable = variable_definitions(meta, tf.GraphKeys.TRAINABLE_VARIABLES)
        untrained = variable_definitions(meta, tf.GraphKeys.GLOBAL_VARIABLES).keys() - trainable.keys()

    signatures = meta.signature_def
    signature = signatures[min(signatures, key=lambda key: (key != "serving_default", key))] if signatures else None
    inputs = {key: info.name for key, info in sorted(signature.inputs.items()) if info.name} if signature else {}
    outputs = {key: info.name for key, info in sorted(signature.outputs.items()) if info.name} if signature else {}
    return OldGraph(file, nodes, checkpoint, weights, untrained, inputs, outputs)


def _meta_graph(file: Path) -> tf.MetaGraphDef:
    if file.name == SAVED_MODEL:
        graphs = _parsed(file, SavedModel()).meta_graphs
        served = [graph for graph in graphs if "serve" in graph.meta_info_def.tags]
        return next(iter(served or graphs), tf.MetaGraphDef())
    meta = tf.MetaGraphDef()
    _parsed(file, meta if file.suffix == ".meta" else meta.graph_def)
    return meta


def _parsed(file: Path, message: Message) -> Message:
    check_graph_size(file)
    try:
        if is_text_graph(file):
            return text_format.Parse(file.read_text("utf-8-sig"), message)
        message.ParseFromString(file.read_bytes())
    except (DecodeError, text_format.ParseError, UnicodeDecodeError):
        raise Failure(f"{file} is damaged, cut short or not a graph. Copy it again.") from None
    return message


def _check_whole(nodes: Nodes, file: Path) -> None:
    damaged = Failure(f"{file} is damaged: it does not hold a whole graph. Copy it again.")
    if not nodes.by_name or nodes.followers.keys() - nodes.by_name.keys():
        raise damaged
    edges = {name: nodes.predecessors(name) for name, kind in nodes.types.items() if "NextIteration" not in kind}
    try:
        TopologicalSorter(edges).prepare()
    except CycleError:
        raise damaged from None


def _thaw(definition: tf.GraphDef, file: Path) -> Tensors:
    """Turns large constants into variables, and returns their values."""
    weights = {}
    for node in definition.node:
        if node.op != "Const":
            continue
        tensor = node.attr["value"].tensor
        dtype = tf.as_dtype(tensor.dtype)
        if np.prod([float(dim.size) for dim in tensor.tensor_shape.dim]) * dtype.size > limits.GRAPH_BYTES:
            raise Failure(f"{file} is too large: its constant {node.name} has over {limits.GRAPH_BYTES >> 20} MB.")
        if node.input or not dtype.is_floating or tensor.ByteSize() < _LARGE_CONSTANT_BYTES:
            continue
        value = tf.make_ndarray(tensor)
        if value.any():
            weights[node.name] = value
            node.op = "VariableV2"
            node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            del node.attr["value"]
    return weights


def _with_shapes(nodes: Nodes) -> Nodes:
    """A frozen graph seldom records its shapes, so TensorFlow works out those that it can."""
    if any("_output_shapes" in node.attr for node in nodes.by_name.values()):
        return nodes

    # Working out a shape may run an op, so those that may not run are left out, with all that follows them.
    unfit = [name for name, kind in nodes.types.items() if ops.writes_variable(kind) or objection(nodes, name)]
    editor = Editor(nodes)
    editor.read_references()
    part = editor.part(nodes.types.keys() - nodes.descendants(unfit))
    if any(objection(part, name) for name in part.types):
        return nodes
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(part.definition, name="")
        except (ValueError, TypeError, tf.errors.OpError):
            return nodes
    for op in graph.get_operations():
        if op.name in nodes.by_name:
            shapes = nodes.by_name[op.name].attr["_output_shapes"].list.shape
            shapes.extend(tensor.shape.as_proto() for tensor in op.outputs)
    return nodes
