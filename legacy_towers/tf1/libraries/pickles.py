"""The owner's own calls of `pickle`, able to read what Python 2 wrote. Nothing else of ours calls these."""

import pickle
from typing import Any

__all__ = ["Unpickler", "dump", "load", "loads"]

# The one encoding that keeps every byte of Python 2's strings, and so NumPy's arrays.
_ENCODING = "latin1"


def _binary(file: Any) -> Any:
    """Python 2 pickled through files opened as text."""
    return getattr(file, "buffer", file)


class Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, *, encoding: str = _ENCODING, **options: Any) -> None:
        super().__init__(_binary(file), encoding=encoding, **options)


def load(file: Any, **options: Any) -> Any:
    return Unpickler(file, **options).load()


def loads(data: Any, *, encoding: str = _ENCODING, **options: Any) -> Any:
    if isinstance(data, str):  # read from a file opened as text
        data = data.encode("utf-8", "surrogateescape")
    return pickle.loads(data, encoding=encoding, **options)


def dump(obj: Any, file: Any, protocol: int | None = None, **options: Any) -> None:
    pickle.dump(obj, _binary(file), protocol, **options)
