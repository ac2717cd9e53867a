"""Python 2's files, which took and gave one type of string in any mode, and `csv` on them."""

import csv
import gzip
import io
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from .strings import CODEC, ByteString, as_bytes, as_read, as_text, called_by_python2, taking_text


class _TextFile(io.TextIOWrapper):
    def write(self, data: Any) -> int:
        return super().write(as_text(data))


class _BinaryWriter(io.BufferedWriter):
    def write(self, data: Any) -> int:
        return super().write(as_bytes(data))


def _giving_byte_strings(kind: type[io.BufferedIOBase]) -> Any:
    """A kind of binary file that gives Python 2 code ByteStrings, and libraries plain bytes."""

    def reader(read: Callable[..., Any]) -> Callable[..., Any]:
        def call(file: Any, size: int | None = -1) -> Any:
            data = read(file, size)
            return as_read(data) if called_by_python2() else data

        return call

    # Iteration and `readlines` go through `readline`.
    return type(kind.__name__, (kind,), {"read": reader(kind.read), "readline": reader(kind.readline)})


class _BinaryUpdater(io.BufferedRandom):
    def write(self, data: Any) -> int:
        return super().write(as_bytes(data))


_OldReader = _giving_byte_strings(io.BufferedReader)
_OldUpdater = _giving_byte_strings(_BinaryUpdater)


def open_file(name: Any, mode: str = "r", buffering: int = -1, **options: Any) -> Any:
    """Python 2's `open`: the file takes both strings and bytes, and translates line endings only in mode U."""
    if options:  # written for Python 3
        return open(name, mode, buffering, **options)

    raw = io.FileIO(name, mode.replace("U", "").replace("t", "") or "r")
    binary: Any
    if raw.readable() and raw.writable():
        binary = _OldUpdater(raw) if "b" in mode else _BinaryUpdater(raw)
    elif raw.writable():
        binary = _BinaryWriter(raw)
    else:
        binary = _OldReader(raw) if "b" in mode else io.BufferedReader(raw)
    if "b" in mode:
        return binary

    newline = None if "U" in mode else "\n"
    text = _TextFile(binary, *CODEC, newline, line_buffering=buffering in (0, 1))
    vars(text)["mode"] = mode
    return text


def io_open(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    """Only its text files were Python 3's already."""
    if "b" in mode and not arguments and not options and not isinstance(file, int):
        return open_file(file, mode)
    return open(file, mode, *arguments, **options)


class GzipFile(gzip.GzipFile):
    write = taking_text(gzip.GzipFile.write)


def gzip_open(filename: Any, mode: str = "rb", compresslevel: int = 9, **options: Any) -> Any:
    if "t" in mode or not isinstance(filename, str | bytes):  # written for Python 3
        return gzip.open(filename, mode, compresslevel, **options)
    return GzipFile(filename, mode, compresslevel)


def string_file(content: Any = "") -> Any:
    """`StringIO`, which held an image as readily as text."""
    return io.StringIO(content) if content and isinstance(content, str) else _Buffer(content or b"")


class _Buffer(io.BytesIO):
    """Gives text back if it was given only text."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._is_text = not content

    def write(self, data: Any) -> int:
        self._is_text = self._is_text and isinstance(data, str)
        return super().write(as_bytes(data))

    def writelines(self, lines: Any) -> None:
        for line in lines:
            self.write(line)

    def getvalue(self) -> Any:
        return self._as_given(super().getvalue())

    def read(self, size: int | None = -1) -> Any:
        return self._as_given(super().read(size))

    def readline(self, size: int | None = -1) -> Any:
        return self._as_given(super().readline(size))

    def readlines(self, size: int | None = -1) -> Any:
        return list(map(self._as_given, super().readlines(size)))

    def __next__(self) -> Any:
        return self._as_given(super().__next__())

    def _as_given(self, data: bytes) -> Any:
        return as_text(data) if self._is_text else data


def csv_reader(lines: Iterable[Any], *dialect: Any, **options: Any) -> Any:
    return csv.reader(map(as_text, lines), *dialect, **_as_texts(options))


class CsvWriter:
    def __init__(self, file: Any, *dialect: Any, **options: Any) -> None:
        if isinstance(file, io.BufferedIOBase):  # such as gzip's
            file = SimpleNamespace(write=taking_text(file.write))
        self._writer = csv.writer(file, *dialect, **_as_texts(options))
        self.dialect = self._writer.dialect

    def writerow(self, row: Iterable[Any]) -> Any:
        return self._writer.writerow(map(as_text, str(row) if isinstance(row, ByteString) else row))

    def writerows(self, rows: Iterable[Iterable[Any]]) -> None:
        for row in rows:
            self.writerow(row)


class DictReader(csv.DictReader):
    def __init__(self, f: Iterable[Any], *arguments: Any, **options: Any) -> None:
        super().__init__(map(as_text, f), *arguments, **_as_texts(options))


class DictWriter(csv.DictWriter):
    def __init__(self, f: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(f, *arguments, **_as_texts(options))
        self.writer: Any = CsvWriter(f, self.writer.dialect)


def _as_texts(options: dict[str, Any]) -> dict[str, Any]:
    return {name: as_text(value) for name, value in options.items()}
