"""Reading a checkpoint of any age into arrays."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import listing, warn
from ..errors import Failure, cause_of
from ..towers.names import EXACT_STEP
from ..towers.variables import GLOBAL_STEP
from . import find

Tensors = dict[str, np.ndarray]

_LAST_EXACT_FLOAT32 = 2**24
# What old scripts called their step. An unnamed tf.Variable(0) is "Variable".
_STEP_NAME = re.compile(r"step|iter|(^|/)(batch|Variable)$", re.IGNORECASE)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint, read into memory.

    Attributes:
        path: Its prefix, such as run/model.ckpt-1000.
        step: The steps done.
        tensors: Its arrays by name, but for the step.
        step_variable, step_dtype: How it stored the step; None if it did not.
    """

    path: Path
    step: int
    tensors: Tensors
    step_variable: str | None = None
    step_dtype: type | None = None


def read(path: Path) -> Checkpoint:
    """Reads every tensor, which also checks every CRC."""
    missing = find.missing_files(path)
    if missing:
        raise Failure(f"{path} is incomplete: {listing(missing, 3)} is missing. Copy all of its files.")
    try:
        with _readable_name(path) as name:
            reader = tf.train.load_checkpoint(name)
            tensors = {key: np.asarray(reader.get_tensor(key)) for key in reader.get_variable_to_shape_map()}
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        cause = cause_of(error).partition(";")[0]
        raise Failure(f"{path} is damaged, cut short or not a checkpoint ({cause}).") from None
    if not tensors:
        raise Failure(f"{path} holds no tensors.")

    number = find.number_of(path)
    checkpoint = Checkpoint(path, 0 if number is None else number + 1, tensors)
    if GLOBAL_STEP in tensors:
        checkpoint = with_step_from(checkpoint, GLOBAL_STEP)
    if EXACT_STEP in tensors:
        checkpoint = replace(checkpoint, step=int(checkpoint.tensors.pop(EXACT_STEP)))
    return checkpoint


def likely_step_variable(checkpoint: Checkpoint) -> str | None:
    """In a checkpoint with no global_step: the one counter that agrees with its number, or is named like a step."""
    if checkpoint.step_variable:
        return None
    counts = {}
    for name, value in checkpoint.tensors.items():
        if value.shape == () and value.dtype.kind in "iuf" and float(value).is_integer() and value > 0:
            counts[name] = int(value)

    near_the_number = [name for name, count in counts.items() if checkpoint.step - count in (0, 1)]
    named_like_one = [name for name in counts if _STEP_NAME.search(name)]
    return next((names[0] for names in (near_the_number, named_like_one) if len(names) == 1), None)


def is_ours(path: Path) -> bool:
    """Whether legacy_towers wrote a checkpoint, and not an old script."""
    with _readable_name(path) as name:
        return tf.train.load_checkpoint(name).has_tensor(EXACT_STEP)


def with_step_from(checkpoint: Checkpoint, name: str) -> Checkpoint:
    """Takes one of the tensors for the step."""
    tensors = dict(checkpoint.tensors)
    stored = tensors.pop(name)
    step = int(stored.item())
    # Adding 1 to a large float32 changes nothing, but the file's number went on rising.
    if stored.dtype == np.float32 and step >= _LAST_EXACT_FLOAT32:
        step = max(step, checkpoint.step)
    return Checkpoint(checkpoint.path, step, tensors, name, stored.dtype.type)


@contextmanager
def _readable_name(path: Path) -> Iterator[str]:
    """TensorFlow takes a name for a pattern: it would not find `lr[0.1]/model.ckpt`, and needs one for V1 shards."""
    with tempfile.TemporaryDirectory() as links:
        files = [file for file in find.files_of(path) if file.suffix != ".meta"]
        for file in files:
            Path(links, "linked" + file.name.removeprefix(path.name)).symlink_to(file.absolute())
        yield f"{links}/linked*" if find.is_v1(path) else f"{links}/linked"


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
