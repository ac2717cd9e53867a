"""Failures that a user can mend, and how a command reports them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType


class Failure(Exception):
    """An expected failure. Its message names the file, line or flag, and what to do."""

    exit_status = 1


class UsageError(Failure, ValueError):
    """A flag or argument that makes no sense."""

    exit_status = 2


def install_hint(extra: str) -> str:
    return f'In a clone of legacy_towers, run: pip install ".[{extra}]"'


def require(module: str, extra: str) -> ModuleType:
    """Imports a dependency that only an extra brings."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Failure(f"this needs {module.split('.')[0]} ({error}). {install_hint(extra)}") from None


@contextmanager
def exit_on_failure() -> Iterator[None]:
    """Turns an expected failure into one message and an exit status."""
    try:
        yield
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.exit_status)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        # A step may still be running on TensorFlow's threads, which an ordinary exit would wait for or crash.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(130)
