"""Telling what kind of thing lies at a path."""

from pathlib import Path

from ...checkpoints import find, state_file
from .checkpoints import describe_checkpoints
from .code import describe_code
from .data import describe_file
from .findings import Findings
from .folders import describe_folder


def describe(path: Path) -> Findings:
    if path.is_dir():
        yield from describe_folder(path)
    elif find.is_checkpoint(path) or not path.exists() or path.name == state_file.NAME:
        yield from describe_checkpoints(lambda: find.candidates(path)[:1])
    elif path.suffix == ".py":
        yield from describe_code(path.parent, [path])
    else:
        yield from describe_file(path)
