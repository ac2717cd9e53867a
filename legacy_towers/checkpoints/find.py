"""Which checkpoints a folder holds, judged by its own files and never by stored absolute paths."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from google.protobuf import message, text_format

from ..errors import Failure
from ..files import write_text
from . import model_files

# TensorFlow's list of a folder's checkpoints, through which old scripts find the latest.
STATE_FILE = "checkpoint"

# What follows a checkpoint's name: the parts of the V2 format, and the shards of the V1 format.
_V2_PART = re.compile(r"\.index$|\.data-\d+-of-\d+$")
_SHARD = re.compile(r"(\.data)?-(\d{5})-of-(\d{5})$")
_ENDING = re.compile(r"\.meta$|\.index$|\.data-\d+-of-\d+$|-[\d?]{5}-of-\d{5}(\.meta)?$")
_NUMBER = re.compile(r"-(\d+)$")
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")


def prefix_of(file: Path) -> Path:
    return file.parent / _ENDING.sub("", file.name)


def number_of(checkpoint: Path) -> int | None:
    """The number that ends a checkpoint's name: the last step done, counted from 0."""
    found = _NUMBER.search(checkpoint.name)
    return int(found[1]) if found else None


def series_name(checkpoint: Path) -> str:
    """A checkpoint's name without its number."""
    return _NUMBER.sub("", checkpoint.name)


def files_by_checkpoint(folder: Path) -> dict[Path, list[Path]]:
    """The files that would belong to each checkpoint, the index first: it is what makes a checkpoint count."""
    grouped = defaultdict(list)
    files = [file for file in folder.iterdir() if file.is_file()] if folder.is_dir() else []
    for file in sorted(files, key=_index_first):
        grouped[prefix_of(file)].append(file)
    return dict(grouped)


def files_of(checkpoint: Path) -> list[Path]:
    """One checkpoint's files. For many checkpoints use `files_by_checkpoint`, which lists the folder once."""
    folder = checkpoint.parent
    named = [file for file in folder.iterdir() if file.name.startswith(checkpoint.name)] if folder.is_dir() else []
    files = [file for file in named if prefix_of(file) == checkpoint and file.is_file()]
    return sorted(files, key=_index_first)


def _index_first(file: Path) -> tuple[bool, str]:
    return file.suffix != ".index", file.name


def is_v1(checkpoint: Path) -> bool:
    """Whether it is in the V1 format, which is one table file per shard."""
    return not any(_V2_PART.search(file.name) for file in files_of(checkpoint))


def missing_files(checkpoint: Path) -> list[str]:
    """The names of the files that the checkpoint's other files call for, and that are not there."""
    present = {file.name for file in files_of(checkpoint)}

    # A shard calls for all the others.
    wanted = set()
    for name in present:
        shard = _SHARD.search(name)
        if shard:
            stem = name[: shard.start(2)]
            wanted |= {f"{stem}{number:05d}-of-{shard[3]}" for number in range(int(shard[3]))}

    # In the V2 format, an index and its data call for each other.
    if any(".data-" in name.removeprefix(checkpoint.name) for name in present):
        wanted.add(f"{checkpoint.name}.index")
    elif f"{checkpoint.name}.index" in present:
        wanted.add(f"{checkpoint.name}.data-00000-of-00001")
    elif present == {f"{checkpoint.name}.meta"}:
        wanted |= {f"{checkpoint.name}.index", f"{checkpoint.name}.data-00000-of-00001"}
    return sorted(wanted - present)


def series(prefix: Path) -> list[Path]:
    """The checkpoints named PREFIX-NUMBER, whole or not, newest first."""
    found = []
    for path, files in files_by_checkpoint(prefix.parent).items():
        is_numbered = path.name != prefix.name and series_name(path) == prefix.name
        if is_numbered and any(file.suffix != ".meta" for file in files):
            found.append(path)
    return sorted(found, key=lambda path: number_of(path) or 0, reverse=True)


def in_folder(folder: Path) -> list[Path]:
    """Every checkpoint in a folder, newest first; the series that `checkpoint` names leads."""
    found = [path for path, files in files_by_checkpoint(folder).items() if any(map(_holds_tensors, files))]
    latest = named_as_latest(folder)
    leading = series_name(Path(latest)) if latest else None

    def recency(path: Path) -> tuple[bool, int, str]:
        return series_name(path) == leading, number_of(path) or 0, path.name

    return sorted(found, key=recency, reverse=True)


def named_as_latest(folder: Path) -> str | None:
    """The bare name that the `checkpoint` file calls the latest. Its folder is ignored: the run may have moved."""
    path = folder / STATE_FILE
    if not path.is_file():
        return None
    try:
        state = text_format.Merge(path.read_text("utf-8-sig", errors="replace"), _empty_state())
    except text_format.ParseError:
        return None
    # A Windows path splits at either kind of slash.
    name = PureWindowsPath(state.model_checkpoint_path).name
    return prefix_of(Path(name)).name if name else None


def write_state_file(folder: Path, newest_first: Sequence[Path]) -> None:
    """It holds bare names, so that the folder can move."""
    state = _empty_state()
    state.model_checkpoint_path = newest_first[0].name
    state.all_model_checkpoint_paths.extend(path.name for path in reversed(newest_first))
    write_text(folder / STATE_FILE, text_format.MessageToString(state, as_utf8=True))


def _empty_state() -> message.Message:
    # Imported late: it takes seconds, and `compare` looks for checkpoints before it knows that it needs TensorFlow.
    from .._tf.compat import CheckpointState

    return CheckpointState()


def candidates(path: Path, number: int | None = None) -> list[Path]:
    """What a user may mean by a folder, a prefix or one of a checkpoint's files, newest first."""
    if path.name == STATE_FILE and path.is_file():
        path = path.parent
    if path.is_dir():
        found = in_folder(path)
    elif files_of(prefix_of(path)) and (number is None or not series(path)):
        found = [prefix_of(path)]
    else:
        found = series(path)
    if not any(map(is_checkpoint, found)):
        model_files.refuse_as_checkpoint(path)
    if not found:
        raise Failure(f"there is no checkpoint at {path}. Name a run folder, a prefix or a checkpoint's file.")
    if number is None:
        return found

    wanted = [checkpoint for checkpoint in found if number_of(checkpoint) == number]
    if not wanted:
        held = ", ".join(str(number_of(checkpoint)) for checkpoint in found[:20])
        raise Failure(f"--restore_step={number}: {found[0].parent} has no such checkpoint. It has: {held}.")
    return wanted[:1]


def is_checkpoint(path: Path) -> bool:
    """Whether a path is one checkpoint's prefix, or one of its files."""
    return any(file.suffix == ".meta" or _holds_tensors(file) for file in files_of(prefix_of(path)))


def _holds_tensors(file: Path) -> bool:
    """A V2 part is known by its name, and a V1 file by the last bytes of its table."""
    if _V2_PART.search(file.name):
        return True
    if file.stat().st_size < len(_TABLE_MAGIC):
        return False
    with file.open("rb") as table:
        table.seek(-len(_TABLE_MAGIC), os.SEEK_END)
        return table.read() == _TABLE_MAGIC
