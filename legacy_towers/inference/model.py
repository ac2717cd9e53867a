"""A model that is ready to answer, wherever its weights came from."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike
from PIL import Image

from .._tf.gpus import gpu_config
from ..checkpoints import matching
from ..checkpoints.read import Tensors
from ..console import listing, warn
from ..errors import Failure, UsageError, cause_of
from ..inputs.decoding import pillow_rgb, read_rgb
from ..inputs.examples import batched
from ..inputs.image_folders import find_images
from .description import Arrays, Inference, Outputs
from .net import Net

_CHANNELS = (1, 3, 4)

Picture = str | os.PathLike[str] | Image.Image | ArrayLike
M = TypeVar("M", bound="Model")


@dataclass(frozen=True)
class Interface:
    """What a model takes and gives. An export carries it along."""

    outputs: Sequence[str]
    classes: Sequence[str]
    batch_size: int
    takes_images: bool
    exif_orientation: bool


class Model(ABC):
    """A loaded model. It keeps its weights, and its Session, until it is closed."""

    _interface: Interface
    _input_spec: tf.TensorSpec

    @property
    def outputs(self) -> list[str]:
        """The names of what `predict` returns."""
        return sorted(self._interface.outputs)

    @property
    def classes(self) -> list[str]:
        """The classes' names, in the order of the scores; empty if they have none."""
        return list(self._interface.classes)

    def predict(self, inputs: Any, *, outputs: Sequence[str] | None = None, preprocessed: bool = False) -> Arrays:
        """Returns arrays by name, with a row per input. Labels are `str`.

        Args:
            inputs: Image files, folders of them, Pillow images, or arrays of grey or RGB values from 0 to 255:
                one, or any number. If all are files, the result names them under `file`.
            outputs: The names of the arrays wanted, if not all.
            preprocessed: `inputs` is a batch as the net takes it. It always is for a model that takes no images.

        Raises:
            Failure: If any input cannot be read, so that rows never shift; or if the net cannot take one.
        """
        names = self._chosen(outputs)
        items = []
        if preprocessed or not self._interface.takes_images:
            if isinstance(inputs, str | os.PathLike):
                raise UsageError(
                    f"this model takes a batch of arrays, not the file {inputs}. "
                    "An old graph takes images if it is opened with pixel_mean= or pixel_std=."
                )
            if not np.iterable(inputs):
                raise UsageError(f"predict takes a batch, with a row per input, not {inputs!r}.")
            rows: Iterator[np.ndarray] = iter(inputs)
        else:
            items = _as_images(inputs)
            rows = (self.preprocess(item) for item in items)

        batches = [self._answer(batch, names) for batch in batched(rows, self._interface.batch_size)]
        if not batches:
            raise UsageError("predict was given no inputs.")

        result = {name: np.concatenate([batch[name] for batch in batches]) for name in names}
        if items and all(isinstance(item, Path) for item in items):
            result["file"] = np.array([str(item) for item in items])
        return result

    def preprocess(self, image: Picture) -> np.ndarray:
        """One image file or array as the net takes it, which is also what an ONNX or TFLite file takes."""
        if not self._interface.takes_images:
            raise UsageError("this model has no `preprocess`, so it takes arrays and not images.")
        if isinstance(image, list | tuple) and any(isinstance(item, str | os.PathLike) for item in image):
            raise UsageError("preprocess takes one image. For a batch, call it on each file and np.stack the results.")
        upright = self._interface.exif_orientation
        if isinstance(image, str | os.PathLike):
            rgb = read_rgb(Path(image), exif_orientation=upright)
        elif isinstance(image, Image.Image) and not _is_of_unknown_depth(image):
            rgb = pillow_rgb(image, exif_orientation=upright)
        else:
            rgb = _as_rgb(image)
        return self._preprocess(rgb)

    @abstractmethod
    def close(self) -> None:
        """Frees the weights. A `with` block does this at its end."""

    def __enter__(self: M) -> M:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    @abstractmethod
    def _preprocess(self, rgb: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _run(self, batch: np.ndarray, names: Sequence[str]) -> Arrays: ...

    def _chosen(self, outputs: Sequence[str] | None) -> list[str]:
        if outputs is None:
            return self.outputs
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        unknown = [name for name in names if name not in self.outputs]
        if unknown:
            raise UsageError(f"this model has no output {listing(unknown)}. It has {', '.join(self.outputs)}.")
        return names

    def _answer(self, rows: Sequence[np.ndarray], names: Sequence[str]) -> Arrays:
        results = self._run(self._stacked(rows), names)
        for name, values in results.items():
            if len(values) != len(rows):
                raise Failure(f"the output {name} has {len(values)} rows for {len(rows)} inputs; it needs one each.")
        return {name: _as_text(values) for name, values in results.items()}

    def _stacked(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        spec = self._input_spec
        arrays = [np.asarray(row) for row in rows]
        for array in arrays:
            # Raw pixels would feed a net of floats without complaint, and skip its scaling.
            may_be_raw = self._interface.takes_images and array.dtype.kind in "iu" and spec.dtype.is_floating
            would_truncate = array.dtype.kind == "f" and spec.dtype.is_integer
            would_truncate |= array.dtype.kind == "c" and not spec.dtype.is_complex
            is_other_kind = (array.dtype.kind in "SU" and spec.dtype != tf.string) or would_truncate
            if may_be_raw or is_other_kind or not spec.shape.is_compatible_with(array.shape):
                raise Failure(
                    f"the net takes {spec.dtype.name} inputs of shape {spec.shape}, "
                    f"not {array.dtype} of shape {array.shape}."
                )
        if len({array.shape for array in arrays}) > 1:
            raise Failure("the inputs of one batch differ in shape. Pad them, or give Inference batch_size=1.")

        given = np.stack(arrays)
        try:
            batch = given.astype(spec.dtype.as_numpy_dtype, copy=False)
        except (OverflowError, TypeError, ValueError) as error:
            raise Failure(f"the net takes {spec.dtype.name} inputs, which cannot hold these: {error}.") from None
        if spec.dtype.is_integer and (wrapped := given[given != batch]).size:
            raise Failure(f"the net takes {spec.dtype.name} inputs, which cannot hold {wrapped[0]}.")
        return batch


class SessionModel(Model):
    """A model that TensorFlow runs. `rgb` and `preprocessed` are one image, before and after."""

    def __init__(
        self,
        interface: Interface,
        session: tf.Session,
        inputs: tf.Tensor,
        outputs: Outputs,
        rgb: tf.Tensor | None,
        preprocessed: tf.Tensor | None,
    ) -> None:
        self._interface = interface
        self._input_spec = tf.TensorSpec(inputs.shape[1:], inputs.dtype)
        self._session = session
        self._inputs = inputs
        self._outputs = outputs
        self._rgb = rgb
        self._preprocessed = preprocessed

    def close(self) -> None:
        self._session.close()

    def _preprocess(self, rgb: np.ndarray) -> np.ndarray:
        return run_on_inputs(self._session, self._preprocessed, {self._rgb: rgb})

    def _run(self, batch: np.ndarray, names: Sequence[str]) -> Arrays:
        fetches = {name: self._outputs[name] for name in names}
        return run_on_inputs(self._session, fetches, {self._inputs: batch})


class InferenceModel(SessionModel):
    """A model whose description is at hand, so that it can be evaluated and exported. It starts without weights."""

    def __init__(self, inference: Inference, net: Net | None = None) -> None:
        self.inference = inference
        net = net or Net(inference)
        self.net = net
        self.session = new_session(net.graph)
        interface = interface_of(inference, net)
        super().__init__(interface, self.session, net.inputs, net.outputs, net.rgb, net.preprocessed)
        self.session.run(net.table_initializers)

    def assign(self, weights: Tensors) -> None:
        matching.assign(self.session, self.net.variables, weights)

    def weights(self) -> Tensors:
        return self.session.run(self.net.variables)


def interface_of(inference: Inference, net: Net) -> Interface:
    return Interface(
        outputs=sorted(net.outputs),
        classes=list(inference.classes),
        batch_size=inference.batch_size,
        takes_images=inference.preprocess is not None,
        exif_orientation=inference.exif_orientation,
    )


def run_on_inputs(session: tf.Session, fetches: Any, feeds: dict[Any, np.ndarray]) -> Any:
    try:
        return session.run(fetches, feeds)
    except tf.errors.OpError as error:
        place = f" in {error.node_def.name}" if error.node_def else ""
        raise Failure(f"the model failed on these inputs{place}: {cause_of(error)}.") from None


def new_session(graph: tf.Graph) -> tf.Session:
    config = gpu_config()
    # This rewriting reorders sums by chance, and a resumed run must find the same checkpoint the best.
    rewrites = config.graph_options.rewrite_options
    rewrites.arithmetic_optimization = rewrites.OFF
    return tf.Session(graph=graph, config=config)


def _as_images(inputs: Any) -> list[Picture]:
    """One item per image, with folders replaced by their files."""
    if tf.is_tensor(inputs):
        inputs = np.asarray(inputs)
    is_pixels = isinstance(inputs, np.ndarray) and inputs.dtype.kind not in "OSU"
    is_one_array = is_pixels and (inputs.ndim < 3 or (inputs.ndim == 3 and inputs.shape[-1] in _CHANNELS))
    if is_pixels and not is_one_array and inputs.ndim == 3 and len(inputs) == len("RGB"):
        warn(f"an array of shape {inputs.shape} is taken as 3 grey images. A colour image has its channels last.")
    is_one = is_one_array or isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable)

    items: list[Picture] = []
    for item in [inputs] if is_one else inputs:
        items += find_images([os.fspath(item)]) if isinstance(item, str | os.PathLike) else [item]
    return items


def _is_of_unknown_depth(image: Image.Image) -> bool:
    """Of 32-bit pixels, only a file tells how many bits are in use. Without one, the rules for arrays apply."""
    return image.mode in ("I", "F") and not image.format


def _as_rgb(image: Picture) -> np.ndarray:
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]

    is_image = pixels.ndim == 3 and pixels.shape[-1] in _CHANNELS and pixels.size > 0
    if not is_image or pixels.dtype.kind not in "iu" or pixels.min() < 0 or pixels.max() > 255:
        raise UsageError(
            "an image is a file's name, or an array of height x width (x 3) integers from 0 to 255; "
            f"not {pixels.dtype} of shape {np.asarray(image).shape}. For the net's own inputs, pass preprocessed=True."
        )
    if pixels.shape[-1] == len("RGBA"):
        return pillow_rgb(Image.fromarray(pixels.astype(np.uint8)), exif_orientation=False)
    return np.broadcast_to(pixels.astype(np.uint8), (*pixels.shape[:2], 3))


def _as_text(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return values
    texts = [item.decode(errors="backslashreplace") for item in values.ravel()]
    return np.array(texts, str).reshape(values.shape)
