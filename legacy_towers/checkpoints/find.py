"""Which checkpoints a folder holds, judged by its own files and never by stored absolute paths."""

import re
from pathlib import Path

from ..errors import Failure

_PART = re.compile(r"\.index$|\.meta$|\.data-\d+-of-\d+$")
_NUMBER = re.compile(r"-(\d+)$")
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")


def prefix_of(file: Path) -> Path:
    return file.parent / _PART.sub("", file.name)


def number_of(checkpoint: Path) -> int | None:
    """The number that ends a checkpoint's name: the last step done, counted from 0."""
    found = _NUMBER.search(checkpoint.name)
    return int(found[1]) if found else None


def files_of(checkpoint: Path) -> list[Path]:
    """A checkpoint's files, the index first: it is the one that makes the checkpoint count."""
    folder = checkpoint.parent
    files = [f for f in folder.iterdir() if prefix_of(f) == checkpoint] if folder.is_dir() else []
    return sorted((f for f in files if f.is_file()), key=lambda file: file.suffix != ".index")


def is_single_file(path: Path) -> bool:
    """Whether this is a checkpoint in the V1 format, which is one table file."""
    if not path.is_file() or path.stat().st_size < len(_TABLE_MAGIC):
        return False
    with path.open("rb") as file:
        file.seek(-len(_TABLE_MAGIC), 2)
        return file.read() == _TABLE_MAGIC


def series(prefix: Path) -> list[Path]:
    """The checkpoints named PREFIX-NUMBER, whole or not, newest first."""
    files = prefix.parent.iterdir() if prefix.parent.is_dir() else ()
    found = {prefix_of(file) for file in files if file.is_file() and file.suffix != ".meta"}
    ours = [path for path in found if path.name != prefix.name == _NUMBER.sub("", path.name)]
    return sorted(ours, key=lambda path: number_of(path) or 0, reverse=True)


def in_folder(folder: Path) -> list[Path]:
    """Every checkpoint in a folder, newest first; the series that `checkpoint` names leads."""
    files = [file for file in folder.iterdir() if file.is_file() and file.suffix != ".meta"]
    found = {prefix_of(file) for file in files if _PART.search(file.name) or is_single_file(file)}
    leading = _NUMBER.sub("", named_as_latest(folder) or "")
    return sorted(
        found,
        key=lambda path: (_NUMBER.sub("", path.name) == leading, number_of(path) or 0, path.name),
        reverse=True,
    )


def named_as_latest(folder: Path) -> str | None:
    """The bare name of the checkpoint that the folder's `checkpoint` file calls the latest."""
    state = folder / "checkpoint"
    text = state.read_text(errors="replace") if state.is_file() else ""
    found = re.search(r'^model_checkpoint_path: *"(?:.*[/\\])?(.*)"', text, re.MULTILINE)
    return found[1] if found else None


def candidates(path: Path, number: int | None = None) -> list[Path]:
    """What a user may mean by a folder, a prefix or one of a checkpoint's files, newest first."""
    if path.name == "checkpoint" and path.is_file():
        path = path.parent
    if path.is_dir():
        found = in_folder(path)
    elif files_of(prefix_of(path)) and (number is None or not series(path)):
        found = [prefix_of(path)]
    else:
        found = series(path)
    if not found:
        raise Failure(f"there is no checkpoint at {path}. Name a run folder, a prefix or a checkpoint's file.")
    if number is None:
        return found
    wanted = [checkpoint for checkpoint in found if number_of(checkpoint) == number]
    if not wanted:
        held = ", ".join(str(number_of(checkpoint)) for checkpoint in found[:20])
        raise Failure(f"--restore_step={number}: {path} has no such checkpoint. It has: {held}.")
    return wanted[:1]


def is_checkpoint(path: Path) -> bool:
    """Whether a path is one checkpoint's prefix, or one of its files."""
    return any(_PART.search(file.name) or is_single_file(file) for file in files_of(prefix_of(path)))
