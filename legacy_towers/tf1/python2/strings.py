"""Python 2 had one type for text and bytes. Where the two meet, text is UTF-8 with any other byte kept."""

import io
from typing import Any

_CODEC = ("utf-8", "surrogateescape")


def as_bytes(data: Any) -> Any:
    return data.encode(*_CODEC) if isinstance(data, str) else data


def as_text(data: Any) -> Any:
    return data.decode(*_CODEC) if isinstance(data, bytes) else data


def binary_file(file: Any) -> Any:
    """Python 2 read and wrote binary data through files opened as text."""
    return getattr(file, "buffer", file)


class _TextFile(io.TextIOWrapper):
    def write(self, data: Any) -> int:
        return super().write(as_text(data))


class _BinaryWriter(io.BufferedWriter):
    def write(self, data: Any) -> int:
        return super().write(as_bytes(data))


class _BinaryUpdater(io.BufferedRandom):
    def write(self, data: Any) -> int:
        return super().write(as_bytes(data))


def open_file(name: Any, mode: str = "r", buffering: int = -1, **options: Any) -> Any:
    """Python 2's `open`: the file takes both strings and bytes, and translates line endings only in mode U."""
    if options:  # written for Python 3
        return open(name, mode, buffering, **options)

    raw = io.FileIO(name, mode.replace("U", "").replace("t", "") or "r")
    binary: Any
    if raw.readable() and raw.writable():
        binary = _BinaryUpdater(raw)
    elif raw.writable():
        binary = _BinaryWriter(raw)
    else:
        binary = io.BufferedReader(raw)
    if "b" in mode:
        return binary

    newline = None if "U" in mode else "\n"
    text = _TextFile(binary, *_CODEC, newline, line_buffering=buffering in (0, 1))
    vars(text)["mode"] = mode
    return text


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
