"""Where a run starts: a checkpoint to resume, weights to start from, or nothing."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import find, matching
from ..checkpoints.layout import with_current_names
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import GLOBAL_STEP, OWN_SCOPE, Checkpoint, Tensors, read_first_whole, read_newest
from ..console import listing, note, warn
from ..errors import Failure, UsageError
from ..options import Options
from ..runs.folder import RunFolder
from .hooks import StepGraph


@dataclass(frozen=True)
class Origin:
    checkpoint: Checkpoint | None = None
    resumed_from: Path | None = None

    @property
    def step(self) -> int:
        return self.checkpoint.step if self.checkpoint and self.resumed_from else 0


def choose(folder: RunFolder, options: Options, conventions: CheckpointPolicy) -> Origin:
    def unpacked(checkpoint: Checkpoint) -> Checkpoint:
        checkpoint = replace(checkpoint, tensors=conventions.layout.unstack(checkpoint.tensors))
        return conventions.migrate(checkpoint) if conventions.migrate else checkpoint

    if options.restore_step is not None and not options.restore:
        raise UsageError("--restore_step and --norestore contradict each other.")
    own = find.series(folder.prefix) if options.restore else []
    if options.restore_step is not None:
        own = find.candidates(folder.prefix, options.restore_step)
    elif own and (named := find.named_as_latest(folder.prefix.parent)) in [path.name for path in own[1:]]:
        note(f"the `checkpoint` file names {named}, but {own[0].name} is later; --restore_step chooses")
    if own:
        try:
            checkpoint = read_first_whole(own)
        except Failure as failure:
            raise Failure(f"{failure} Choose another with --restore_step, or start afresh with --norestore.") from None
        note(f"resuming from {checkpoint.path} at step {checkpoint.step}")
        return Origin(unpacked(checkpoint), checkpoint.path)

    looked = f"looked in {folder.prefix.parent} for {folder.prefix.name}-N" if options.restore else "--norestore"
    note(f"starting afresh; {looked}")
    if options.restore and (others := find.in_folder(folder.prefix.parent)):
        warn(f"{folder.prefix.parent} holds checkpoints under other names, which are not resumed: {listing(others, 3)}")
    if not options.init_checkpoint:
        return Origin()
    checkpoint = read_newest(Path(options.init_checkpoint))
    note(f"starting weights from {checkpoint.path}")
    return Origin(unpacked(checkpoint))


def load(session: tf.Session, graph: StepGraph, origin: Origin, options: Options) -> None:
    """Gives every variable its first value."""
    variables = matching.by_name(tf.global_variables())
    model = matching.by_name(graph.model_variables)
    values: Tensors = {}
    if origin.checkpoint:
        stored = replace(origin.checkpoint, tensors=with_current_names(origin.checkpoint.tensors, but=variables))
        values = _to_resume(stored, variables, model) if origin.resumed_from else _to_warm_start(stored, model, options)

    # These are built before anything runs: the Session copies the whole graph each time it has grown.
    afterwards = [tf.local_variables_initializer(), tf.tables_initializer()]
    unset = [
        name for name in variables if name.endswith(matching.EMA_SUFFIX) and name not in values and name not in model
    ]
    for name in unset:
        average, weight = variables.pop(name), variables[name.removesuffix(matching.EMA_SUFFIX)]
        afterwards.append(average.assign(weight, read_value=False))
    matching.initialize(session, variables, values | {GLOBAL_STEP: np.array(origin.step)})
    session.run(afterwards)


def _to_resume(checkpoint: Checkpoint, variables: dict[str, tf.Variable], model: dict[str, tf.Variable]) -> Tensors:
    tensors = checkpoint.tensors
    mismatch = matching.mismatch(tensors, variables, (name for name in model if model[name].trainable))
    mismatch.refuse_if_unfit(
        checkpoint.path,
        "Pass the flags that it was trained with; or, in a new run folder, start from it with "
        "--init_checkpoint and --checkpoint_exclude_scopes.",
    )
    if mismatch.unused:
        warn(f"{checkpoint.path}: {mismatch}. Check that the flags are those it was trained with.")
    absent = [name for name in variables if name not in tensors and not name.startswith((OWN_SCOPE, GLOBAL_STEP))]
    averages = [name for name in absent if name.endswith(matching.EMA_SUFFIX)]
    statistics = [name for name in absent if name in model]
    for names, outcome in (
        (sorted(set(absent) - {*averages, *statistics}), "the optimizer starts afresh"),
        (averages, "the moving averages start from the weights"),
        (statistics, "they take their initial values"),
    ):
        if names:
            note(f"{checkpoint.path.name} lacks {listing(names, 2)}: {outcome}")
    return tensors


def _to_warm_start(checkpoint: Checkpoint, model: dict[str, tf.Variable], options: Options) -> Tensors:
    left_out = matching.in_scopes(model, options.checkpoint_exclude_scopes, "checkpoint_exclude_scopes")
    wanted = {name: variable for name, variable in model.items() if name not in left_out}
    tensors = {name: value for name, value in matching.weights_only(checkpoint.tensors).items() if name not in left_out}
    mismatch = matching.mismatch(tensors, wanted, (name for name in wanted if wanted[name].trainable))
    mismatch.refuse_if_unfit(checkpoint.path, "Leave those scopes out with --checkpoint_exclude_scopes.")
    if mismatch.unused:
        note(f"{checkpoint.path}: {mismatch}")
    return {name: value for name, value in tensors.items() if name in wanted}
