"""Telling what kind of thing lies at a path, and describing a folder or a model's file."""

import os
from pathlib import Path

from ...checkpoints import find
from ...checkpoints.model_files import OPEN_GRAPH, ModelFile, identify
from ...checkpoints.read import read
from ...console import counted, listing
from ...errors import Failure
from ...inference.export import find_export
from ...runs import description, names
from .checkpoints import describe_checkpoints
from .code import describe_code, describe_entry_point
from .code.repository import KINDS, files_under
from .data import describe_curve, describe_file, is_named_like_data
from .findings import Caveat, Findings, guarded, next_step
from .graphs import describe_graph_file

_READMES = ("README", "README.md", "README.rst", "README.txt")


def describe(path: Path) -> Findings:
    if model_file := _model_file_at(path):
        yield from _describe_model_file(model_file)
    elif path.is_dir():
        yield from _describe_folder(path)
    elif find.is_checkpoint(path) or not path.exists() or path.name == find.STATE_FILE:
        yield from describe_checkpoints(lambda: find.candidates(path)[:1])
    elif path.suffix in KINDS:
        yield from describe_entry_point(path)
    else:
        yield from describe_file(path)


def _model_file_at(path: Path) -> ModelFile | None:
    """A run folder may hold an export too, and then means its checkpoints, as it does to `lt.load`."""
    has_checkpoints = find.in_folder(path) if path.is_dir() else find.is_checkpoint(path)
    if has_checkpoints or any(path.glob("*.py")):
        return None
    return identify(find_export(path) or path)


def _describe_model_file(found: ModelFile) -> Findings:
    yield f"{found.path}: {found.kind}"
    yield f"  {found.advice}"
    if found.advice == OPEN_GRAPH:
        yield from guarded(describe_graph_file(found.path))
    yield Caveat("  inspect does not run a model, so it may have damage that only opening it shows")

    weights = found.path / "variables"
    if weights.is_dir() and any(weights.iterdir()):
        tensors = read(weights / "variables").tensors
        yield f"  {counted(len(tensors), 'stored tensor')} can be read"


def _describe_folder(folder: Path) -> Findings:
    run = description.read(folder)
    has_checkpoints = bool(find.in_folder(folder))
    has_losses = names.has_losses(folder)
    data_files = sorted(path for path in folder.iterdir() if is_named_like_data(path) and path.is_file())
    has_contents = bool(run or has_checkpoints or has_losses or data_files)
    subfolders = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))

    # A run folder or a data folder is not searched for code, which is slow where there are a million images.
    may_have_code = not has_contents or any(path.suffix in KINDS or path.name in _READMES for path in folder.iterdir())
    if may_have_code and any(file.suffix in (".py", ".ipynb") for file in files_under(folder)):
        yield from guarded(describe_code(folder))
        for subfolder in filter(_has_state_file, subfolders):
            yield next_step(f"see the run in {subfolder.name}", "inspect", subfolder)
    elif not has_contents:
        raise Failure(f"{folder} itself holds no checkpoint, run, data file or Python code.{_where_else(subfolders)}")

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


def _where_else(subfolders: list[Path]) -> str:
    if runs := list(filter(_has_state_file, subfolders)):
        command = next_step(f"see the run in {runs[0].name}", "inspect", runs[0])
        return f" There are checkpoints in {listing(path.name for path in runs)}.\n{command}"
    return f" Try its folders: {listing(path.name for path in subfolders)}." if subfolders else ""


def _has_state_file(folder: Path) -> bool:
    return os.path.isfile(folder / find.STATE_FILE)


def _check_state_file(folder: Path) -> Findings:
    latest = find.named_as_latest(folder)
    if not latest or find.files_of(folder / latest):
        return
    # A live run names a newer checkpoint before it prunes this one.
    if find.named_as_latest(folder) == latest:
        yield Failure(f"the `checkpoint` file names {latest}, which is not here.")
