"""NumPy's removed and changed functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..python2.strings import as_bytes, binary_file

__all__ = ["NINF", "NZERO", "PZERO", "asfarray", "asscalar", "cast", "fromstring", "in1d", "load", "msort", "trapz"]

NINF = -np.inf
NZERO = -0.0
PZERO = 0.0

trapz = vars(np).get("trapezoid") or vars(np)["trapz"]  # NumPy 2 renamed it


def load(
    file: Any, mmap_mode: Any = None, allow_pickle: bool = True, fix_imports: bool = True, encoding: Any = "latin1"
) -> Any:
    """The user's own call, with the defaults that let it read the pickles that Python 2 wrote."""
    return np.load(binary_file(file), mmap_mode, allow_pickle, fix_imports, encoding)


def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
    if sep:
        return np.fromstring(string, dtype, count, sep=sep)
    return np.frombuffer(as_bytes(string), dtype, count).copy()


def asscalar(array: np.ndarray) -> Any:
    return array.item()


def asfarray(a: Any, dtype: Any = np.float64) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> np.ndarray:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def msort(a: Any) -> np.ndarray:
    return np.sort(a, axis=0)


class _Casts:
    def __getitem__(self, dtype: Any) -> Callable[[Any], np.ndarray]:
        return lambda values: np.asarray(values).astype(dtype)


cast = _Casts()
