"""Where a run starts: a checkpoint to resume, weights to start from, or nothing."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ..checkpoints import find
from ..checkpoints.meta import SavedGraph
from ..checkpoints.policy import DEFAULT_PREFIX, CheckpointPolicy
from ..checkpoints.read import Checkpoint, read_first_whole, read_newest
from ..checkpoints.resuming import graph_beside, with_its_step
from ..console import listing, note, warn
from ..errors import Failure
from ..options import Options
from ..towers.variables import GLOBAL_STEP
from .flag_rules import check_restore_flags


@dataclass(frozen=True)
class Origin:
    """`policy` is the script's, with what it left open taken from the run that is resumed.

    `graph` is what an old script saved beside the checkpoint to resume.
    """

    policy: CheckpointPolicy
    checkpoint: Checkpoint | None = None
    resumed_from: Path | None = None
    graph: SavedGraph | None = None

    @property
    def step(self) -> int:
        return self.checkpoint.step if self.checkpoint and self.resumed_from else 0


def choose(folder: Path, options: Options, policy: CheckpointPolicy) -> Origin:
    check_restore_flags(options)
    unnumbered: list[Path] = []
    if policy.prefix is None:
        policy, unnumbered = _adopt_old_names(folder, options, policy)
    prefix = policy.prefix_in(folder)

    candidates = (_to_resume(prefix, options) or unnumbered) if options.restore else []
    if candidates:
        return _resume(candidates, policy)

    looked = f"looked in {prefix.parent} for {prefix.name}-N" if options.restore else "--norestore"
    note(f"starting afresh; {looked}")
    others = find.in_folder(prefix.parent) if options.restore else []
    if others:
        warn(f"{prefix.parent} holds checkpoints under other names, which are not resumed: {listing(others, 3)}")
    if not options.init_checkpoint:
        return Origin(policy)
    checkpoint = read_newest(Path(options.init_checkpoint))
    note(f"starting weights from {checkpoint.path}")
    return Origin(policy, with_its_step(checkpoint, policy))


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


def _to_resume(prefix: Path, options: Options) -> list[Path]:
    if options.restore_step is not None:
        return find.candidates(prefix, options.restore_step)
    series = find.series(prefix)
    named = find.named_as_latest(prefix.parent) if series else None
    if named in [path.name for path in series[1:]]:
        note(f"the `checkpoint` file names {named}, but {series[0].name} is later; --restore_step chooses")
    return series


def _resume(candidates: list[Path], policy: CheckpointPolicy) -> Origin:
    try:
        stored = read_first_whole(candidates)
    except Failure as failure:
        raise Failure(f"{failure} Choose another with --restore_step, or start afresh with --norestore.") from None
    graph = graph_beside(stored)
    checkpoint = with_its_step(stored, policy, graph)
    if checkpoint.step_variable not in (stored.step_variable, policy.step_variable):
        note(f"the tensor {checkpoint.step_variable!r} of {checkpoint.path.name} is taken for the step")
    note(f"resuming from {checkpoint.path} at step {checkpoint.step}")
    policy = replace(
        policy,
        step_variable=policy.step_variable or checkpoint.step_variable,
        step_dtype=policy.step_dtype or checkpoint.step_dtype,
    )
    return Origin(_numbered_like(checkpoint, policy), checkpoint, checkpoint.path, graph)


def _numbered_like(checkpoint: Checkpoint, policy: CheckpointPolicy) -> CheckpointPolicy:
    """`saver.save(..., global_step=step_variable)` named a checkpoint by the steps done, and we follow it.

    Under the default names we do not, since programs rely on what the number in `model.ckpt-N` means.
    """
    has_own_names = policy.prefix not in (None, DEFAULT_PREFIX) or policy.step_variable != GLOBAL_STEP
    counts_steps_done = checkpoint.step_variable and find.number_of(checkpoint.path) == checkpoint.step
    if policy.numbered_from is None and has_own_names and counts_steps_done:
        return replace(policy, numbered_from=1, counts_from=1)
    return policy
