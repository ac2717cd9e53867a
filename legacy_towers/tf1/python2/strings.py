"""Python 2 had one type for text and bytes. Here text stands for its UTF-8, and a lone surrogate for any other byte.

Literals and old pickles give text. What TensorFlow and binary files give is a ByteString, which equals that text.
"""

import io
import operator
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ..._tf import patches

CODEC = ("utf-8", "surrogateescape")
_BUILTINS = f"{__package__}.builtins"


def as_bytes(data: Any) -> Any:
    return data.encode(*CODEC) if isinstance(data, str) else data


def as_text(data: Any) -> Any:
    """Data that is not UTF-8 has one character for each byte, so that its length and its slices are Python 2's."""
    if not isinstance(data, bytes):
        return data
    try:
        return bytes.decode(data)
    except UnicodeDecodeError:
        return bytes.decode(data, "ascii", "surrogateescape")


def binary_file(file: Any) -> Any:
    """Python 2 read and wrote binary data through files opened as text."""
    return getattr(file, "buffer", file)


def taking_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of bytes, made to take text too."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return function(*map(as_bytes, arguments), **options)

    return call


def called_by_python2() -> bool:
    """Whether the function that asks was called by Python 2 code, or by one of its builtins. Libraries expect bytes."""
    try:
        caller = sys._getframe(2)
    except ValueError:
        return False
    return "xrange" in caller.f_builtins or caller.f_globals.get("__name__") == _BUILTINS


def as_read(data: bytes) -> bytes:
    """What a binary file gives Python 2 code. An eager op would drop the zeros at the end of a ByteString."""
    if data and not data[-1] and (tf := sys.modules.get("tensorflow")) and tf.executing_eagerly():
        return data
    return ByteString(data)


def print_any_byte() -> None:
    """`print` refuses the text that stands for bytes outside UTF-8."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        patches.PRINTED_BYTES(errors="surrogateescape")


def byte_strings(value: Any) -> Any:
    """The value, with its bytes as ByteStrings."""
    return _converted(value, bytes, ByteString)


def encoded(value: Any) -> Any:
    """The value, with its strings as plain bytes."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        value = value.astype(object)
    return _converted(value, str | ByteString, lambda string: bytes(as_bytes(string)))


def _converted(value: Any, kind: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return convert(value)
    if type(value) in (list, tuple):
        return type(value)(_converted(item, kind, convert) for item in value)
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value

    result = np.empty(value.size, object)
    for index, item in enumerate(value.flat):
        result[index] = _converted(item, kind, convert)
    return result.reshape(value.shape)


def _for_array(string: bytes, array: np.ndarray) -> Any:
    """The string as an operand that NumPy can use beside the array."""
    if array.dtype.kind in "US":
        return as_text(string) if array.dtype.kind == "U" else bytes(string)
    return np.array([string], object).reshape(())


def _comparison(name: str) -> Any:
    compare_bytes = getattr(bytes, name)

    def compare(self: bytes, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return getattr(operator, name)(_for_array(self, other), other)
        return compare_bytes(self, as_bytes(other))

    return compare


def _method(name: str) -> Any:
    method = getattr(bytes, name)

    def call(self: bytes, *arguments: Any, **options: Any) -> Any:
        result = method(self, *map(_as_argument, arguments), **options) if arguments or options else method(self)
        if type(result) is bytes:
            return ByteString(result)
        return type(result)(map(ByteString, result)) if type(result) in (list, tuple) else result

    return call


def _as_argument(value: Any) -> Any:
    return value.encode(*CODEC) if type(value) is str else encoded(value)


class ByteString(np.bytes_):  # type: ignore[misc, unused-ignore]  # Only newer NumPy's stubs call its base final.
    """Bytes that equal the text that they spell, and find it in a dict.

    NumPy would read any other subclass of `bytes` as a number.
    """

    __slots__ = ()

    # An array of NumPy's strings drops the zeros at their ends.
    __array__ = __array_interface__ = None  # type: ignore[assignment]

    # An array leaves its comparisons with us to us.
    __array_priority__ = 1.0

    def astype(self, dtype: Any) -> Any:  # type: ignore[override]
        return np.array(bytes(self), dtype)

    def __bool__(self) -> bool:
        return len(self) > 0

    def __hash__(self) -> int:
        return hash(as_text(self))

    def __str__(self) -> str:
        return as_text(self)

    def __repr__(self) -> str:
        return bytes.__repr__(self).removeprefix("b")

    def __format__(self, style: str) -> str:
        return format(as_text(self), style)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle must open without us. Our own unpicklers know a ByteString by this call."""
        return operator.concat, (bytes(self), b"")

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __mod__(self, values: Any) -> Any:
        return as_text(self) % values

    def __add__(self, other: Any) -> Any:
        return _joined(self, other)

    def __radd__(self, other: Any) -> Any:
        return other + _for_array(self, other) if isinstance(other, np.ndarray) else _joined(other, self)

    def __getitem__(self, index: Any) -> Any:
        item = bytes.__getitem__(self, index)
        if isinstance(index, slice):
            return ByteString(item)
        return CHARACTERS[item] if called_by_python2() else item

    def __iter__(self) -> Any:
        numbers = bytes.__iter__(self)
        return map(CHARACTERS.__getitem__, numbers) if called_by_python2() else numbers


def _joined(left: Any, right: Any) -> Any:
    """With text, the sum is text: most often it is a path or a message."""
    if not isinstance(left, str | bytes) or not isinstance(right, str | bytes):
        return NotImplemented
    both = b"".join([as_bytes(left), as_bytes(right)])
    return as_text(both) if isinstance(left, str) or isinstance(right, str) else ByteString(both)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(ByteString, _name, _comparison(_name))

_METHODS = (
    "__contains__ capitalize center count endswith find index join ljust lower lstrip partition replace rfind rindex "
    "rjust rpartition rsplit rstrip split splitlines startswith strip title upper zfill"
)
for _name in _METHODS.split():
    setattr(ByteString, _name, _method(_name))

CHARACTERS = [as_text(bytes([number])) for number in range(256)]
