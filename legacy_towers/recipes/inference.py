"""A model with a checkpoint's weights, for evaluation, prediction and export."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import layout, matching
from ..checkpoints.read import Checkpoint, read_newest
from ..commands.command_line import CommandLine
from ..console import note
from ..cpu.batch_of_one import branch_on_batch_of_one
from ..errors import Failure
from ..inputs import images as image_files
from ..inputs.examples import Example, Examples
from ..runs import description as run_file
from ..towers import ema
from ..towers.variables import by_name, shared_variables
from .base import Recipe, Weights

Outputs = dict[str, np.ndarray]


class Net:
    """The inference graph. Feed `encoded` with image files' bytes, or `images` with preprocessed ones."""

    def __init__(self, recipe: Recipe[Any], infer: Callable[[tf.Tensor], dict[str, tf.Tensor]] | None = None) -> None:
        self._allow_unused = recipe.settings.allow_unused_tensors
        with tf.Graph().as_default() as self.graph, shared_variables():
            self.encoded = tf.placeholder(tf.string, [None], name="images")
            like = recipe.preprocess(tf.placeholder(tf.uint8, [None, None, 3]))
            with tf.device("/cpu:0"):
                decoded = tf.map_fn(
                    lambda encoded: recipe.preprocess(image_files.decode(encoded)),
                    self.encoded,
                    fn_output_signature=tf.TensorSpec(like.shape, like.dtype),
                )
            self.images = tf.identity(decoded)
            self.outputs = branch_on_batch_of_one(infer or recipe.infer, self.images)
            self.variables = by_name(tf.global_variables())

    def mismatch(self, checkpoint: Checkpoint) -> matching.Mismatch:
        return matching.mismatch(checkpoint.tensors, self.variables, self.variables)

    def session(self, checkpoint: Checkpoint) -> tf.Session:
        mismatch = self.mismatch(checkpoint)
        mismatch.refuse_if_unfit(checkpoint.path, "Pass the flags that it was trained with.")
        mismatch.report_unused(checkpoint.path, refuse=not self._allow_unused)
        config = tf.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        session = tf.Session(graph=self.graph, config=config)
        matching.initialize(session, self.variables, checkpoint.tensors)
        return session


class Model:
    """A recipe and a checkpoint, unpacked into the net's own variables."""

    def __init__(self, recipe: Recipe[Any], checkpoint: Checkpoint) -> None:
        self.recipe, self.checkpoint = recipe, checkpoint

    @classmethod
    def load(cls, kind: type[Recipe[Any]], line: CommandLine, path: str | None = None) -> "Model":
        """Opens the checkpoint that the flags name. Flags that were not given come from the run."""
        weights, asked = line.settings(Weights), kind(line.settings(kind.settings_type))
        checkpoint = read_newest(Path(path or weights.checkpoint or asked.run_folder), asked.settings.restore_step)
        checkpoint = replace(checkpoint, tensors=layout.unpack(checkpoint.tensors, kind.checkpoint_policy))
        if weights.ema:
            checkpoint = replace(checkpoint, tensors=ema.averaged_weights(checkpoint.tensors, checkpoint.path))
        settings = line.settings(kind.settings_type, **implied_flags(kind, checkpoint, asked.run_folder))
        tf.config.experimental.enable_tensor_float_32_execution(settings.tensor_float_32)
        note(f"using {checkpoint.path} at step {checkpoint.step}{', EMA weights' * weights.ema}")
        return cls(kind(settings), checkpoint)

    def open(self, images: Examples | None = None, net: Net | None = None) -> tuple[Net, tf.Session]:
        net = net or Net(self.recipe)
        return net, net.session(self.recipe.ready_to_infer(self.checkpoint, images))

    def run(
        self, examples: Examples, most: int | None = None, outputs: Sequence[str] = ("label", "confidence")
    ) -> Iterator[tuple[Sequence[int], Example, Outputs]]:
        """Yields each batch's numbers, its examples, whose first part is the images, and the answers."""
        examples.sample()
        net, session = self.open(examples)
        answered = False
        with session:
            for indices, batch in examples.in_batches(self.recipe.inference_batch, most):
                answered = True
                yield (
                    indices,
                    batch,
                    session.run({k: net.outputs[k] for k in outputs}, {net.images: batch[0]}),
                )
        if not answered:
            raise Failure(f"none of the first {most} examples of {examples.name} can be used.")

    def hits(self, examples: Examples, most: int | None) -> list[bool]:
        """Whether the net's `class` is each example's label."""
        batches = self.run(examples, most, ["class"])
        return [hit for _, (_, labels), answers in batches for hit in answers["class"] == labels]


def implied_flags(kind: type[Recipe[Any]], checkpoint: Checkpoint, run_folder: Path | None = None) -> dict[str, Any]:
    """The net's flags as run.json records them, or as the tensors show them."""
    run = run_file.read(checkpoint.path.parent)
    if not run and run_folder and (elsewhere := run_file.read(run_folder)):
        # A run may save its checkpoints outside its folder.
        prefix = elsewhere["flags"].get("checkpoint")
        run = elsewhere if prefix and Path(f"{prefix}-0").parent == checkpoint.path.parent else {}
    recorded = run["flags"] if run.get("model") == kind.name else {}
    shown = kind.recognise(checkpoint.tensors) or {}
    return {name: recorded[name] for name in kind.net_flags if name in recorded} | shown
