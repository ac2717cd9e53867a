"""Where a run starts, and giving every variable its first value: from a checkpoint, its initialiser, or worker 0."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import find, matching, resuming
from ..checkpoints.meta import SavedGraph
from ..checkpoints.policy import DEFAULT_PREFIX, CheckpointPolicy
from ..checkpoints.read import Checkpoint, Tensors, read_first_whole, read_newest
from ..console import listing, note, warn
from ..distributed.job import Job
from ..errors import Failure
from ..options import Options
from ..towers import names
from ..towers.step import BuiltStep
from ..towers.variables import GLOBAL_STEP, all_variables, by_name, in_scopes
from .flag_rules import check_restore_flags

Variables = dict[str, tf.Variable]


@dataclass(frozen=True)
class RestoreSource:
    """What a run starts from: a checkpoint to resume, weights for a warm start, or nothing.

    Attributes:
        policy: The script's, with what it left open taken from the run that is resumed.
        resumed_from: The checkpoint's path, unless this is a warm start.
        graph: What an old script saved beside the checkpoint to resume.
    """

    policy: CheckpointPolicy
    checkpoint: Checkpoint | None = None
    resumed_from: Path | None = None
    graph: SavedGraph | None = None

    @property
    def step(self) -> int:
        return self.checkpoint.step if self.checkpoint and self.resumed_from else 0


def find_source(folder: Path, options: Options, policy: CheckpointPolicy) -> RestoreSource:
    """Reads the checkpoint to resume or to warm-start from, and says which. It needs no graph."""
    check_restore_flags(options)
    unnumbered: list[Path] = []
    if policy.prefix is None:
        policy, unnumbered = _adopt_old_names(folder, options, policy)
    prefix = policy.prefix_in(folder)

    candidates = (_resumable(prefix, options) or unnumbered) if options.restore else []
    if candidates:
        if options.init_checkpoint:
            note(f"--init_checkpoint is not used, because {folder} has a checkpoint to resume from")
        return _resume(candidates, policy)

    looked = f"looked in {prefix.parent} for {prefix.name}-N" if options.restore else "--norestore"
    note(f"starting afresh; {looked}")
    others = find.in_folder(prefix.parent) if options.restore else []
    if others:
        warn(f"{prefix.parent} holds checkpoints under other names, which are not resumed: {listing(others, 3)}")
    if not options.init_checkpoint:
        return RestoreSource(policy)
    checkpoint = read_newest(Path(options.init_checkpoint))
    note(f"starting weights from {checkpoint.path}")
    return RestoreSource(policy, resuming.with_its_step(checkpoint, policy))


def _adopt_old_names(folder: Path, options: Options, policy: CheckpointPolicy) -> tuple[CheckpointPolicy, list[Path]]:
    """Takes the prefix from an old run in the folder. Also returns its checkpoint, if that has no number."""
    found = find.in_folder(folder)
    if not found or find.series(policy.prefix_in(folder)) or _starts_from(folder, options):
        return policy, []
    newest = found[0]
    series = find.series_name(newest)
    latest = find.named_as_latest(folder)
    is_named = latest is not None and find.series_name(Path(latest)) == series
    if find.number_of(newest) is None:
        return policy, [newest] if is_named else []
    is_alone = all(find.series_name(path) == series for path in found)
    return replace(policy, prefix=series) if series and (is_named or is_alone) else policy, []


def _starts_from(folder: Path, options: Options) -> bool:
    """Whether the checkpoints in the folder are there to be a warm start's weights."""
    if not options.init_checkpoint:
        return False
    start = Path(os.path.realpath(options.init_checkpoint))
    return Path(os.path.realpath(folder)) in (start, start.parent)


def _resumable(prefix: Path, options: Options) -> list[Path]:
    if options.restore_step is not None:
        return find.candidates(prefix, options.restore_step)
    series = find.series(prefix)
    named = find.named_as_latest(prefix.parent) if series else None
    if named in [path.name for path in series[1:]]:
        note(f"the `checkpoint` file names {named}, but {series[0].name} is later; choose one with --restore_step")
    return series


