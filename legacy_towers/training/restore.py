"""Giving every variable its first value: from a checkpoint, from its initialiser, or from worker 0."""

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import matching, resuming
from ..checkpoints.read import Checkpoint, Tensors
from ..console import listing, note, warn
from ..distributed.job import Job
from ..options import Options
from ..towers import names
from ..towers.step import BuiltStep
from ..towers.variables import GLOBAL_STEP, all_variables, by_name, in_scopes
from .origin import Origin

Variables = dict[str, tf.Variable]


def restore(session: tf.Session, step: BuiltStep, origin: Origin, options: Options, job: Job) -> None:
    """Worker 0 reads the checkpoint, if there is one, and sends the others their state."""
    values = _stored_values(step, origin, options, job.size)
    values[GLOBAL_STEP] = np.array(origin.step)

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


def _stored_values(step: BuiltStep, origin: Origin, options: Options, workers: int) -> Tensors:
    """The checkpoint's tensors that are to be loaded, by their variables' names."""
    if not origin.checkpoint:
        return {}
    variables = all_variables(tf.get_default_graph()) | step.tower_variables(workers)
    matched = resuming.match(origin.checkpoint, origin.graph, origin.policy, step, variables)
    checkpoint = matched.checkpoint
    _announce(matched)

    if not origin.resumed_from:
        return _to_warm_start(checkpoint, step, workers, options)
    refuse_unused = origin.policy.strict and not options.allow_unused_tensors
    return _to_resume(checkpoint, variables, step, workers, refuse_unused=refuse_unused)


def _announce(matched: resuming.Matched) -> None:
    name = matched.checkpoint.path.name
    if matched.by_order:
        pairs = listing((f"{old} as {new}" for old, new in matched.by_order.items()), 3)
        warn(f"{name} has other names, so order and shape decide: it restores {pairs}. --verify checks that pairing.")
    if matched.counted:
        note(f"{name} lacks the counter {listing(matched.counted, 2)}: it is set from the step")


def _to_resume(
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
    _note_what_starts_afresh(checkpoint, ordinary, step, workers)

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
        note(f"{outcome} ({listing(sorted(variables), 1)}): {checkpoint.path.name} {cause}")
    return {}


def _note_what_starts_afresh(checkpoint: Checkpoint, variables: Variables, step: BuiltStep, workers: int) -> None:
    tensors = checkpoint.tensors
    absent = {name for name in variables.keys() - tensors.keys() if not name.startswith(names.OWN_SCOPE)}
    absent.discard(GLOBAL_STEP)
    averages = absent & step.averages.names if step.averages else set()
    statistics = absent & {*step.builder.model_variables, *step.tower_variables(workers)}
    outcomes = {
        "the optimizer starts afresh": absent - averages - statistics,
        "the moving averages start from the weights": averages,
        "they take their initial values": statistics,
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


def _to_warm_start(checkpoint: Checkpoint, step: BuiltStep, workers: int, options: Options) -> Tensors:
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
