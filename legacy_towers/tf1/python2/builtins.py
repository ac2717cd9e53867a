"""The builtins that Python 3 has dropped or changed."""

import functools
import importlib
import itertools
import math
import sys
from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from .files import open_file
from .strings import CHARACTERS, ByteString, as_bytes

_LARGEST_FRACTION = 2.0**52


def sort_key(cmp: Any, key: Any) -> Any:
    if cmp is None:
        return key
    compared = functools.cmp_to_key(cmp)
    return compared if key is None else lambda item: compared(key(item))


def _sorted(items: Iterable[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> list[Any]:
    return sorted(items, key=key if cmp is None else sort_key(cmp, key), reverse=reverse)


def _map(function: Callable[..., Any] | None, *columns: Iterable[Any]) -> list[Any]:
    """Short columns are filled with None."""
    if function is not None and len(columns) == 1:
        return [function(item) for item in columns[0]]

    rows = itertools.zip_longest(*columns)
    if function is not None:
        return [function(*row) for row in rows]
    return list(columns[0]) if len(columns) == 1 else list(rows)


def _filter(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> Any:
    """A string or tuple stays one."""
    kept = list(filter(function, items))
    if type(items) is list:
        return kept
    if isinstance(items, str):
        return "".join(kept)
    if isinstance(items, ByteString):
        return items[:0].join(kept)
    return tuple(kept) if isinstance(items, tuple) else kept


def _round(number: Any, ndigits: int = 0) -> float:
    """A float, with halves rounded away from zero."""
    number = float(number)
    if type(ndigits) is int and not ndigits and abs(number) < _LARGEST_FRACTION and number % 1 != 0.5:
        return math.copysign(round(number), number)
    # Today's differs only for an exact half, which in binary is an odd multiple of this power of two.
    if type(ndigits) is int and 0 <= ndigits < 20 and number * (2 << ndigits) % 2 != 1:
        return round(number, ndigits)

    exact = Decimal(number)
    if not exact.is_finite():
        return number
    unit = Decimal(1).scaleb(-int(ndigits))
    return float(exact.quantize(unit, ROUND_HALF_UP, Context(prec=1000)))


def _xrange(*limits: Any) -> range:
    try:
        return range(*limits)
    except TypeError:
        pass
    return range(*map(int, limits))


def _chr(number: int) -> str:
    """A byte. Code for both Pythons asks for higher characters too."""
    return CHARACTERS[number] if 127 < number < 256 else chr(number)


class _Codes(dict[Any, int]):
    """`ord`, as quick as a look-up."""

    def __missing__(self, character: Any) -> int:
        if type(character) is int:  # an item of plain bytes
            return character
        code = ord(character)
        if type(character) is str:
            self[character] = code
        return code


class _Unicode(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, str)

    def __call__(cls, value: Any = "", encoding: str | None = None, errors: str = "strict") -> str:
        if encoding is None and not isinstance(value, bytes):
            return str(value)
        return str(as_bytes(value), encoding or "ascii", errors)


NAMES: dict[str, Any] = {
    "range": lambda *limits: list(range(*limits)),
    "xrange": _xrange,
    "zip": lambda *columns: list(zip(*columns)),
    "map": _map,
    "filter": _filter,
    "sorted": _sorted,
    "chr": _chr,
    "ord": _Codes({character: code for code, character in enumerate(CHARACTERS)}).__getitem__,
    "round": _round,
    "open": open_file,
    "file": open_file,
    "reduce": functools.reduce,
    "cmp": lambda left, right: int(left > right) - int(left < right),
    "apply": lambda function, args=(), kwargs=None: function(*args, **(kwargs or {})),
    "raw_input": input,
    "reload": lambda module: module if module.__name__ == "sys" else importlib.reload(module),
    "intern": sys.intern,
    "long": int,
    "unichr": chr,
    "unicode": _Unicode("unicode", (), {}),
    "basestring": (str, bytes),
    "buffer": memoryview,
    "StandardError": Exception,
}
