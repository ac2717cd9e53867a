"""The features of many tf.train.Example records at once, as arrays with a row per record.

A file's records have few layouts. One record of each is parsed, and the others are matched against it, uncopied.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from .bulk_records import Irregular
from .values import LARGE_BYTES, joined_for_tensorflow

# The tags of length-delimited fields 1, 2 and 3 in the protocol buffer wire format.
_FIRST = 0x0A
_SECOND = 0x12
_THIRD = 0x1A
_BYTES_LIST = _FIRST
_INT64_LIST = _THIRD
# A varint has seven bits per byte, and this bit in every byte but the last.
_MORE = 0x80
# In bytes, of the varints that are taken. A negative integer has ten.
_LONGEST_LENGTH = 4
_LONGEST_NON_NEGATIVE = 9
# Records of ever new lengths would fill the memory with layouts.
_MOST_LENGTHS = 1024


class _Field(NamedTuple):
    tag: int
    start: int
    end: int


class _Layout:
    """What the records have in common that differ from this one in nothing but their values."""

    def __init__(self, record: memoryview) -> None:
        self.values = _values_in(record)

        # The bytes between the values must be this record's, and each value must have its size.
        pattern = b""
        previous_end = 0
        for value in self.values.values():
            pattern += re.escape(record[previous_end : value.start].tobytes())
            pattern += _any_value_like(value)
            previous_end = value.end
        self.pattern = re.compile(pattern, re.DOTALL)


def _any_value_like(value: _Field) -> bytes:
    """A pattern for any string, or any one varint, of that size."""
    size = value.end - value.start
    if value.tag == _BYTES_LIST:
        return rb".{%d}" % size
    return rb"[\x80-\xff]{%d}[\0-\x7f]" % (size - 1)


class Layouts:
    """The layouts met so far, by the length of their records."""

    def __init__(self) -> None:
        self._by_length: dict[int, list[_Layout]] = {}

    def of(self, record: memoryview) -> _Layout:
        for layout in self._by_length.get(len(record), ()):
            if layout.pattern.fullmatch(record):
                return layout
        if len(self._by_length) > _MOST_LENGTHS:
            raise Irregular
        layout = _Layout(record)
        self._by_length.setdefault(len(record), []).append(layout)
        return layout


class BulkFeatures:
    """Has the getters of `Features`. It raises Irregular unless every feature is one string or one integer."""

    where = "one of the records"

    def __init__(self, records: list[memoryview], layouts: Layouts) -> None:
        self._records = records
        self._layouts = [layouts.of(record) for record in records]

    def integer(self, name: str) -> np.ndarray:
        return np.array([_varint(value, 0)[0] for value in self._values(name, _INT64_LIST)], np.int64)

    def array(self, name: str, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
        values = self._values(name, _BYTES_LIST)
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if set(map(len, values)) != {size}:
            raise Irregular
        # NumPy lets go of the GIL for each value that it copies, which is worth it only for large ones.
        if size >= LARGE_BYTES:
            joined = joined_for_tensorflow([np.frombuffer(value, dtype) for value in values])
        else:
            joined = np.frombuffer(b"".join(values), dtype)
        return joined.reshape(len(values), *shape)

    def _values(self, name: str, kind: int) -> list[memoryview]:
        found = []
        for record, layout in zip(self._records, self._layouts):
            value = layout.values.get(name)
            if not value or value.tag != kind:
                raise Irregular
            found.append(record[value.start : value.end])
        return found


def _values_in(record: memoryview) -> dict[str, _Field]:
    """Where each feature's value lies, in the record's order. The tag is that of its kind of list."""
    values = {}
    features = _only_field(record, _Field(0, 0, len(record)))
    for entry in _fields(record, features):
        # An entry of the map is a name, and then a list that holds one value.
        parts = _fields(record, entry)
        if entry.tag != _FIRST or [part.tag for part in parts] != [_FIRST, _SECOND]:
            raise Irregular
        key, feature = parts
        name = record[key.start : key.end].tobytes()
        kind = _only_field(record, feature, (_BYTES_LIST, _INT64_LIST))
        value = _only_field(record, kind)

        # Odd names, repeated names and several packed integers are left to protobuf.
        if not name.isascii() or name.decode() in values:
            raise Irregular
        if kind.tag == _INT64_LIST and _varint(record, value.start)[1] != value.end:
            raise Irregular
        values[name.decode()] = _Field(kind.tag, value.start, value.end)
    if not values:
        raise Irregular
    return values


def _only_field(record: memoryview, message: _Field, tags: tuple[int, ...] = (_FIRST,)) -> _Field:
    fields = _fields(record, message)
    if len(fields) != 1 or fields[0].tag not in tags:
        raise Irregular
    return fields[0]


def _fields(record: memoryview, message: _Field) -> list[_Field]:
    """Takes every field to be length-delimited. The caller checks the tags."""
    fields = []
    at = message.start
    while at < message.end:
        length, start = _varint(record, at + 1, _LONGEST_LENGTH)
        fields.append(_Field(record[at], start, start + length))
        at = start + length
    if at != message.end:
        raise Irregular
    return fields


def _varint(record: memoryview, start: int, longest: int = _LONGEST_NON_NEGATIVE) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(record[start : start + longest]):
        value |= (byte & ~_MORE) << 7 * count
        if byte < _MORE:
            return value, start + count + 1
    raise Irregular
