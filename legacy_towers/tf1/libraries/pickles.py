"""The user's own calls of `pickle`, able to read what Python 2 wrote. Nothing else of ours calls these."""

import io
import pickle
from typing import Any

from ..names.originals import is_served
from ..python2.strings import as_bytes, binary_file
from ..views import original

__all__ = ["Unpickler", "dump", "load", "loads"]

# The one encoding that keeps every byte of Python 2's strings, and so NumPy's arrays.
_ENCODING = "latin1"


class Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, *, encoding: str = _ENCODING, **options: Any) -> None:
        super().__init__(binary_file(file), encoding=encoding, **options)

    def find_class(self, module: str, name: str) -> Any:
        """A Tokenizer or a VocabularyProcessor is found in the old sources. Today's Keras is in `keras.src`."""
        is_old = is_served(module) and ".src." not in module
        return super().find_class(original(module) if is_old else module, name)


def load(file: Any, **options: Any) -> Any:
    return Unpickler(file, **options).load()


def loads(data: Any, *, encoding: str = _ENCODING, **options: Any) -> Any:
    """`data` is text if it was read from a file opened as text."""
    return load(io.BytesIO(as_bytes(data)), encoding=encoding, **options)


def dump(obj: Any, file: Any, protocol: int | None = None, **options: Any) -> None:
    pickle.dump(obj, binary_file(file), protocol, **options)
