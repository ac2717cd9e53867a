"""A batch of inputs from a .npy or .npz file. Nothing in the file is unpickled."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ... import limits
from ...console import listing
from ...errors import Failure


def read_batch(path: Path, shape: tf.TensorShape, input_name: str | None) -> np.ndarray:
    """The file holds a batch or one input. Of several arrays, it is that named as the input, or that which fits."""
    arrays = _arrays_in(path)
    if input_name in arrays:
        arrays = {input_name: arrays[input_name]}
    for whole in (shape, shape[1:]):
        fitting = [name for name, array in arrays.items() if whole.is_compatible_with(array.shape)]
        if len(fitting) > 1:
            raise Failure(f"{path} holds several arrays that could be the input: {listing(fitting)}. Save one alone.")
        if fitting:
            return arrays[fitting[0]] if whole is shape else arrays[fitting[0]][None]
    found = listing(array.shape for array in arrays.values()) or "none"
    raise Failure(f"the net takes a batch of shape {shape}, and the shapes in {path} are: {found}.")


def _arrays_in(path: Path) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {path.stem: loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > limits.NPZ_BYTES:
                raise Failure(f"{path} unpacks to over {limits.NPZ_BYTES >> 30} GB. Save the inputs as a .npy file.")
            return {name: np.asarray(loaded[name]) for name in loaded.files}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise Failure(f"{path} is damaged, or holds something other than arrays of numbers.") from None
