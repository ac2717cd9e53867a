"""Opening a recipe's checkpoint, with the settings that it was trained with."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..checkpoints import layout
from ..checkpoints.read import Checkpoint, read_newest
from ..console import note, warn
from ..runs.description import Description
from ..runs.provenance import Provenance
from ..towers import ema
from .base import Recipe
from .flag_values import FlagValues, as_typed
from .inference import Model
from .settings import Weights


def load_model(kind: type[Recipe[Any]], values: FlagValues, path: str | None = None) -> Model[Any]:
    """Opens the checkpoint at `path`, or the one that the flags name."""
    weights = values.settings(Weights)
    asked = kind.from_flags(values)
    stored = read_newest(Path(path or weights.checkpoint or asked.run_folder), asked.settings.restore_step)

    checkpoint = unpacked(kind, stored)
    if weights.ema:
        checkpoint = replace(checkpoint, tensors=ema.averaged_weights(checkpoint.tensors, checkpoint.path))

    source = asked.provenance(checkpoint.path)
    recipe = recipe_for(kind, values, checkpoint, source)
    if source.remark:
        warn(remark_on(source, recipe))

    tf.config.experimental.enable_tensor_float_32_execution(recipe.settings.tensor_float_32)
    which_weights = ", EMA weights" if weights.ema else ""
    note(f"using {checkpoint.path} at step {checkpoint.step}{which_weights}")
    return Model(recipe, checkpoint)


def unpacked(kind: type[Recipe[Any]], stored: Checkpoint) -> Checkpoint:
    return replace(stored, tensors=layout.unpack(stored.tensors, kind.checkpoint_policy))


def recipe_for(kind: type[Recipe[Any]], values: FlagValues, checkpoint: Checkpoint, source: Provenance) -> Recipe[Any]:
    """A net's flag that was not given comes from the tensors, or else from the run that wrote them."""
    recorded = _net_flags(kind, source.run)
    implied = kind.formats.recognise(checkpoint.tensors) or {}
    return kind.from_flags(values.with_defaults(**recorded | implied))


def remark_on(source: Provenance, recipe: Recipe[Any]) -> str:
    """The provenance's remark, and the flags to pass if the settings that were left aside do apply."""
    left_aside = {}
    for name, value in _net_flags(type(recipe), source.ignored).items():
        recorded = tuple(value) if isinstance(value, list) else value
        if recorded not in (None, (), getattr(recipe.settings, name)):
            left_aside[name] = recorded
    if not left_aside:
        return source.remark
    return f"{source.remark} If it was trained with them too, pass {as_typed(left_aside)}"


def _net_flags(kind: type[Recipe[Any]], run: Description) -> dict[str, Any]:
    flags = run["flags"] if run.get("model") == kind.name else {}
    return {name: flags[name] for name in kind.net_flags if name in flags}
