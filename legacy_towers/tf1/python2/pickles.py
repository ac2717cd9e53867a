"""Python 2 code's own calls of `pickle` and `np.load`. Nothing else of ours calls these.

An old string must stay apart from a `unicode` one, and NumPy needs its bytes. Only the slower unpickler can do both,
so the quick one is used for Python 3's pickles, and for old ones that hold only plain data.
"""

import datetime
import io
import operator
import pickle
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from .strings import as_bytes, as_text, binary_file, byte_strings

_CONTAINERS = {
    *(f"__builtin__.{name}" for name in ("dict", "float", "frozenset", "int", "list", "set")),
    *(f"collections.{name}" for name in ("Counter", "OrderedDict", "defaultdict", "deque")),
}
_DATES = (datetime.date, datetime.time, datetime.datetime)
_NUMPY_SCALAR = np.float64().__reduce__()[0]


def _giving_byte_strings(found: Any) -> Any:
    return (lambda left, right: byte_strings(left + right)) if found is operator.concat else found


class _QuickUnpickler(pickle.Unpickler):
    """For what Python 3 wrote."""

    def find_class(self, module: str, name: str) -> Any:
        return _giving_byte_strings(super().find_class(module, name))


class _PlainUnpickler(pickle.Unpickler):
    """Gives up before it has run any of the user's code, so that the slower one can start again."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _CONTAINERS:
            raise pickle.UnpicklingError(name)
        return super().find_class(module, name)


def _reading_bytes(file: Any) -> Any:
    """`StringIO` and `tf.gfile` may give text."""
    file = binary_file(file)
    if hasattr(file, "peek"):
        return file
    return SimpleNamespace(read=lambda size: as_bytes(file.read(size)), readline=lambda: as_bytes(file.readline()))


class Unpickler(pickle._Unpickler):
    stack: list[Any]

    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(_reading_bytes(file), **options)
        self._file = file  # a text file closes its buffer when it is dropped
        self._has_encoding = "encoding" in options  # written for Python 3

    def find_class(self, module: str, name: str) -> Any:
        return _giving_byte_strings(super().find_class(module, name))

    def _decode_string(self, value: bytes) -> Any:
        return super()._decode_string(value) if self._has_encoding else as_text(value)  # type: ignore[misc]

    def _give_bytes(self, position: int) -> None:
        """To the call or the state that is on top of the stack."""
        items = list(self.stack[-1])
        if items and not self._has_encoding:
            items[position] = as_bytes(items[position])
            self.stack[-1] = tuple(items)

    def _reduce(self) -> None:
        function = self.stack[-2]
        if function is _NUMPY_SCALAR and not self.stack[-1][0].hasobject:
            self._give_bytes(-1)
        elif any(function is kind for kind in _DATES):
            self._give_bytes(0)
        super().load_reduce()  # type: ignore[misc]

    def _build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, np.ma.MaskedArray):
            self._give_bytes(4)
            self._give_bytes(5)
        elif isinstance(target, np.ndarray) and isinstance(self.stack[-1], tuple) and len(self.stack[-1]) > 4:
            self._give_bytes(4)
        super().load_build()  # type: ignore[misc]

    dispatch: ClassVar[Any] = {**pickle._Unpickler.dispatch, pickle.REDUCE[0]: _reduce, pickle.BUILD[0]: _build}


def load(file: Any, **options: Any) -> Any:
    binary = binary_file(file)
    is_python3s = hasattr(binary, "peek") and b"\x80\x03" <= binary.peek(2)[:2] <= b"\x80\x05"
    if is_python3s or "encoding" in options:
        return _QuickUnpickler(binary, **options).load()

    if not options and isinstance(binary, io.BufferedReader | io.BufferedRandom) and binary.seekable():
        start = binary.tell()
        with suppress(Exception):  # the slower one reports any fault in the file
            return _PlainUnpickler(binary, encoding="utf-8").load()
        binary.seek(start)
    return Unpickler(file, **options).load()


def loads(data: Any, **options: Any) -> Any:
    return load(io.BufferedReader(io.BytesIO(as_bytes(data))), **options)


def load_arrays(
    file: Any, mmap_mode: Any = None, allow_pickle: bool = True, fix_imports: bool = True, encoding: Any = None
) -> Any:
    """`np.load`, with whatever is pickled read as above."""
    if encoding or not allow_pickle:
        return np.load(binary_file(file), mmap_mode, allow_pickle, fix_imports, encoding or "latin1")
    return _load_arrays(binary_file(file), mmap_mode)


def _load_arrays(file: Any, mmap_mode: Any) -> Any:
    start = file.tell() if hasattr(file, "read") else None
    try:
        loaded = np.load(file, mmap_mode, allow_pickle=False)
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        if start is None:
            with open(file, "rb") as opened:
                return _load_objects(opened)
        file.seek(start)
        return _load_objects(file)

    if isinstance(loaded, NpzFile):
        loaded.__class__ = _Archive
    return loaded


def _load_objects(file: Any) -> Any:
    start = file.tell()
    is_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
    file.seek(start)
    if is_array:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        read_header(file)
    return load(file)


class _Archive(NpzFile):
    def __getitem__(self, key: str) -> Any:
        try:
            return super().__getitem__(key)
        except ValueError as error:
            if "pickle" not in str(error):
                raise
        assert self.zip, "The archive was open a moment ago."
        with self.zip.open(key.removesuffix(".npy") + ".npy") as member:
            return _load_objects(member)
