"""A model's weights by name, in a file that other frameworks read."""

import re
import zipfile
from pathlib import Path

import numpy as np

from .. import files
from ..checkpoints import layout, matching
from ..checkpoints.read import Checkpoint, Tensors, likely_step_variable
from ..console import counted
from ..errors import require
from ..towers import ema

FORMATS = ("npz", "safetensors")

# What Keras's optimizers and object-based checkpoints keep, and the two helpers of a `zero_debias` average.
_OTHER_TRAINING_STATE = re.compile(
    r"^(training(_\d+)?/)?(SGD|RMSprop|Adagrad|Adadelta|Adam|Adamax|Nadam|TFOptimizer)(_\d+)?/"
    r"|/\.OPTIMIZER_SLOT/|^optimizer/.*\.ATTRIBUTES/|/(biased|local_step)(_\d+)?$|(^|/)global_step(_\d+)?$"
)


def weights_in(checkpoint: Checkpoint) -> Tensors:
    """Where no net says which tensors are its own: all but the optimizers' slots, the counters and the averages."""
    plain_names = layout.without_scopes(checkpoint.tensors)
    plain = {plain_names[name]: value for name, value in checkpoint.tensors.items()}
    kept = matching.weights_only(plain).keys()
    step = likely_step_variable(checkpoint)

    def is_weight(name: str, value: np.ndarray) -> bool:
        is_counter = name == step or (value.ndim == 0 and value.dtype.kind != "f")
        if is_counter or value.dtype.kind in "OSU" or _OTHER_TRAINING_STATE.search(name):
            return False
        # A batch norm written by hand keeps its statistics as averages of tensors, which are not stored themselves.
        is_statistic = ema.is_average(name) and value.ndim > 0 and plain_names[name].rpartition("/")[0] not in plain
        return plain_names[name] in kept or is_statistic

    return {name: value for name, value in checkpoint.tensors.items() if is_weight(name, value)}


def require_writer(format_name: str) -> None:
    if format_name == "safetensors":
        require("safetensors.numpy", "safetensors")


def write(weights: Tensors, path: Path, format_name: str) -> str:
    """Returns what to tell the user."""
    arrays = {name: np.asarray(weights[name], order="C") for name in sorted(weights)}
    with files.writing(path), files.atomic_write(path) as temporary:
        if format_name == "npz":
            write_npz(temporary, arrays)
        else:
            temporary.write_bytes(require("safetensors.numpy", "safetensors").save(arrays))
    values = sum(array.size for array in arrays.values())
    return f"wrote {path}: {counted(len(arrays), 'tensor')}, {values:,} values, in TensorFlow's layouts"


def write_npz(path: Path, arrays: Tensors) -> None:
    """`np.savez` takes the names as keywords, and so cannot write an array called `file`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
