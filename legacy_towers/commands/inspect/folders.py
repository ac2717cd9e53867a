"""Describing a folder: its run, its checkpoints and its data files."""

import os
from pathlib import Path

from ...checkpoints import find, state_file
from ...console import counted, listing
from ...errors import Failure
from ...runs import description, names
from .checkpoints import describe_checkpoints
from .code import describe_code, python_files
from .data import describe_curve, describe_file, is_named_like_data
from .findings import Findings, guarded, next_step


def describe_folder(folder: Path) -> Findings:
    run = description.read(folder)
    has_checkpoints = bool(find.in_folder(folder))
    has_losses = names.has_losses(folder)
    data_files = sorted(path for path in folder.iterdir() if is_named_like_data(path) and path.is_file())
    has_contents = bool(run or has_checkpoints or has_losses or data_files)
    subfolders = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))

    # A run folder or a data folder is not searched for code, which is slow where there are a million images.
    code_files = python_files(folder) if not has_contents or any(folder.glob("*.py")) else []
    if code_files:
        yield from guarded(describe_code(folder, code_files))
        for subfolder in filter(_has_state_file, subfolders):
            yield next_step(f"see the run in {subfolder.name}", "inspect", subfolder)
    elif not has_contents:
        advice = f" Try its folders: {listing(path.name for path in subfolders)}." if subfolders else ""
        raise Failure(f"{folder} holds no checkpoint, run, data file or Python code.{advice}")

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


def _has_state_file(folder: Path) -> bool:
    return os.path.isfile(folder / state_file.NAME)


def _check_state_file(folder: Path) -> Findings:
    latest = find.named_as_latest(folder)
    if not latest or find.files_of(folder / latest):
        return
    # A live run names a newer checkpoint before it prunes this one.
    if find.named_as_latest(folder) == latest:
        yield Failure(f"the `checkpoint` file names {latest}, which is not here.")
