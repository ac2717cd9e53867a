"""A recipe for an existing run: its recorded settings, its checkpoint, and the code that it was trained with."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .._tf import patches
from ..checkpoints import find, layout
from ..checkpoints.read import Checkpoint, read_newest
from ..console import note, warn
from ..errors import Failure
from ..inference.trained import Trained
from ..runs.description import Description
from ..runs.provenance import Provenance
from .base import R, Recipe
from .flag_values import FlagValues, as_typed
from .settings import Weights
from .user_code.model_code import check_net, with_recorded_code


def load_model(kind: type[R], values: FlagValues, path: str | None = None) -> tuple[R, Trained]:
    """Reads the checkpoint at `path`, or the one that the flags name, and makes the recipe that it calls for."""

    def place(tried: FlagValues) -> Path:
        return Path(path or tried.settings(Weights).checkpoint or kind.from_flags(tried).run_folder)

    def run_at(tried: FlagValues) -> Description:
        recipe = kind.from_flags(tried)
        try:
            newest = find.candidates(place(tried), recipe.settings.restore_step)[0]
        except Failure:
            return {}
        return recipe.provenance(newest).run

    values = with_recorded_code(kind.spec.settings_type, values, run_at)
    asked = kind.from_flags(values)
    stored = read_newest(place(values), asked.settings.restore_step)
    source = asked.provenance(stored.path)

    # The settings, and the net that they make.
    values = with_implied_flags(kind, values, stored, source)
    recipe = kind.with_code(values)
    check_net(recipe.settings, values, source.run)
    if source.remark:
        warn(remark_on(source, recipe))
    patches.TENSOR_FLOAT_32(recipe.settings.tensor_float_32)

    trained = recipe.trained(stored, ema=values.settings(Weights).ema)
    trained.announce()
    return recipe, trained


def unpacked(kind: type[Recipe[Any]], stored: Checkpoint) -> Checkpoint:
    """Under the names of the built-in net."""
    return replace(stored, tensors=layout.unpack(stored.tensors, kind.checkpoint_policy))


def with_implied_flags(
    kind: type[Recipe[Any]], values: FlagValues, stored: Checkpoint, source: Provenance
) -> FlagValues:
    """A net's flag that was not given comes from the tensors, or else from the run that wrote them."""
    implied = _net_flags(kind, source.run)
    implied |= kind.recognise(unpacked(kind, stored).tensors) or {}

    overruled = {}
    for name, constant in values.constants.items():
        if name not in values.given and implied.get(name, constant) != constant:
            overruled[name] = implied[name]
    if overruled:
        note(f"{stored.path} was trained with {as_typed(overruled)}, and that overrides your files' constants")
    return replace(values, implied={**values.implied, **implied})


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
    flags = run["flags"] if run.get("model") == kind.spec.name else {}
    return {name: flags[name] for name in kind.spec.net_flags if name in flags}
