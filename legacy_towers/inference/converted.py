"""A model as an ONNX or TFLite file.

The file computes the net alone, since neither format decodes images or text. The graph that does those travels in its
metadata, for `load`.
"""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import counted, listing, note, warn
from ..errors import Failure, cause_of
from ..inputs.examples import batched
from .converters import Format, FrozenGraph, LoadedFile
from .description import Arrays, GraphInference, Inference
from .held_out import held_out, spread
from .model import InferenceModel, Interface, Model, interface_of, new_session, run_on_inputs
from .net import Net, Target, decoding, preprocessing
from .saved_model import refuse_python_ops

# As a share of an output's largest value, or of 1. Rounding stays far below it, and a wrong op far above.
_TOLERANCE = 1e-3
# Among many examples, rounding tips a few near ties the other way.
_SHARE_OF_TIES = 0.01
_BATCHES_CHECKED = (1, 3)
# Each sign is tried, since an op may overflow on one side only.
_SCALES = (0.01, 10, -10, 100, -100, 1000, -1000, 100_000, -100_000)
# The check takes this many held-out examples, or as many as hold this many numbers.
_MOST_EXAMPLES = 1000
_MOST_VALUES = 2_000_000
_LONGEST_CAUSE = 300
_UNKNOWN_OP = re.compile(r"No Op registered for (\w+)|'tf\.(\w+)' op is neither")


def convert(model: InferenceModel, form: Format) -> tuple[bytes, str]:
    """Returns the file's content, and how near it came to TensorFlow on which inputs."""
    inference = model.inference
    net = Net(inference, Target.CONVERTER)
    refuse_python_ops(net.graph)
    with InferenceModel(inference, net) as plain:
        plain.assign(model.weights())
        frozen = _freeze(plain)
    attachment = _describe(inference, net)

    with _converting(form):
        content = form.convert(frozen, attachment)
        run = form.open(content).run
    return content, _Check(model, form, run).report()


class _Check:
    """A converter can be wrong without raising, so the file is run in its own runtime, and TensorFlow must agree."""

    def __init__(self, model: InferenceModel, form: Format, run: Callable[[np.ndarray], Arrays]) -> None:
        self._model = model
        self._form = form
        self._run = run
        self._sizes = [1, model.inference.batch_size] if model.inference.fixed_batch else _BATCHES_CHECKED
        self._compared: set[str] = set()

    def report(self) -> str:
        model = self._model
        examples = _held_out_inputs(model)
        trials: dict[str, Iterable[np.ndarray]] = {
            "random inputs": [_random_batch(model, size) for size in self._sizes],
            "held-out examples": _batches_of(examples, model.inference),
        }
        if model.inference.preprocess:
            trials["nearly black and nearly white images"] = _extreme_images(model)

        worst = max(self._largest_difference(batches, inputs) for inputs, batches in trials.items())
        if not model.inference.preprocess:
            self._try_other_scales(only_warn=bool(examples) or isinstance(model.inference, GraphInference))

        unchecked = sorted(model.net.numeric.keys() - self._compared)
        if unchecked:
            raise Failure(
                f"TensorFlow gave no finite {listing(unchecked)} for the inputs tried, so the {self._form.title} file "
                "could not be checked, and nothing was written. Give Inference validation=, or use another checkpoint."
            )
        real = f"{counted(len(examples), 'held-out example')} and " if examples else ""
        return f"within {worst:.1e} of TensorFlow's on {real}random inputs"

    def _largest_difference(self, batches: Iterable[np.ndarray], inputs: str) -> float:
        worst = 0.0
        for name, differences in self._differences(batches).items():
            wrong = np.count_nonzero(~(differences <= _TOLERANCE))
            fault = self._fault(name, differences.max(), inputs)
            if wrong > _SHARE_OF_TIES * len(differences) or not np.isfinite(differences).all():
                raise Failure(
                    f"{fault}, so nothing was written. Is dropout left on in its inference, "
                    "or does an op such as softplus overflow?"
                )
            if wrong:
                warn(f"{fault}: {wrong} of {len(differences)}. A near tie in an argmax does that, or an overflow.")
            worst = max(worst, differences.max())
        return worst

    def _try_other_scales(self, *, only_warn: bool) -> None:
        """The net may never meet such inputs. So a fault is a warning where real ones passed, or cannot be given."""
        for scale in _SCALES:
            inputs = f"random inputs of about {abs(scale)}"
            tolerance = _TOLERANCE * max(abs(scale) / 10, 1)  # rounding grows with the inputs
            for name, differences in self._differences([_random_batch(self._model, max(self._sizes), scale)]).items():
                if differences.max() <= tolerance:
                    continue
                fault = self._fault(name, differences.max(), inputs)
                if only_warn:
                    warn(f"{fault}. Use --format=saved_model if it may meet such inputs.")
                    return
                raise Failure(
                    f"{fault}, so nothing was written. An op such as softplus may overflow there. Use "
                    "--format=saved_model; or, if the real inputs differ in size, give Inference validation=."
                )

    def _differences(self, batches: Iterable[np.ndarray]) -> Arrays:
        """By output, one for each input. What TensorFlow itself cannot compute, as for a wrong id, is left out."""
        net = self._model.net
        differences = defaultdict(list)
        for batch in batches:
            try:
                expected = self._model.session.run(net.numeric, {net.inputs: batch})
            except tf.errors.InvalidArgumentError:
                continue
            with _converting(self._form):
                found = self._run(batch)
            for name, values in expected.items():
                if values.dtype.kind != "f" or np.isfinite(values).any():
                    differences[name].append(_row_differences(values, found[name]))
        self._compared.update(differences)
        return {name: np.concatenate(rows) for name, rows in differences.items()}

    def _fault(self, name: str, difference: float, inputs: str) -> str:
        how = f"differ from TensorFlow's by {difference:.2g}"
        if np.isnan(difference):
            how = "be inf or NaN where TensorFlow's is finite"
        return f"as {self._form.title}, this model's {name} would {how}, on {inputs}"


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
        return run_on_inputs(self._session, self._description["preprocessed"], {self._description["rgb"]: rgb})

    def _run(self, batch: np.ndarray, names: Sequence[str]) -> Arrays:
        count = len(batch)
        size = self._description["fixed_batch_size"] or count  # which earlier releases' files need
        filled_with_repeats = batch[np.arange(size) % count]
        try:
            numeric = self._net(filled_with_repeats)
        except Exception as error:  # the runtimes raise many kinds
            raise Failure(f"the model failed on these inputs: {_cause(error)}.") from None

        feeds = {tensor: numeric[name][:count] for name, tensor in self._description["numeric"].items()}
        fetches = {name: self._description["outputs"][name] for name in names}
        return run_on_inputs(self._session, fetches, feeds)


