"""IDX files, the format of MNIST: raw or gzipped, under either spelling."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from .. import limits
from ..errors import Failure

UNSIGNED_BYTES = b"\0\0\x08"
_CHUNK = 16 << 20


def find_idx(folder: Path, name: str) -> Path | None:
    """Finds a file such as train-images-idx3-ubyte, however it was unpacked."""
    dotted = name.replace("-idx", ".idx")
    spellings = (folder / (stem + ending) for ending in ("", ".gz") for stem in (name, dotted))
    return next((path for path in spellings if path.is_file()), None)


def open_unzipped(path: Path) -> BufferedIOBase:
    """Goes by content, since browsers often unzip a download and keep its name."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def read_idx(path: Path) -> np.ndarray:
    try:
        with open_unzipped(path) as file:
            shape = _read_shape(file, path)
            # Memory follows the data that is really there, not the header's claim.
            claimed = math.prod(shape)
            data = bytearray()
            while chunk := file.read(min(_CHUNK, claimed + 1 - len(data))):
                data += chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Failure(f"{path} is damaged ({error}). Fetch it again.") from None
    if len(data) != claimed:
        held = f"only {len(data)}" if len(data) < claimed else "more"
        raise Failure(f"{path}: its header claims {claimed} bytes, and it holds {held}. Fetch it again.")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _read_shape(file: BufferedIOBase, path: Path) -> tuple[int, ...]:
    magic = file.read(4)
    if len(magic) < 4 or magic[:3] != UNSIGNED_BYTES or not 1 <= magic[3] <= 4:
        raise Failure(f"{path} is not an IDX file of unsigned bytes.")
    rank = magic[3]
    sizes = file.read(4 * rank)
    if len(sizes) < 4 * rank:
        raise Failure(f"{path} is cut short inside its header. Fetch it again.")
    shape = struct.unpack(f">{rank}I", sizes)
    if not 0 < math.prod(shape) <= limits.IDX_BYTES:
        raise Failure(f"{path}: its header claims a shape of {shape}; it may hold 1 to {limits.IDX_BYTES} bytes.")
    return shape
