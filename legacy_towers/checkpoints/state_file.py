"""TensorFlow's `checkpoint` file, through which old scripts find the latest checkpoint."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from google.protobuf import text_format

from .. import files

NAME = "checkpoint"


def read_latest(folder: Path) -> str | None:
    """The latest checkpoint's bare name. Its stored folder is ignored, since the run may have moved."""
    path = folder / NAME
    if not path.is_file():
        return None
    try:
        state = text_format.Merge(path.read_text("utf-8-sig", errors="replace"), _empty_state())
    except text_format.ParseError:
        return None
    # A Windows path splits at either kind of slash.
    return PureWindowsPath(state.model_checkpoint_path).name or None


def write(folder: Path, newest_first: Sequence[Path]) -> None:
    """It holds bare names, so that the folder can move."""
    state = _empty_state()
    state.model_checkpoint_path = newest_first[0].name
    state.all_model_checkpoint_paths.extend(path.name for path in reversed(newest_first))
    files.write_text(folder / NAME, text_format.MessageToString(state, as_utf8=True))


def _empty_state() -> Any:
    # Imported late: it takes seconds, and `compare` looks for checkpoints before it knows that it needs TensorFlow.
    from .._tf.compat import CheckpointState

    return CheckpointState()