@contextmanager
def _converting(form: Format) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the converters and runtimes raise many kinds
        raise Failure(f"this model cannot become {form.title}: {_cause(error)}. Use --format=saved_model.") from None


def _open(path: Path, form: Format) -> LoadedFile:
    try:
        return form.open(path.read_bytes())
    except (Failure, OSError):
        raise
    except Exception as error:  # the runtimes raise many kinds
        raise Failure(f"{path} is damaged, or not a {form.title} file ({_cause(error)}).") from None


def _freeze(model: InferenceModel) -> FrozenGraph:
    net = model.net
    with net.graph.as_default():
        outputs = {name: tf.identity(tensor, name="output").op.name for name, tensor in net.numeric.items()}
    graph_def = tf.graph_util.convert_variables_to_constants(
        model.session, net.graph.as_graph_def(), list(outputs.values())
    )
    return FrozenGraph(graph_def, net.inputs.op.name, outputs)


def _describe(inference: Inference, net: Net) -> str:
    """The model without its net, as JSON."""
    with tf.Graph().as_default() as graph:
        rgb, preprocessed = preprocessing(inference)
        numeric = {name: tf.placeholder(rows.dtype, [None, *rows.shape[1:]]) for name, rows in net.numeric.items()}
        outputs = numeric | decoding(inference, numeric)

    description = {
        "interface": asdict(interface_of(inference, net)),
        "fixed_batch_size": None,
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


def _held_out_inputs(model: InferenceModel) -> list[np.ndarray]:
    """A spread of them, as the net takes them. An export does not need them, so they may be missing."""
    if model.inference.validation is None:
        return []
    try:
        examples = held_out(model.inference)
        most = min(_MOST_EXAMPLES, _MOST_VALUES // max(np.size(examples.sample()[0]), 1) + 1)
        return [model._stacked([example[0]])[0] for _, example in examples.usable(spread(len(examples), most))]
    except Exception as error:  # the user's own function may raise anything
        note(f"the file is checked without held-out examples: {_cause(error)}")
        return []


def _batches_of(inputs: Sequence[np.ndarray], inference: Inference) -> Iterator[np.ndarray]:
    for _, of_one_shape in groupby(inputs, np.shape):
        for rows in batched(of_one_shape, inference.batch_size):
            yield np.stack(rows)


def _extreme_images(model: InferenceModel) -> Iterator[np.ndarray]:
    """Whatever `preprocess` does, these are the scales that images reach. A flat image might be divided by 0."""
    images = np.repeat([0, 255], 512 * 512 * 3).reshape(2, 512, 512, 3)
    images[:, :256, :256] ^= 1
    return _batches_of([model.preprocess(image) for image in images], model.inference)


def _random_batch(model: InferenceModel, size: int, scale: float = 1) -> np.ndarray:
    random = np.random.RandomState(size)
    if model.inference.preprocess:
        # Coarse blocks keep their contrast however they are resized or cropped.
        blocks = random.randint(256, size=(size, 16, 16, 3))
        return np.stack([model.preprocess(image) for image in blocks.repeat(32, 1).repeat(32, 2)])

    inputs = model.net.inputs
    shape = [size, *(length or 4 for length in inputs.shape.as_list()[1:])]
    if isinstance(model.inference, GraphInference):
        shape = [size, *model.inference.sample_shape]
    values: np.ndarray
    if inputs.dtype.is_floating:
        values = np.clip(random.normal(size=shape) * scale, inputs.dtype.min, inputs.dtype.max)
    else:
        largest = min(int(abs(scale)), inputs.dtype.max) if inputs.dtype.is_integer else 1
        values = random.randint(largest + 1, size=shape)
    return values.astype(inputs.dtype.as_numpy_dtype)


def _row_differences(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Among the values that are expected to be finite. A row's is NaN if one of them is not."""
    if expected.shape != found.shape:
        return np.full(len(expected), np.inf)
    if expected.dtype.kind != "f":
        differences = (expected != found).astype(float)
    else:
        finite = np.isfinite(expected)
        expected = np.where(finite, expected, 0)
        found = np.where(finite, found, 0)
        differences = np.where(np.isfinite(found), np.abs(expected - found), np.nan) / max(np.abs(expected).max(), 1)
    return differences.reshape(len(expected), -1).max(1, initial=0)


def _cause(error: Exception) -> str:
    unknown = sorted({in_onnx or in_tflite for in_onnx, in_tflite in _UNKNOWN_OP.findall(str(error))})
    return f"it has no op {listing(unknown)}" if unknown else cause_of(error)[:_LONGEST_CAUSE]
