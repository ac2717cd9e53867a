"""From a saved graph to a model that answers in inference mode, or to the reason why it cannot."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike

from ...checkpoints.read import Tensors
from ...console import listing, note
from ...errors import Failure
from ...graph.meta import blaming_the_file
from ...graph.nodes import node_of, short_name
from ...graph.writes import variables_of
from ..description import GraphInference
from ..model import InferenceModel
from ..weights import weights_in
from . import cutting, modes
from .batches import batched
from .cutting import INPUT, Cut
from .images import ImageSteps
from .reading import OldGraph, locate, read_graph, with_averages
from .settings import GraphFlags

_BATCH_SIZE = 32


def open_graph(path: Path, flags: GraphFlags, *, ema: bool = False, takes_images: bool = False) -> InferenceModel:
    """The model takes images if that is asked for, or if a flag says how to read them."""
    old = read_graph(path, flags.restore_step, averages=ema)
    with blaming_the_file(old.file):
        input_tensor, outputs = cutting.chosen_ends(old, flags.input_tensor, flags.output_tensors)
        cut = cutting.cut_out(old, input_tensor, outputs, flags.input_shape)
        spec = tf.TensorSpec(cut.shape[1:], cut.nodes.dtype(INPUT))
        steps = ImageSteps(flags, cut.shape[1:], spec.dtype) if takes_images or flags.describes_images else None

        cut = completed(for_inference(cut, old, flags.fed_values()), old)
    net = batched(cut)

    weights = f" with {old.checkpoint.path.name}{', EMA weights' if ema else ''}" if old.checkpoint else ""
    note(f"using {old.file}{weights}, from {short_name(input_tensor)} to {', '.join(outputs)}")
    if net.changes:
        note(f"for inference: {'; '.join(net.changes)}")
    if steps:
        note(f"{steps}; --resize, --pixel_mean, --pixel_std and --bgr must match what the old program did")

    inference = GraphInference(
        net,
        preprocess=steps,
        input_spec=spec,
        decode=dict,
        batch_size=net.size or _BATCH_SIZE,
        fixed_batch=net.size is not None,
        sample_shape=net.sample_shape,
    )
    model = InferenceModel(inference)
    model.assign(net.cut.weights)
    return model


def stored_weights(path: Path, number: int | None = None, *, ema: bool = False) -> Tensors:
    """A checkpoint's weights, for which no graph is needed; or those that a frozen graph holds as constants."""
    _, checkpoint = locate(path, number)
    if checkpoint:
        return weights_in(with_averages(checkpoint) if ema else checkpoint)

    old = read_graph(path, averages=ema)
    nodes = old.nodes
    if lacking := [name for name in variables_of(nodes) if name not in old.weights]:
        raise Failure(f"{old.file} has no checkpoint beside it, and so holds no value for {listing(lacking)}.")

    def was_variable(name: str) -> bool:
        return any(reader.endswith(("/read", "ReadVariableOp")) for reader in nodes.consumers[name])

    with blaming_the_file(old.file):
        constants = {name: np.asarray(nodes.constant(name)) for name, kind in nodes.types.items() if kind == "Const"}
    floats = {name: value for name, value in constants.items() if value.dtype.kind == "f"}
    return old.weights | {name: value for name, value in floats.items() if value.size > 1 or was_variable(name)}


def for_inference(cut: Cut, old: OldGraph, fed: Mapping[str, ArrayLike]) -> Cut:
    """With the user's constants, and in inference mode. It runs nothing."""
    feeds = {old.tensor(name, "--feed"): value for name, value in fed.items()}
    settings = modes.mode_settings(cut, old)
    cut = cutting.with_feeds(cut, old, feeds)
    for tensor, value in feeds.items():
        setting = settings.pop(node_of(tensor), None)
        if setting is not None and not np.all(setting == value):
            raise Failure(
                f"--feed={short_name(tensor)}={value!s} would leave the net in training mode, where its outputs are "
                f"random or depend on the batch. Leave it out, and it is set to {setting.flat[0]}."
            )
    return modes.in_inference_mode(cut, old, {name: settings[name] for name in settings if name in cut.nodes.types})


def completed(cut: Cut, old: OldGraph) -> Cut:
    """With its weights, unless the ops alone show that it cannot answer. It runs nothing."""
    cutting.check_complete(cut, old)
    modes.check_not_random(cut)
    modes.check_no_batch_statistics(cut, old)
    return cutting.with_weights(cut, old)
