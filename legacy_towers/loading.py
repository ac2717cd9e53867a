"""Opening a trained model from Python, whatever form it is in."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import runtime
from .checkpoints import find
from .checkpoints.read import read_newest
from .console import listing
from .errors import UsageError
from .files import local_path
from .inference.description import Inference
from .inference.export import find_export, open_export
from .inference.model import Model
from .inference.old_graph.model import open_graph
from .inference.old_graph.settings import GRAPH, GraphFlags
from .inference.trained import Trained, recorded_flags
from .recipes import MODELS, recipe_of
from .recipes.flag_values import FlagValues, flags_of
from .recipes.loading import load_model, unpacked
from .recipes.settings import Weights
from .recipes.user_code.model_code import with_model_code
from .runs import description as descriptions
from .towers.randomness import private_generators
from .user_flags import absl_changes, absl_flags, absl_flags_set_to


@runtime.quiet_tensorflow()
def load(
    path: str | os.PathLike[str],
    inference: Inference | Callable[[Any], Inference] | None = None,
    *,
    ema: bool = False,
    model: str | None = None,
    model_code: str | os.PathLike[str] | None = None,
    **flags: Any,
) -> Model:
    """Opens an export, a run folder, a checkpoint or an old graph, for `predict`.

    Args:
        path: A SavedModel, an ONNX or TFLite file, or a run folder, prefix or checkpoint's file.
        inference: The description of your own model, which its checkpoints need. Or a function that makes it
            from the flags that the run recorded.
        ema: Use the moving averages of the weights.
        model: Which of our models a checkpoint is of, if neither its run nor its tensors show that.
            Or "graph", for the net in an old .meta file, frozen .pb file or SavedModel.
        model_code: For our models, the folder of your copy of the original's files.
        **flags: Those that `predict` would take, such as `alphabet` or `restore_step`. `input_tensor` and
            `output_tensors` imply "graph", and `feed` may be a dict.

    Raises:
        Failure: If there is no such model, or the weights do not fit it.
    """
    runtime.check_numpy()
    runtime.grow_gpu_memory()
    place = local_path(path, "the model's path")
    if model_code is not None:
        flags["model_code"] = os.fspath(model_code)

    if inference is None and (model == GRAPH or {"input_tensor", "output_tensors"} & flags.keys()):
        return _open_graph(place, ema, flags)

    # A run folder may hold an export too, and then means its checkpoints.
    exported = None if place.is_dir() and find.in_folder(place) else find_export(place)
    if exported:
        given = [*flags, "ema"] if ema else list(flags)
        _refuse(given, "an export, whose weights and settings are fixed")
        return open_export(exported)

    # Building a net seeds the global generators, which the program's other threads may be using.
    with private_generators():
        if inference is not None:
            return _open_described(inference, place, ema, flags)
        return _open_ours(model or _model_at(place), place, flags | {"ema": ema})


def _open_graph(place: Path, ema: bool, flags: dict[str, Any]) -> Model:
    known = {setting.name: setting for setting in flags_of(GraphFlags)}
    _refuse([name for name in flags if name not in known], "an old graph")

    # One name or number stands for a list of one.
    given = {name: value for name, value in flags.items() if value is not None}
    for name, value in given.items():
        if known[name].default == () and not isinstance(value, Mapping):
            given[name] = tuple(value.split(",") if isinstance(value, str) else np.ravel(value).tolist())
    with private_generators():
        return open_graph(place, GraphFlags(**given), ema=ema)


def _open_described(inference: object, place: Path, ema: bool, flags: dict[str, Any]) -> Model:
    stored = read_newest(place, flags.pop("restore_step", None))
    recorded, recorded_absl = recorded_flags(stored.path) if callable(inference) or absl_flags() else ({}, {})
    if not callable(inference):
        recorded_absl.pop("batch_size", None)  # the description has its own, which a net of fixed size must match
    given_absl = {name: value for name, value in flags.items() if name in absl_flags()}
    others = [name for name in flags if name not in given_absl and name != "allow_unused_tensors"]
    with absl_flags_set_to(absl_changes(recorded_absl) | given_absl):
        if callable(inference):
            _refuse([name for name in others if recorded and name not in recorded], "a run that has no such flag")
            inference = inference(SimpleNamespace(**recorded | flags))
        else:
            _refuse(others, "a model that `inference` describes")

        if not isinstance(inference, Inference):
            raise UsageError(f"inference must be an lt.Inference, or a function that returns one, not {inference!r}.")
        return Trained(inference, stored, ema, flags.get("allow_unused_tensors", False)).open()


def _open_ours(model: str, place: Path, flags: dict[str, Any]) -> Model:
    if model not in MODELS:
        raise UsageError(f"there is no model {model!r}. Choose from {', '.join(MODELS)}.")
    kind = recipe_of(model)
    classes = (Weights, kind.spec.settings_type)
    known = {setting.name for settings in classes for setting in flags_of(settings)}
    _refuse([name for name in flags if name not in known], model)

    values = with_model_code(kind.spec.original, FlagValues(flags), classes)
    _, trained = load_model(kind, values, str(place))
    return trained.open()


def _model_at(place: Path) -> str:
    """As the run says, or else as the tensors of an old checkpoint show."""
    newest = find.candidates(place)[0]
    run = descriptions.read(newest.parent)
    if run.get("model") in MODELS:
        return run["model"]

    if not run:
        stored = read_newest(place)
        for kind in map(recipe_of, MODELS):
            if kind.recognise(unpacked(kind, stored).tensors) is not None:
                return kind.spec.name
    raise UsageError(
        f"nothing shows {newest} to be of {', '.join(MODELS)}. For your own model, pass its description, as in "
        "lt.load(path, inference), or load its export. For one of ours with an edited net, pass model= too. "
        "To use the graph in its .meta file, pass input_tensor= and output_tensors=."
    )


def _refuse(arguments: list[str], model: str) -> None:
    if arguments:
        raise UsageError(f"{listing(arguments)} cannot be given for {model}.")
