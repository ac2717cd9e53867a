"""Describing a folder: its run, its checkpoints and its data files."""

from pathlib import Path

from ...checkpoints import find
from ...console import counted, listing
from ...errors import Failure
from ...runs import description, names
from .checkpoints import describe_checkpoints
from .data import describe_curve, describe_file, is_named_like_data
from .findings import Findings, guarded


def describe_folder(folder: Path) -> Findings:
    run = description.read(folder)
    has_checkpoints = bool(find.in_folder(folder))
    has_losses = names.has_losses(folder)
    data_files = sorted(path for path in folder.iterdir() if is_named_like_data(path) and path.is_file())
    if not (run or has_checkpoints or has_losses or data_files):
        subfolders = sorted(path.name for path in folder.iterdir() if path.is_dir())
        advice = f" Try its folders: {listing(subfolders)}." if subfolders else ""
        raise Failure(f"{folder} holds no checkpoint, run or data file.{advice}")

    if run:
        model = run.get("model") or "a user's own model"
        towers = counted(run.get("towers", 1), "tower")
        yield f"{folder}: a run of {model} on {towers}, format {run['format_version']}"
    elif has_checkpoints or has_losses:
        yield f"{folder}: a legacy run folder"
    yield from _check_state_file(folder)

    if has_losses:
        yield from guarded(describe_curve(folder))
    yield from describe_checkpoints(lambda: find.in_folder(folder))
    for path in data_files:
        yield from guarded(describe_file(path))


def _check_state_file(folder: Path) -> Findings:
    latest = find.named_as_latest(folder)
    if not latest or find.files_of(folder / latest):
        return
    # A live run names a newer checkpoint before it prunes this one.
    if find.named_as_latest(folder) == latest:
        yield Failure(f"the `checkpoint` file names {latest}, which is not here.")
