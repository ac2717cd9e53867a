"""Python 2's strings on their way into TensorFlow and out of it."""

from collections.abc import Callable, Iterator, MutableSequence
from functools import wraps
from typing import Any

import tensorflow.compat.v1 as tf

from .strings import ByteString, as_read, as_text, byte_strings, called_by_python2, encoded, taking_text


def _calling_python2(make_op: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make_op)
    def make(func: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return make_op(lambda *inputs: func(*byte_strings(inputs)), *arguments, **options)

    return make


py_func = _calling_python2(tf.py_func)
numpy_function = _calling_python2(tf.numpy_function)


def bytes_list(value: Any = ()) -> Any:
    return tf.train.BytesList(value=None if value is None else encoded(list(value)))


def value_of(owner: Any) -> Any:
    """`owner.value`, in a file that reads records."""
    return _RecordStrings(owner.value) if type(owner) is tf.train.BytesList else owner.value


class _RecordStrings(MutableSequence[Any]):
    def __init__(self, field: Any) -> None:
        self._field = field

    def __len__(self) -> int:
        return len(self._field)

    def __getitem__(self, index: Any) -> Any:
        return byte_strings(self._field[index])

    def __iter__(self) -> Iterator[Any]:
        return map(ByteString, self._field)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._field[index] = encoded(list(value) if isinstance(index, slice) else value)

    def __delitem__(self, index: Any) -> None:
        del self._field[index]

    def insert(self, index: int, value: Any) -> None:
        self._field.insert(index, encoded(value))

    def __eq__(self, other: Any) -> bool:
        return list(self) == other

    def __repr__(self) -> str:
        return repr(list(self))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_field"), name)


class TFRecordWriter(tf.io.TFRecordWriter):
    write = taking_text(tf.io.TFRecordWriter.write)


class GFile(tf.gfile.GFile):
    """Reads any bytes in either mode: scripts opened images with "r"."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        super().__init__(name, mode if "b" in mode else f"{mode}b")
        self._is_text = "b" not in mode

    def read(self, n: int = -1) -> Any:
        return self._as_opened(super().read(n), called_by_python2())

    def readline(self) -> Any:
        return self._as_opened(super().readline(), called_by_python2())

    def readlines(self) -> Any:
        for_python2 = called_by_python2()
        return [self._as_opened(line, for_python2) for line in super().readlines()]

    def __next__(self) -> Any:
        return self._as_opened(super().__next__(), called_by_python2())

    def _as_opened(self, data: Any, for_python2: bool) -> Any:
        if self._is_text:
            return as_text(data)
        return as_read(data) if for_python2 else data
