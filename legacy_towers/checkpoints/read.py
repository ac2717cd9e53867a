"""Reading a checkpoint of any age into arrays."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import warn
from ..errors import Failure
from . import find

Tensors = dict[str, np.ndarray]

# Tensors of ours that the legacy scripts did not store.
OWN_SCOPE = "legacy_towers/"
EXACT_STEP = OWN_SCOPE + "step"
GLOBAL_STEP = "global_step"

_LAST_EXACT_FLOAT32 = 2**24


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int  # steps done
    tensors: Tensors  # all but the step counters


def read(path: Path) -> Checkpoint:
    """Reads every tensor, which also checks every CRC."""
    try:
        with _without_wildcards(path) as plain:
            reader = tf.train.load_checkpoint(str(plain))
            tensors = {name: np.asarray(reader.get_tensor(name)) for name in reader.get_variable_to_shape_map()}
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        cause = re.split(r"[\n;]", getattr(error, "message", str(error)))[0]
        raise Failure(f"{path} is damaged, cut short or not a checkpoint ({cause}).") from None
    if not tensors:
        raise Failure(f"{path} holds no tensors.")
    exact, stored = tensors.pop(EXACT_STEP, None), tensors.pop(GLOBAL_STEP, None)
    return Checkpoint(path, _steps_done(path, stored if exact is None else exact), tensors)


@contextmanager
def _without_wildcards(path: Path) -> Iterator[Path]:
    """TensorFlow takes the name for a pattern, and so would not find `lr[0.1]/model.ckpt`."""
    if not set(str(path)) & set("[]*?\\"):
        yield path
        return
    with tempfile.TemporaryDirectory() as links:
        for file in find.files_of(path):
            Path(links, "linked" + file.name.removeprefix(path.name)).symlink_to(file.absolute())
        yield Path(links, "linked")


def _steps_done(path: Path, stored: np.ndarray | None) -> int:
    number = find.number_of(path)
    by_name = 0 if number is None else number + 1
    if stored is None:
        return by_name
    stalled = stored.dtype == np.float32 and stored.item() >= _LAST_EXACT_FLOAT32
    return max(int(stored.item()), by_name) if stalled else int(stored.item())


def read_newest(path: Path, number: int | None = None) -> Checkpoint:
    """Reads the newest whole checkpoint at a path, or exactly the one with that number."""
    return read_first_whole(find.candidates(path, number))


def read_first_whole(candidates: list[Path]) -> Checkpoint:
    for candidate, earlier in zip(candidates, candidates[1:]):
        try:
            return read(candidate)
        except Failure as failure:
            warn(f"{failure} Trying {earlier.name}.")
    return read(candidates[-1])
