"""Telling the other files in which models are kept from checkpoints, so that a message can say what one is."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from .. import limits
from ..errors import Failure

SAVED_MODEL = "saved_model.pb"
# Where an export keeps what `load` needs: a constant in a SavedModel's graph, and an attachment to a converted file.
DESCRIPTION_OP = "legacy_towers/description"
ATTACHMENT = "legacy_towers.json"

_OPEN_EXPORT = "Open it with lt.load; commands take the checkpoint that it was made from."
OPEN_GRAPH = 'Open it with `predict graph`, `export graph` or lt.load(path, model="graph").'
_CONVERTED = {"onnx": ("an ONNX model", "onnxruntime"), "tflite": ("a TFLite model", "ai_edge_litert")}
_OTHER_FORMATS = {
    b"\x89HDF": "an HDF5 file, as Keras saves",
    b"PK\x03\x04": "a zip archive, as NumPy, Keras and PyTorch save",
    b"\x93NUMPY": "a NumPy array",
}
# A GraphDef starts with its first node's length, and then that node's name.
_GRAPH_START = re.compile(rb"\n[\x80-\xff]{0,4}[\x04-\x7f]\n[\x01-\xff]{1,2}[A-Za-z0-9_.].*\x12", re.DOTALL)
_START_BYTES = 256


@dataclass(frozen=True)
class ModelFile:
    """`kind` completes "it is ...", and `advice` is a sentence that says what opens it."""

    path: Path
    kind: str
    advice: str


def identify(path: Path) -> ModelFile | None:
    """What a file or a SavedModel's folder is, without running any of it. None if it is no such thing.

    Raises:
        Failure: If it is a .pb file that cannot be parsed.
    """
    if (path / SAVED_MODEL).is_file():
        return _saved_model(path)
    if not path.is_file():
        return None
    if path.name == SAVED_MODEL:
        return _saved_model(path.parent)
    if format_name := converted_format(path):
        return _converted(path, format_name)

    start = _start_of(path)
    if is_text_graph(path):
        return ModelFile(path, "a TensorFlow graph written as text", OPEN_GRAPH)
    if is_graph_file(path):
        return _graph(path)
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            return ModelFile(path, kind, "Open it with the library that saved it.")
    return None


def refuse_as_checkpoint(path: Path) -> None:
    """For a path at which no checkpoint could be read: if something else lies there, says what."""
    if found := identify(path):
        raise Failure(f"{found.path} is {found.kind}, and not a checkpoint. {found.advice}")


def is_graph_file(path: Path) -> bool:
    """Whether it is a GraphDef, as far as its name and its first bytes show."""
    return path.suffix == ".pb" or is_text_graph(path) or bool(_GRAPH_START.match(_start_of(path)))


def is_text_graph(path: Path) -> bool:
    return _start_of(path).removeprefix(codecs.BOM_UTF8).startswith((b"node {", b"meta_info_def {"))


def check_graph_size(path: Path) -> None:
    most = limits.TEXT_GRAPH_BYTES if is_text_graph(path) else limits.GRAPH_BYTES
    if path.stat().st_size > most:
        raise Failure(f"{path} is too large for a graph: it has over {most >> 20} MB.")


def converted_format(path: Path) -> str | None:
    """Whether a file is "onnx" or "tflite". Our own exports are known by their first bytes, whatever their names."""
    start = _start_of(path)
    if start[4:8] == b"TFL3":
        return "tflite"
    return "onnx" if b"tf2onnx" in start[:16] or path.suffix.lower() == ".onnx" else None


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _saved_model(folder: Path) -> ModelFile:
    check_graph_size(folder / SAVED_MODEL)
    if DESCRIPTION_OP.encode() in (folder / SAVED_MODEL).read_bytes():
        return ModelFile(folder, "a SavedModel that legacy_towers exported", _OPEN_EXPORT)
    return ModelFile(folder, "a SavedModel", OPEN_GRAPH)


def _converted(path: Path, format_name: str) -> ModelFile:
    kind, runtime = _CONVERTED[format_name]
    if ATTACHMENT.encode() in path.read_bytes():
        return ModelFile(path, f"{kind} that legacy_towers exported", _OPEN_EXPORT)
    return ModelFile(path, kind, f"Open it with {runtime}.")


def _graph(path: Path) -> ModelFile:
    import tensorflow.compat.v1 as tf  # late, since commands look for checkpoints before they start TensorFlow

    from ..graph.ops import is_variable

    check_graph_size(path)
    try:
        nodes = tf.GraphDef.FromString(path.read_bytes()).node
    except DecodeError:
        nodes = []
    if not nodes or not all(node.name and node.op for node in nodes):
        raise Failure(f"{path} is a protocol buffer that is cut short, or that holds no TensorFlow graph.")

    if any(is_variable(node.op) for node in nodes):
        kind = f"a TensorFlow graph of {len(nodes)} ops, without the values of its variables"
    else:
        kind = f"a frozen TensorFlow graph of {len(nodes)} ops"
    return ModelFile(path, kind, OPEN_GRAPH)
