"""A model's inference, described once, and the graph and Session that evaluation, prediction and export make of it.

Nothing here knows a recipe: any model that describes its `Inference` gets the same.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import matching
from ..checkpoints.read import Checkpoint
from ..cpu.batch_of_one import branch_on_batch_of_one, fast_batch_of_one
from ..errors import Failure
from ..inputs.examples import Example, Examples
from ..inputs.images import ImageFiles, decode
from ..options import Options
from ..towers.variables import by_name, shared_variables

Outputs = dict[str, tf.Tensor]


class Inference(ABC):
    """How a model turns images into answers."""

    # Whether an image file is turned upright by its EXIF tag, as OpenCV turns it.
    exif_orientation: ClassVar[bool] = True

    settings: Options

    @property
    @abstractmethod
    def inference_batch(self) -> int:
        """Images per batch."""

    @property
    def has_fixed_batch(self) -> bool:
        """Whether `infer` must know its batch size, as most old nets must. It then always gets a full batch."""
        return False

    @abstractmethod
    def preprocess(self, rgb: tf.Tensor) -> tf.Tensor:
        """One decoded image, in the form that the data files hold."""

    @abstractmethod
    def infer(self, images: tf.Tensor) -> Outputs:
        """The net on preprocessed images: at least a string `label` and a `confidence` for each."""

    def ready_to_infer(self, checkpoint: Checkpoint, images: Examples | None) -> Checkpoint:
        """Repairs what a legacy checkpoint lacks for inference. `images` are about to be read."""
        return checkpoint

    def may_lack(self, name: str) -> bool:
        """Whether a variable may keep its initial value, because the old script did not save it."""
        return False

    def may_ignore(self, name: str) -> bool:
        """Whether a stored tensor belongs to a part of the net that only training builds."""
        return False

    def image_files(self, paths: Sequence[Path]) -> ImageFiles:
        """Image files, read as this model's own data was."""
        return ImageFiles(paths, self.preprocess, exif_orientation=self.exif_orientation)


class Net:
    """The inference graph. Feed `encoded` with image files' bytes, or `images` with preprocessed ones."""

    def __init__(self, inference: Inference, infer: Callable[[tf.Tensor], Outputs] | None = None) -> None:
        self._inference = inference
        infer = infer or inference.infer
        with tf.Graph().as_default() as self.graph, shared_variables():
            self.encoded = tf.placeholder(tf.string, [None], name="images")
            self.images = tf.identity(_preprocessed(self.encoded, inference))
            if inference.has_fixed_batch:
                self.outputs = on_full_batch(infer, self.images, inference.inference_batch)
            else:
                self.outputs = branch_on_batch_of_one(infer, self.images)
            self.variables = by_name(tf.global_variables())

    def mismatch(self, checkpoint: Checkpoint) -> matching.Mismatch:
        required = [name for name in self.variables if not self._inference.may_lack(name)]
        mismatch = matching.mismatch(checkpoint.tensors, self.variables, required)
        return replace(mismatch, unused=[name for name in mismatch.unused if not self._inference.may_ignore(name)])

    def session(self, checkpoint: Checkpoint) -> tf.Session:
        """A Session with the checkpoint's weights, which must be this net's and no more."""
        mismatch = self.mismatch(checkpoint)
        mismatch.refuse_if_unfit(checkpoint.path, "Pass the flags that it was trained with.")
        mismatch.report_unused(checkpoint.path, refuse=not self._inference.settings.allow_unused_tensors)

        config = tf.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        session = tf.Session(graph=self.graph, config=config)
        matching.initialize(session, self.variables, checkpoint.tensors)
        return session


def on_full_batch(infer: Callable[[tf.Tensor], Outputs], images: tf.Tensor, size: int) -> Outputs:
    """The outputs for at most `size` images, which are repeated to fill the batch."""
    count = tf.shape(images)[0]
    fits = tf.debugging.assert_less_equal(count, size, message=f"this net takes at most {size} images at once")
    with tf.control_dependencies([fits]):
        full = tf.gather(images, tf.range(size) % count)
    with fast_batch_of_one():
        outputs = infer(tf.ensure_shape(full, [size, *images.shape[1:]]))
    return {name: output[:count] for name, output in outputs.items()}


def _preprocessed(encoded: tf.Tensor, inference: Inference) -> tf.Tensor:
    sample = inference.preprocess(tf.placeholder(tf.uint8, [None, None, 3]))
    with tf.device("/cpu:0"):
        return tf.map_fn(
            lambda file_bytes: inference.preprocess(decode(file_bytes)),
            encoded,
            fn_output_signature=tf.TensorSpec(sample.shape, sample.dtype),
        )


class Answers(NamedTuple):
    """One batch, and what the net made of it."""

    indices: Sequence[int]
    examples: Example  # the images come first
    outputs: dict[str, np.ndarray]


R = TypeVar("R", bound=Inference)


@dataclass(frozen=True)
class Model(Generic[R]):
    """A model's description, and a checkpoint that is unpacked into the net's own variables."""

    recipe: R
    checkpoint: Checkpoint

    def open(self, images: Examples | None = None, net: Net | None = None) -> tuple[Net, tf.Session]:
        net = net or Net(self.recipe)
        checkpoint = self.recipe.ready_to_infer(self.checkpoint, images)
        return net, net.session(checkpoint)

    def run(
        self, examples: Examples, most: int | None = None, outputs: Sequence[str] = ("label", "confidence")
    ) -> Iterator[Answers]:
        """One pass over the examples, or over the first `most`."""
        examples.sample()
        net, session = self.open(examples)
        fetches = {name: net.outputs[name] for name in outputs}

        answered = False
        with session:
            for indices, batch in examples.in_batches(self.recipe.inference_batch, most):
                answered = True
                yield Answers(indices, batch, session.run(fetches, {net.images: batch[0]}))
        if not answered:
            raise Failure(f"none of the first {most} examples of {examples.name} can be used.")

    def hits(self, examples: Examples, most: int | None) -> list[bool]:
        """Whether the net's `class` is each example's label."""
        hits: list[bool] = []
        for _, (_, labels), outputs in self.run(examples, most, ["class"]):
            hits.extend(outputs["class"] == labels)
        return hits