def _resume(candidates: list[Path], policy: CheckpointPolicy) -> RestoreSource:
    try:
        stored = read_first_whole(candidates)
    except Failure as failure:
        raise Failure(f"{failure} Choose another with --restore_step, or start afresh with --norestore.") from None
    graph = resuming.graph_beside(stored)
    checkpoint = resuming.with_its_step(stored, policy, graph)
    if checkpoint.step_variable not in (stored.step_variable, policy.step_variable):
        note(f"the tensor {checkpoint.step_variable!r} of {checkpoint.path.name} is taken for the step")
    note(f"resuming from {checkpoint.path} at step {checkpoint.step}")
    policy = replace(
        policy,
        step_variable=policy.step_variable or checkpoint.step_variable,
        step_dtype=policy.step_dtype or checkpoint.step_dtype,
    )
    return RestoreSource(_numbered_like(checkpoint, policy), checkpoint, checkpoint.path, graph)


def _numbered_like(checkpoint: Checkpoint, policy: CheckpointPolicy) -> CheckpointPolicy:
    """`saver.save(..., global_step=step_variable)` named a checkpoint by the steps done, and we follow it.

    Under the default names we do not, since programs rely on what the number in `model.ckpt-N` means.
    """
    has_own_names = policy.prefix not in (None, DEFAULT_PREFIX) or policy.step_variable != GLOBAL_STEP
    counts_steps_done = checkpoint.step_variable and find.number_of(checkpoint.path) == checkpoint.step
    if policy.numbered_from is None and has_own_names and counts_steps_done:
        return replace(policy, numbered_from=1, counts_from=1)
    return policy


def restore(session: tf.Session, step: BuiltStep, source: RestoreSource, options: Options, job: Job) -> None:
    """Worker 0 reads the checkpoint, if there is one, and sends the others their state."""
    values = _stored_values(step, source, options, job.size)
    values[GLOBAL_STEP] = np.array(source.step)

    # These are built before anything runs: the Session copies the whole graph each time it has grown.
    unset_averages = step.averages.names - values.keys() if step.averages else set()
    start_averages = step.averages.start_from_weights(unset_averages) if step.averages else []
    tables = tf.tables_initializer()

    variables = {name: v for name, v in all_variables(session.graph).items() if name not in unset_averages}
    matching.initialize(session, variables, values)
    session.run([start_averages, tables])

    if job.size > 1:
        for_others = {name: values[name] for name in step.tower_variables(job.size) if name in values}
        received = job.broadcast(session.run(step.shared_variables) | for_others if job.is_chief else {})
        if not job.is_chief:
            matching.assign(session, step.variables, received)


def _stored_values(step: BuiltStep, source: RestoreSource, options: Options, workers: int) -> Tensors:
    """The checkpoint's tensors that are to be loaded, by their variables' names."""
    if not source.checkpoint:
        return {}
    variables = all_variables(tf.get_default_graph()) | step.tower_variables(workers)
    matched = resuming.match(source.checkpoint, source.graph, source.policy, step, variables)
    checkpoint = matched.checkpoint
    _announce(matched)

    if not source.resumed_from:
        return _values_to_warm_start(checkpoint, step, workers, options)
    refuse_unused = source.policy.strict and not options.allow_unused_tensors
    return _values_to_resume(checkpoint, variables, step, workers, refuse_unused=refuse_unused)


def _announce(matched: resuming.Matched) -> None:
    name = matched.checkpoint.path.name
    if matched.by_order:
        pairs = listing((f"{old} as {new}" for old, new in matched.by_order.items()), 3)
        warn(
            f"{name} has other names for some variables, so order and shape decide which is which: "
            f"the trainer restores {pairs}. --verify checks that pairing."
        )
    if matched.counted:
        note(f"{name} lacks the counter {listing(matched.counted, 2)}: it is set from the step")


