"""NumPy's removed and changed functions."""

import os
from collections.abc import Callable
from functools import partial
from inspect import isroutine
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import load as _load  # scripts replace `np.load` with a function that calls ours

from ..python2.strings import as_bytes, binary_file
from .ragged import AcceptingRagged, as_array_if_ragged

NINF = -np.inf
NZERO = -0.0
PZERO = 0.0

_SEPARATOR = "\x1f"  # ASCII's own, which no table of text holds
_IF_NEEDED = False if np.__version__.startswith("1.") else None

trapz = vars(np).get("trapezoid") or vars(np)["trapz"]  # NumPy 2 renamed it
genfromtxt = partial(np.genfromtxt, encoding="bytes")


def load(
    file: Any, mmap_mode: Any = None, allow_pickle: bool = True, fix_imports: bool = True, encoding: Any = "latin1"
) -> Any:
    """The user's own call, with the defaults that let it read the pickles that Python 2 wrote."""
    return _load(binary_file(file), mmap_mode, allow_pickle, fix_imports, encoding)


def loadtxt(
    fname: Any, dtype: Any = float, comments: Any = "#", delimiter: Any = None, *more: Any, **options: Any
) -> Any:
    """The delimiter could be several characters, or a newline to read whole lines."""
    options.setdefault("encoding", "bytes")
    if isinstance(delimiter, str) and (len(delimiter) > 1 or delimiter == "\n"):
        fname = [line.rstrip("\r\n").replace(delimiter, _SEPARATOR) for line in _lines(fname, options["encoding"])]
        delimiter = _SEPARATOR
    return np.loadtxt(fname, dtype, comments, delimiter, *more, **options)


def _lines(file: Any, encoding: str | None) -> list[str]:
    encoding = None if encoding == "bytes" else encoding
    if isinstance(file, str | os.PathLike):
        with np.lib.npyio.DataSource().open(os.fspath(file), "rt", encoding) as opened:
            return list(opened)
    return [line.decode(encoding or "latin1") if isinstance(line, bytes) else line for line in file]


def array_equal(a1: Any, a2: Any, *more: Any, **options: Any) -> bool:
    """Today's takes a ragged list for unequal to anything."""
    return np.array_equal(as_array_if_ragged(a1), as_array_if_ragged(a2), *more, **options)


def delete(arr: Any, obj: Any, axis: Any = None) -> np.ndarray:
    """The indices could be floats, as those of `np.array([])` are."""
    are_floats = not isinstance(obj, slice) and np.asarray(obj).dtype.kind == "f"
    return np.delete(arr, np.asarray(obj, int) if are_floats else obj, axis)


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


def array(object: Any, dtype: Any = None, copy: Any = True, order: Any = "K", **options: Any) -> Any:
    """`copy=False` allowed a copy where one was needed."""
    if copy is True and order == "K" and not options:
        return np.array(object, dtype)
    return np.array(object, dtype, copy=True if copy else _IF_NEEDED, order=order, **options)


def unique(ar: Any, *arguments: Any, equal_nan: bool = False, **options: Any) -> Any:
    """The inverse was always flat, and each NaN counted."""
    found = np.unique(ar, *arguments, equal_nan=equal_nan, **options)
    return (found[0], *map(np.ravel, found[1:])) if isinstance(found, tuple) else found


def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    """`num` could be a float, and integers were rounded towards zero."""
    start, stop = (np.multiply(end, 1.0) for end in (start, stop))
    values, step = np.linspace(start, stop, int(num), endpoint, retstep=True, axis=axis)
    values = values if dtype is None else values.astype(dtype)
    return (values, step) if retstep else values


def histogram(
    a: Any, bins: Any = 10, range: Any = None, normed: Any = None, weights: Any = None, density: Any = None
) -> Any:
    counts, edges = np.histogram(a, bins, range, weights=weights, density=density)
    if normed and density is None:
        return counts / (counts * np.diff(edges)).sum(), edges
    return counts, edges


def unravel_index(indices: Any, shape: Any = None, order: Any = "C", dims: Any = None) -> Any:
    return np.unravel_index(indices, dims if shape is None else shape, order)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """`float` stood for floats of every size, and `int` for signed integers."""
    is_numpys = isinstance(arg2, type) and issubclass(arg2, np.generic)
    return np.issubdtype(arg1, arg2 if is_numpys else np.dtype(arg2).type.__mro__[1])


def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    return np.argsort(_for_plain_sorting(a) if kind in (None, "quicksort") else a, axis, kind, order, **options)


def argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Any:
    return np.argpartition(_for_plain_sorting(a), kth, axis, kind, order)


def _for_plain_sorting(a: Any) -> Any:
    """Today's vectorised sorts put ties in another order, which would renumber a vocabulary sorted by counts.

    No processor has one for long doubles.
    """
    if type(a) not in (np.ndarray, list, tuple):
        return a
    values = np.asarray(a)
    return values.astype(np.longdouble) if values.dtype.kind in "iuf" else values


def _giving_floats(rounding: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy 2.1 returns integers as they are."""

    def call(x: Any, *arguments: Any, **options: Any) -> Any:
        result = rounding(x, *arguments, **options)
        is_integer = isinstance(result, (np.ndarray, np.generic)) and result.dtype.kind in "biu"
        return result.astype(np.promote_types(result.dtype, np.float16)) if is_integer else result

    call.__name__ = call.__qualname__ = rounding.__name__
    return call


def _giving_a_list(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        return list(result) if isinstance(result, tuple) else result

    call.__name__ = call.__qualname__ = function.__name__
    return call


ceil = _giving_floats(np.ceil)
fix = _giving_floats(np.fix)
floor = _giving_floats(np.floor)
trunc = _giving_floats(np.trunc)

broadcast_arrays = _giving_a_list(np.broadcast_arrays)
gradient = _giving_a_list(np.gradient)
meshgrid = _giving_a_list(np.meshgrid)

_RESTORED = """
    NINF NZERO PZERO argpartition argsort array array_equal asfarray asscalar broadcast_arrays cast ceil delete fix
    floor fromstring genfromtxt gradient histogram in1d issubdtype linspace loadtxt meshgrid msort trapz trunc unique
    unravel_index
"""


def _old_names() -> SimpleNamespace:
    # The other ufuncs stay as they are, so that their warnings name the script's line.
    names = {name: vars(np)[name] for name in ("add", "subtract", "multiply", "divide", "true_divide")}
    names.update({name: value for name, value in vars(np).items() if isroutine(value) and name[0] != "_"})
    del names["bmat"]  # it reads its caller's variables
    for name in ("arange", "empty", "eye", "identity", "ones", "zeros"):  # they take no arrays
        del names[name]
    names.update({name: globals()[name] for name in _RESTORED.split()})

    for name, value in names.items():
        if isroutine(value) or isinstance(value, np.ufunc):
            names[name] = AcceptingRagged(value)
    return SimpleNamespace(**names, __all__=list(names))


OLD_NAMES = _old_names()
