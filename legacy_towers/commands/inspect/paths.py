"""Telling what kind of thing lies at a path."""

from pathlib import Path

from ...checkpoints import find, state_file
from ...checkpoints.model_files import ModelFile, identify
from ...checkpoints.read import read
from ...console import counted
from ...inference.export import find_export
from .checkpoints import describe_checkpoints
from .code import describe_code
from .data import describe_file
from .findings import Caveat, Findings
from .folders import describe_folder


def describe(path: Path) -> Findings:
    if model_file := _model_file_at(path):
        yield from _describe_model_file(model_file)
    elif path.is_dir():
        yield from describe_folder(path)
    elif find.is_checkpoint(path) or not path.exists() or path.name == state_file.NAME:
        yield from describe_checkpoints(lambda: find.candidates(path)[:1])
    elif path.suffix == ".py":
        yield from describe_code(path.parent, [path])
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
    yield Caveat("  inspect does not run a model, so it may have damage that only opening it shows")

    weights = found.path / "variables"
    if weights.is_dir() and any(weights.iterdir()):
        tensors = read(weights / "variables").tensors
        yield f"  {counted(len(tensors), 'stored tensor')} can be read"
