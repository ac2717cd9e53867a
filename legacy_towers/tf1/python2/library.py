"""The functions of Python 2's library that have no exact equivalent in Python 3."""

import math
from typing import Any

import numpy as np

from . import semantics


def floor(number: float) -> float:
    """A float, which matters to the next `/`."""
    return float(math.floor(number)) if math.isfinite(number) else float(number)


def ceil(number: float) -> float:
    return float(math.ceil(number)) if math.isfinite(number) else float(number)


def divide(left: Any, right: Any) -> Any:
    """NumPy's `divide` floored integers, as `/` did."""
    return semantics.divide(np.asarray(left), np.asarray(right))


def imap(function: Any, *columns: Any) -> Any:
    return zip(*columns) if function is None else map(function, *columns)


def join(words: Any, sep: str = " ") -> str:
    return sep.join(words)


def setdefaultencoding(encoding: str) -> None:
    """Scripts called it to get UTF-8, which they have."""
