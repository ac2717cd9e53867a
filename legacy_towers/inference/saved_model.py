"""Writing and reading SavedModels."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from ..checkpoints.model_files import DESCRIPTION_OP, OPEN_GRAPH
from ..errors import Failure, cause_of
from ..graph.ops import calls_python
from .description import GraphInference
from .model import InferenceModel, Interface, SessionModel, interface_of, new_session
from .net import Net, Target, input_name

_DEFAULT = "serving_default"
_TENSORS = "serving_tensors"
_BATCH_SIZE_OF_FIRST_RELEASE = 128


def write(model: InferenceModel, folder: Path) -> list[str]:
    """Returns the names of the default signature's outputs."""
    inference = model.inference
    # An old graph's loops could not be put in a branch.
    branch = inference.preprocess is not None and not isinstance(inference, GraphInference)
    net = Net(inference, Target.ANY_TENSORFLOW, branch=branch)
    if net.variables.keys() != model.net.variables.keys():
        # The net does not share its variables between calls, so it can be built only once.
        net = Net(inference, Target.ANY_TENSORFLOW)
    refuse_python_ops(net.graph)

    # What `load` needs goes into the graph, beside the two signatures.
    name = input_name(inference)
    default_input = net.inputs if net.encoded is None else net.encoded
    description: dict[str, object] = {"interface": asdict(interface_of(inference, net))}
    if net.rgb is not None and net.preprocessed is not None:
        description |= {"rgb": net.rgb.name, "preprocessed": net.preprocessed.name}
    with net.graph.as_default():
        tf.constant(json.dumps(description), name=DESCRIPTION_OP)
        signatures = {
            _DEFAULT: tf.saved_model.predict_signature_def({name: default_input}, net.answers),
            _TENSORS: tf.saved_model.predict_signature_def({name: net.inputs}, net.outputs),
        }

    with InferenceModel(inference, net) as exported:
        exported.assign(model.weights())
        save(exported.session, signatures, folder)
    return sorted(net.answers)


def save(session: tf.Session, signatures: Mapping[str, object], folder: Path) -> None:
    folder.mkdir()
    with _plain_name(folder) as name, session.graph.as_default():
        has_tables = bool(tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS))
        main_op = tf.tables_initializer() if has_tables else None
        builder = tf.saved_model.Builder(name)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, clear_devices=True, main_op=main_op)
        builder.save()


def refuse_python_ops(graph: tf.Graph) -> None:
    definition = graph.as_graph_def()
    in_functions = [node for function in definition.library.function for node in function.node_def]
    for node in [*definition.node, *in_functions]:
        if calls_python(node.op):
            raise Failure(f"this model cannot be exported: {node.name} calls Python. Write it with TensorFlow's ops.")


def read(folder: Path) -> SessionModel:
    graph = tf.Graph()
    session = new_session(graph)
    try:
        with _plain_name(folder) as name, graph.as_default():
            signatures = tf.saved_model.load(session, ["serve"], name).signature_def
    except (tf.errors.OpError, OSError, RuntimeError, ValueError, DecodeError) as error:
        raise Failure(f"{folder} is a damaged or incomplete SavedModel ({cause_of(error)}).") from None

    if _TENSORS not in signatures:
        return _of_first_release(session, signatures, folder)
    (inputs,) = _tensors(graph, signatures[_TENSORS].inputs).values()
    outputs = _tensors(graph, signatures[_TENSORS].outputs)
    description = json.loads(session.run(f"{DESCRIPTION_OP}:0"))
    interface = Interface(**description["interface"])

    rgb = None
    preprocessed = None
    if "rgb" in description:
        rgb = graph.get_tensor_by_name(description["rgb"])
        preprocessed = graph.get_tensor_by_name(description["preprocessed"])
    return SessionModel(interface, session, inputs, outputs, rgb, preprocessed)


def _of_first_release(session: tf.Session, signatures: Mapping[str, Any], folder: Path) -> SessionModel:
    """It takes only files' bytes, so each image is handed to it as a PNG."""
    graph = session.graph
    signature = signatures.get(_DEFAULT)
    if not signature or set(signature.inputs) != {"images"} or "label" not in signature.outputs:
        raise Failure(f"{folder} is a SavedModel that was not exported by legacy_towers. {OPEN_GRAPH}")

    with graph.as_default():
        rgb = tf.placeholder(tf.uint8, [None, None, 3])
        png = tf.image.encode_png(rgb)
    outputs = _tensors(graph, signature.outputs)
    interface = Interface(sorted(outputs), (), _BATCH_SIZE_OF_FIRST_RELEASE, takes_images=True, exif_orientation=False)
    return SessionModel(interface, session, _tensors(graph, signature.inputs)["images"], outputs, rgb, png)


def _tensors(graph: tf.Graph, infos: Mapping[str, tf.TensorInfo]) -> dict[str, tf.Tensor]:
    return {name: graph.get_tensor_by_name(info.name) for name, info in infos.items()}


@contextmanager
def _plain_name(folder: Path) -> Iterator[str]:
    """TensorFlow takes only UTF-8 paths, and some for patterns."""
    with tempfile.TemporaryDirectory() as links:
        link = Path(links, "model")
        link.symlink_to(folder.absolute())
        yield str(link)
