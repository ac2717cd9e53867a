"""The library's functions of bytes, which in Python 2 were given literals and `chr`."""

import base64
import binascii
import hashlib
import io
import struct
import zlib
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from .strings import as_bytes, taking_text


def _retrying_with_bytes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Readers call these for each field of a file, and seldom with text."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options) if options else function(*arguments)
        except (TypeError, struct.error):
            pass
        return function(*map(as_bytes, arguments), **options)

    return call


pack = _retrying_with_bytes(struct.pack)
pack_into = _retrying_with_bytes(struct.pack_into)
unpack = _retrying_with_bytes(struct.unpack)
unpack_from = _retrying_with_bytes(struct.unpack_from)

adler32 = taking_text(zlib.adler32)
compress = taking_text(zlib.compress)
crc32 = taking_text(zlib.crc32)
decompress = taking_text(zlib.decompress)

b64encode = taking_text(base64.b64encode)
urlsafe_b64encode = taking_text(base64.urlsafe_b64encode)
hexlify = taking_text(binascii.hexlify)


class Struct(struct.Struct):
    pack = _retrying_with_bytes(struct.Struct.pack)
    pack_into = _retrying_with_bytes(struct.Struct.pack_into)
    unpack = _retrying_with_bytes(struct.Struct.unpack)
    unpack_from = _retrying_with_bytes(struct.Struct.unpack_from)


class _AnyBytesIO(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return type.__instancecheck__(io.BytesIO if cls is BytesIO else cls, value)


class BytesIO(io.BytesIO, metaclass=_AnyBytesIO):  # type: ignore[metaclass]
    def __init__(self, initial_bytes: Any = b"") -> None:
        super().__init__(as_bytes(initial_bytes))

    write = taking_text(io.BytesIO.write)


def frombuffer(buffer: Any, *arguments: Any, **options: Any) -> Any:
    return np.frombuffer(as_bytes(buffer), *arguments, **options)


class _Hash:
    def __init__(self, state: Any) -> None:
        self._state = state

    def update(self, data: Any) -> None:
        self._state.update(as_bytes(data))

    def copy(self) -> "_Hash":
        return _Hash(self._state.copy())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._state, name)


def new(name: str, data: Any = b"", **options: Any) -> _Hash:
    return _Hash(hashlib.new(name, as_bytes(data), **options))


def _hash(name: str) -> Callable[..., _Hash]:
    return lambda data=b"", **options: new(name, data, **options)


md5, sha1, sha224, sha256, sha384, sha512 = map(_hash, ("md5", "sha1", "sha224", "sha256", "sha384", "sha512"))
