"""Keeps compiled old code in the user's cache folder, so that only a file's first launch pays for compiling it.

A source file's entry is used only if everything that it was made from is unchanged, byte for byte.
A cache that is missing, damaged or read-only costs time, and nothing else.
"""

import hashlib
import marshal
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ..files import atomic_write, cache_home

_DIGEST_BYTES = hashlib.sha256().digest_size
_KEPT_SECONDS = 30 * 24 * 3600


def cached(compile_source: Callable[[], Any], source: bytes, path: str, *settings: object) -> Any:
    """What `compile_source` returns, which `marshal` must be able to store."""
    # Two installations keep separate entries, or each would replace the other's at every launch.
    name = repr((path, settings, __file__, sys.version, sys.flags.optimize))
    entry = cache_home() / f"code/{hashlib.sha256(name.encode()).hexdigest()[:32]}"
    origin = _digest(name.encode(), _COMPILER, source)

    with suppress(OSError), open(entry, "rb", buffering=0) as file:
        seal, content = file.read(_DIGEST_BYTES), file.readall()
        # In a folder that users share, one user's entry is not run by another.
        is_trusted = os.fstat(file.fileno()).st_uid in (0, os.geteuid())
        if is_trusted and seal == _digest(origin, content):
            return marshal.loads(content)

    result = compile_source()
    with suppress(OSError, ValueError):  # marshal refuses code that is nested very deeply
        content = marshal.dumps(result)
        _store(entry, _digest(origin, content) + content)
    return result


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


# Our own files as they were imported, since a checkout changes while its version number does not.
_COMPILER = _digest(*(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))))


def _store(entry: Path, content: bytes) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _remove_unused(entry.parent)
    with atomic_write(entry) as temporary:
        temporary.write_bytes(content)


@cache
def _remove_unused(folder: Path) -> None:
    """Entries outlive the files that they were made from."""
    for entry in folder.iterdir():
        with suppress(OSError):
            status = entry.stat()
            if max(status.st_atime, status.st_mtime) < time.time() - _KEPT_SECONDS:
                entry.unlink()
