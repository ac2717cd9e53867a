"""Describing checkpoints, which a live run may be saving or pruning meanwhile."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...checkpoints import find, matching
from ...checkpoints.policy import CheckpointPolicy
from ...checkpoints.read import Checkpoint, read
from ...checkpoints.resuming import graph_beside, with_its_step
from ...console import listing
from ...errors import Failure
from ...inference.net import Net
from ...recipes import MODELS, loading, recipe_of
from ...recipes.base import Recipe
from ...recipes.flag_values import FlagValues, as_typed
from ...recipes.user_code.repository import UserRepository
from ...runs.description import Description
from ...runs.provenance import is_being_saved
from ...towers import ema
from .findings import Caveat, Findings, guarded, next_step
from .graphs import describe_graph_beside

# A prune removes one checkpoint's files one after another, and is over long before this.
_SECONDS_TO_SETTLE = 0.2
_MOST_LISTINGS = 20


class _Stored(NamedTuple):
    checkpoint: Checkpoint
    version: str


def describe_checkpoints(newest_first: Callable[[], list[Path]]) -> Findings:
    """Reads each one through. The newest whole one is also matched with the models."""
    seen: set[Path] = set()
    is_matched = False
    for _ in range(_MOST_LISTINGS):
        unseen = [path for path in newest_first() if path not in seen]
        seen.update(unseen)
        for path in unseen:
            stored = _read_unless_busy(path)
            if not isinstance(stored, _Stored):
                yield stored
                continue
            yield from _contents(stored, is_newest=not is_matched)
            if not is_matched:
                yield from guarded(_match(stored.checkpoint))
                yield from guarded(describe_graph_beside(stored.checkpoint))
                is_matched = True

        # If a fast run has pruned them all, it has saved newer ones.
        if is_matched or not unseen:
            return


def _read_unless_busy(path: Path) -> _Stored | str | Failure:
    """The checkpoint, or the finding that says why not."""
    with suppress(Failure, FileNotFoundError):
        return _read(path)

    time.sleep(_SECONDS_TO_SETTLE)
    if is_being_saved(path):
        return f"{path}: is being saved; if that run was killed, resuming it finishes the save"
    try:
        return _read(path)
    except (Failure, FileNotFoundError) as error:
        time.sleep(_SECONDS_TO_SETTLE)
        if not find.files_of(path):
            return f"{path}: was pruned while it was being read, so its run is still training"
        return Failure(str(error))


def _read(path: Path) -> _Stored:
    version = "V1" if find.is_v1(path) else "V2"
    return _Stored(read(path), version)


def _contents(stored: _Stored, *, is_newest: bool) -> Findings:
    checkpoint = stored.checkpoint
    tensors = checkpoint.tensors
    values = sum(value.size for value in tensors.values())
    resumed = with_its_step(checkpoint, CheckpointPolicy(), graph_beside(checkpoint) if is_newest else None)
    size = f"{len(tensors)} tensors, {values:,} values"
    yield f"{checkpoint.path}: a {stored.version} checkpoint at step {resumed.step}, {size}"
    if resumed.step_variable != checkpoint.step_variable:
        cause = "its global_step did not count the steps" if checkpoint.step_variable else "it has no global_step"
        yield f"  {cause}, so resuming takes its tensor {resumed.step_variable!r} for the step"

    broken = [name for name, value in tensors.items() if value.dtype.kind == "f" and not np.isfinite(value).all()]
    if broken:
        yield Failure(f"{checkpoint.path} has NaN or infinite values in {listing(sorted(broken))}.")


def _match(stored: Checkpoint) -> Findings:
    weights = matching.weights_only(stored.tensors)
    extras = stored.tensors.keys() - weights.keys()
    has_slots = any(matching.is_optimizer_state(name, stored.tensors) for name in extras)
    has_averages = any(map(ema.is_average, extras))
    yield f"  optimizer slots: {_yes_or_no(has_slots)}; EMA weights: {_yes_or_no(has_averages)}"

    # A run with the user's own net says so in its recorded flags.
    for kind in map(recipe_of, MODELS):
        recorded = _run_of(kind, stored).get("flags", {})
        if kind.spec.original and recorded.get("net_digest"):
            folder = recorded["model_code"]
            yield (
                f"  it is a {kind.spec.name} checkpoint, trained with the net "
                f"in the folder {folder}, which inspect does not run"
            )
            if not UserRepository(kind.spec.original, [Path(folder)]).model:
                yield Caveat(
                    f"  seen from here, {folder} has no such net; "
                    "replace FOLDER below with the place where that code is now"
                )
                folder = "FOLDER"
            yield next_step(
                "score it", "evaluate", kind.spec.name, f"--checkpoint={stored.path}", f"--model_code={folder}"
            )
            return

    # Most others are known by their tensors.
    for kind in map(recipe_of, MODELS):
        checkpoint = loading.unpacked(kind, stored)
        implied = kind.recognise(checkpoint.tensors)
        if implied is not None:
            yield from _fit(kind, stored, implied)
            return

    # A model need not know its tensors, since its runs name it.
    for kind in map(recipe_of, MODELS):
        if _run_of(kind, stored):
            yield from _fit(kind, stored, {})
            return

    yield f"  it is a model of your own, not a built-in one ({', '.join(MODELS)}); it holds {listing(sorted(weights))}"
    yield "  your script can restore it, under `legacy-towers run SCRIPT` or as a port"
    yield next_step("compare it with another checkpoint", "compare", stored.path, "OTHER")


def _run_of(kind: type[Recipe[Any]], stored: Checkpoint) -> Description:
    return kind.from_flags(FlagValues()).provenance(stored.path).run


def _fit(kind: type[Recipe[Any]], stored: Checkpoint, implied: dict[str, Any]) -> Findings:
    checkpoint = loading.unpacked(kind, stored)
    source = kind.from_flags(FlagValues()).provenance(checkpoint.path)
    recipe = kind.from_flags(loading.with_implied_flags(kind, FlagValues(), stored, source))
    if source.remark:
        yield f"  {loading.remark_on(source, recipe)}"

    model = f"{kind.spec.name} {as_typed(implied)}".strip()
    mismatch = recipe.mismatch(Net(recipe.inference()), checkpoint)
    fits = not (mismatch.missing or mismatch.reshaped or mismatch.unused)
    if kind.net_library and not source.run:
        yield f"  it holds one of {kind.net_library}'s stock nets, which any program may have trained"
        if not fits:
            yield f"  it differs from {model}, where {mismatch}"
            yield (
                "  a port can start from its weights, with --init_checkpoint; "
                "to resume training, use the script that wrote it"
            )
            return

    evaluate = ["evaluate", kind.spec.name, f"--checkpoint={checkpoint.path}"]
    if fits:
        yield f"  it fits {model}"
        yield next_step("score it", *evaluate)
        yield next_step("read images", "predict", kind.spec.name, "IMAGES", f"--checkpoint={checkpoint.path}")
    else:
        yield Failure(f"it looks like {model}, but {mismatch}. `evaluate` needs the flags that it was trained with.")
        if kind.spec.original and kind.spec.original.net:
            yield next_step("score it with your edited copy of the original's net", *evaluate, "--model_code=FOLDER")
        if not mismatch.missing and not mismatch.reshaped:
            yield next_step(
                "score it without the unused tensors, though answers may be wrong", *evaluate, "--allow_unused_tensors"
            )

    for remark in kind.remarks(checkpoint.tensors):
        yield f"  {remark}"


def _yes_or_no(condition: bool) -> str:
    return "yes" if condition else "no"
