"""A model as an ONNX or TFLite file.

The file computes the net alone, since neither format decodes images or text. The graph that does those travels in its
metadata, for `load`.
"""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import listing
from ..errors import Failure
from .description import Arrays, Inference
from .formats import Format, Frozen, Opened
from .graph import Net, Target, decoding, preprocessing
from .model import Interface, Model, new_session
from .saved_model import refuse_python_ops
from .weights import DescribedModel, interface_of

# As a share of an output's largest value, or of 1. Rounding stays far below it, and a wrong op far above.
_TOLERANCE = 1e-3
_BATCHES_CHECKED = (1, 3)
_UNKNOWN_OP = re.compile(r"No Op registered for (\w+)|'tf\.(\w+)' op is neither")


def convert(model: DescribedModel, form: Format) -> tuple[bytes, float]:
    """Returns the file's content, and its largest relative difference from TensorFlow on some random inputs."""
    inference = model.inference
    net = Net(inference, Target.CONVERTER)
    refuse_python_ops(net.graph)
    with DescribedModel(inference, net) as plain:
        plain.assign(model.weights())
        frozen = _freeze(plain)
    attachment = _describe(inference, net)

    # Convert it, and run the result in its own runtime.
    sizes = [inference.batch_size] if inference.fixed_batch else _BATCHES_CHECKED
    batches = [_random_batch(model, size) for size in sizes]
    try:
        content = form.convert(frozen, attachment)
        run = form.open(content).run
        results = [run(batch) for batch in batches]
    except Exception as error:  # the converters and runtimes raise many kinds
        raise Failure(f"this model cannot become {form.title}: {_cause(error)}. Use --format=saved_model.") from None

    # A converter can be wrong without raising, so TensorFlow must agree.
    worst = 0.0
    for batch, found in zip(batches, results):
        expected = model.session.run(model.net.numeric, {model.net.inputs: batch})
        for name in expected:
            difference = _difference(expected[name], found[name])
            if not difference <= _TOLERANCE:
                raise Failure(
                    f"as {form.title}, this model's {name} would differ from TensorFlow's by {difference:.2g}, "
                    "so nothing was written. Is dropout, or another random op, left on in its inference?"
                )
            worst = max(worst, difference)
    return content, worst


class ConvertedModel(Model):
    """The file's own runtime computes the net, and TensorFlow what comes before and after."""

    def __init__(self, path: Path, form: Format) -> None:
        opened = _open(path, form)
        if not opened.attachment:
            raise Failure(f"{path} was not exported by legacy_towers. Open it with {form.title}'s own runtime.")
        self._net = opened.run
        self._description = json.loads(opened.attachment)

        graph_def = tf.GraphDef.FromString(base64.b64decode(self._description.pop("graph")))
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        self._session = new_session(graph)
        self._session.run(self._description["table_initializers"])
        self._input_spec = tf.TensorSpec(self._description["input_shape"], self._description["input_dtype"])
        self._interface = Interface(**self._description["interface"])

    def close(self) -> None:
        self._session.close()

    def _preprocess(self, rgb: np.ndarray) -> np.ndarray:
        return self._session.run(self._description["preprocessed"], {self._description["rgb"]: rgb})

    def _run(self, batch: np.ndarray, names: Sequence[str]) -> Arrays:
        count = len(batch)
        size = self._description["fixed_batch_size"] or count
        filled_with_repeats = batch[np.arange(size) % count]
        numeric = self._net(filled_with_repeats)

        feeds = {tensor: numeric[name][:count] for name, tensor in self._description["numeric"].items()}
        fetches = {name: self._description["outputs"][name] for name in names}
        return self._session.run(fetches, feeds)


def _open(path: Path, form: Format) -> Opened:
    try:
        return form.open(path.read_bytes())
    except (Failure, OSError):
        raise
    except Exception as error:  # the runtimes raise many kinds
        raise Failure(f"{path} is damaged, or not a {form.title} file ({_cause(error)}).") from None


def _freeze(model: DescribedModel) -> Frozen:
    net = model.net
    with net.graph.as_default():
        outputs = {name: tf.identity(tensor, name="output").op.name for name, tensor in net.numeric.items()}
    graph_def = tf.graph_util.convert_variables_to_constants(
        model.session, net.graph.as_graph_def(), list(outputs.values())
    )
    return Frozen(graph_def, net.inputs.op.name, outputs)


def _describe(inference: Inference, net: Net) -> str:
    """The model without its net, as JSON."""
    with tf.Graph().as_default() as graph:
        rgb, preprocessed = preprocessing(inference)
        numeric = {name: tf.placeholder(rows.dtype, [None, *rows.shape[1:]]) for name, rows in net.numeric.items()}
        outputs = numeric | decoding(inference, numeric)

    description = {
        "interface": asdict(interface_of(inference, net)),
        "fixed_batch_size": inference.batch_size if inference.fixed_batch else None,
        "input_shape": net.inputs.shape.as_list()[1:],
        "input_dtype": net.inputs.dtype.name,
        "graph": base64.b64encode(graph.as_graph_def().SerializeToString()).decode(),
        "table_initializers": [op.name for op in graph.get_collection(tf.GraphKeys.TABLE_INITIALIZERS)],
        "numeric": {name: tensor.name for name, tensor in numeric.items()},
        "outputs": {name: tensor.name for name, tensor in outputs.items()},
    }
    if rgb is not None and preprocessed is not None:
        description |= {"rgb": rgb.name, "preprocessed": preprocessed.name}
    return json.dumps(description)


def _random_batch(model: DescribedModel, size: int) -> np.ndarray:
    random = np.random.RandomState(size)
    if model.inference.preprocess:
        # Coarse blocks keep their contrast however they are resized or cropped.
        blocks = random.randint(256, size=(size, 16, 16, 3))
        return np.stack([model.preprocess(image) for image in blocks.repeat(32, 1).repeat(32, 2)])

    inputs = model.net.inputs
    shape = [size, *(length or 4 for length in inputs.shape.as_list()[1:])]
    values = random.normal(size=shape) if inputs.dtype.is_floating else random.randint(2, size=shape)
    return values.astype(inputs.dtype.as_numpy_dtype)


def _difference(expected: np.ndarray, found: np.ndarray) -> float:
    if expected.shape != found.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return float(np.any(expected != found))
    return float(np.abs(expected - found).max() / max(np.abs(expected).max(), 1))


def _cause(error: Exception) -> str:
    text = str(error).strip() or type(error).__name__
    unknown = sorted({in_onnx or in_tflite for in_onnx, in_tflite in _UNKNOWN_OP.findall(text)})
    return f"it has no op {listing(unknown)}" if unknown else text.splitlines()[0][:300].rstrip(".")