def _values_to_resume(
    checkpoint: Checkpoint, variables: Variables, step: BuiltStep, workers: int, *, refuse_unused: bool
) -> Tensors:
    carried = {name: v for name, v in variables.items() if name.startswith(names.CARRIED_STATE_SCOPE)}
    local_names = by_name(tf.local_variables()).keys() | step.tower_variables(workers, local=True).keys()
    local = {name: variables[name] for name in local_names}
    ordinary = {name: v for name, v in variables.items() if name not in carried and name not in local}

    model = step.builder.model_variables
    mismatch = matching.mismatch(checkpoint.tensors, ordinary, (name for name in model if model[name].trainable))
    mismatch.refuse_if_unfit(
        checkpoint.path,
        "Pass the flags that it was trained with; or, in a new run folder, start from it with "
        "--init_checkpoint and --checkpoint_exclude_scopes.",
    )
    mismatch.report_unused(checkpoint.path, refuse=refuse_unused)
    _note_what_starts_afresh(checkpoint, ordinary, step)

    values = {name: value for name, value in checkpoint.tensors.items() if name in ordinary}
    values |= _all_or_none(
        checkpoint, names.CARRIED_STATE_SCOPE, carried, "the carried state starts again from `initial`"
    )
    stored_local = {names.LOCAL_SCOPE + name: variable for name, variable in local.items()}
    local_values = _all_or_none(checkpoint, names.LOCAL_SCOPE, stored_local, "the local variables start again")
    return values | {name.removeprefix(names.LOCAL_SCOPE): value for name, value in local_values.items()}


def _all_or_none(checkpoint: Checkpoint, scope: str, variables: Variables, outcome: str) -> Tensors:
    """The tensors of a scope whose shapes and names follow the batch size and the number of towers."""
    stored = {name: value for name, value in checkpoint.tensors.items() if name.startswith(scope)}
    if stored.keys() == variables.keys() and not matching.mismatch(stored, variables, ()).reshaped:
        return stored
    if variables:
        cause = "was saved with another batch size, tower count or net" if stored else "has none saved"
        shown = sorted(name.removeprefix(scope) for name in variables if not name.endswith("/is_set"))
        note(f"{outcome} ({listing(shown, 1)}): {checkpoint.path.name} {cause}")
    return {}


def _note_what_starts_afresh(checkpoint: Checkpoint, variables: Variables, step: BuiltStep) -> None:
    tensors = checkpoint.tensors
    absent = {name for name in variables.keys() - tensors.keys() if not name.startswith(names.OWN_SCOPE)}
    absent.discard(GLOBAL_STEP)
    averages = absent & step.averages.names if step.averages else set()
    slots = {name for name in absent - averages if matching.is_optimizer_state(name, variables)}
    outcomes = {
        "the optimizer starts afresh": slots,
        "the moving averages start from the weights": averages,
        "they take their initial values": absent - averages - slots,
    }
    for outcome, lacking in outcomes.items():
        if lacking:
            note(f"{checkpoint.path.name} lacks {listing(sorted(lacking), 2)}: {outcome}")

    weights = matching.weights_only(tensors)
    dropped = [
        name for name in tensors.keys() - variables.keys() - weights.keys() if not name.startswith(names.OWN_SCOPE)
    ]
    if dropped:
        note(f"this run does not keep the slots or averages {listing(sorted(dropped), 2)} of {checkpoint.path.name}")


def _values_to_warm_start(checkpoint: Checkpoint, step: BuiltStep, workers: int, options: Options) -> Tensors:
    tower_averages = {
        name: variable
        for name, variable in step.tower_variables(workers, local=False).items()
        if not name.startswith(names.OWN_SCOPE)
    }
    model = step.builder.model_variables | tower_averages
    left_out = in_scopes(model, options.checkpoint_exclude_scopes, "--checkpoint_exclude_scopes")
    wanted = {name: variable for name, variable in model.items() if name not in left_out}
    excluded = tuple(options.checkpoint_exclude_scopes)
    tensors = {name: value for name, value in checkpoint.tensors.items() if not name.startswith(excluded)}

    mismatch = matching.mismatch(tensors, wanted, (name for name in wanted if wanted[name].trainable))
    mismatch.refuse_if_unfit(checkpoint.path, "Leave those scopes out with --checkpoint_exclude_scopes.")
    if mismatch.unused:
        note(f"{checkpoint.path}: {mismatch}")
    absent = sorted(wanted.keys() - tensors.keys())
    if absent:
        warn(f"{checkpoint.path} lacks {listing(absent, 3)}: they take their initial values.")
    return {name: value for name, value in tensors.items() if name in wanted}
