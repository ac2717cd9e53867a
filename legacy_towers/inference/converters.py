"""ONNX and TFLite: the ecosystem's converters and runtimes, behind one interface."""

import io
import logging
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.model_files import ATTACHMENT, converted_format
from ..errors import require
from . import saved_model
from .description import Arrays
from .model import new_session

_ONNX_OPSET = 17


class FrozenGraph(NamedTuple):
    """A net with its weights as constants. `outputs` has the name of each output's op."""

    graph_def: tf.GraphDef
    input: str
    outputs: dict[str, str]


class LoadedFile(NamedTuple):
    """A file in its runtime, and the text that was attached to it, if any."""

    run: Callable[[np.ndarray], Arrays]
    attachment: str | None


class Format(ABC):
    title: str
    extra: str
    modules: Sequence[str]

    def require(self) -> None:
        for module in self.modules:
            require(module, self.extra)

    @abstractmethod
    def convert(self, frozen: FrozenGraph, attachment: str) -> bytes:
        """Raises whatever the converter raises."""

    @abstractmethod
    def open(self, content: bytes) -> LoadedFile: ...


class Onnx(Format):
    title = "ONNX"
    extra = "onnx"
    modules = ("tf2onnx", "onnx", "onnxruntime")

    def convert(self, frozen: FrozenGraph, attachment: str) -> bytes:
        tf2onnx = require("tf2onnx", self.extra)
        onnx = require("onnx", self.extra)

        names = {f"{op}:0": name for name, op in frozen.outputs.items()}
        with _silenced("tf2onnx"):
            model, _ = tf2onnx.convert.from_graph_def(
                frozen.graph_def,
                input_names=[f"{frozen.input}:0"],
                output_names=list(names),
                opset=_ONNX_OPSET,
                tensors_to_rename=names | {f"{frozen.input}:0": frozen.input},
            )

        # tf2onnx keeps an op that it does not know, and raises nothing.
        onnx.checker.check_model(model)
        onnx.helper.set_model_props(model, {ATTACHMENT: attachment})
        return model.SerializeToString()

    def open(self, content: bytes) -> LoadedFile:
        runtime = require("onnxruntime", self.extra)
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]

        def run(batch: np.ndarray) -> Arrays:
            return dict(zip(names, session.run(names, {session.get_inputs()[0].name: batch})))

        return LoadedFile(run, session.get_modelmeta().custom_metadata_map.get(ATTACHMENT))


class TfLite(Format):
    title = "TFLite"
    extra = "tflite"
    modules = ("ai_edge_litert.interpreter",)

    def convert(self, frozen: FrozenGraph, attachment: str) -> bytes:
        # Only by way of a SavedModel does the file get named outputs, and a batch of any size.
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            _save_frozen(frozen, folder)
            with _silenced("absl"), redirect_stdout(io.StringIO()):
                content = tf.compat.v2.lite.TFLiteConverter.from_saved_model(str(folder)).convert()

        # TFLite's own metadata tools attach files in this way, as a zip archive at the end.
        file = io.BytesIO(content)
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr(zipfile.ZipInfo(ATTACHMENT), attachment)
        return file.getvalue()

    def open(self, content: bytes) -> LoadedFile:
        runtime = require("ai_edge_litert.interpreter", self.extra)
        runner = runtime.Interpreter(model_content=content).get_signature_runner()
        name = next(iter(runner.get_input_details()))

        attachment = None
        if zipfile.is_zipfile(io.BytesIO(content)):
            attached = zipfile.Path(io.BytesIO(content), ATTACHMENT)
            attachment = attached.read_text() if attached.exists() else None
        return LoadedFile(lambda batch: runner(**{name: batch}), attachment)


FORMATS: dict[str, Format] = {"onnx": Onnx(), "tflite": TfLite()}


def format_of(path: Path) -> Format | None:
    name = converted_format(path)
    return FORMATS[name] if name else None


def _save_frozen(frozen: FrozenGraph, folder: Path) -> None:
    with tf.Graph().as_default() as graph, new_session(graph) as session:
        tf.import_graph_def(frozen.graph_def, name="")
        inputs = {frozen.input: graph.get_tensor_by_name(f"{frozen.input}:0")}
        outputs = {name: graph.get_tensor_by_name(f"{op}:0") for name, op in frozen.outputs.items()}
        saved_model.save(session, {"serving_default": tf.saved_model.predict_signature_def(inputs, outputs)}, folder)


@contextmanager
def _silenced(library: str) -> Iterator[None]:
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
