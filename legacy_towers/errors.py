"""Failures that a user can mend, and how a command reports them."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import FrameType, ModuleType

# What TensorFlow puts before the cause of an error.
_PYTHON_STACK = re.compile(r"Detected at node.*\n(?:\s*File .*\n|    .*\n|Node: .*\n|<stack .*\n|\n)*")
_HEADING = re.compile(r"$|Graph execution error|From /job:\S+$|\d+ root error")
_EAGER_OP = re.compile(r"\{\{function_node \S+\}\} | \[Op:.*")
_NUMBERED_STATUS = re.compile(r"^\(\d+\) \w+: +")

# Marks the builtins of old modules, and so their frames.
OLD_CODE = "__old_code__"


class Failure(Exception):
    """An expected failure. Its message names the file, line or flag, and what to do."""

    exit_status = 1


class UsageError(Failure, ValueError):
    """A flag or argument that makes no sense."""

    exit_status = 2


def cause_of(error: BaseException) -> str:
    """The line of a TensorFlow error that says what went wrong, without the stack traces and node names around it."""
    message = _PYTHON_STACK.sub("", getattr(error, "message", None) or str(error))
    lines = (line.strip() for line in message.splitlines())
    cause = next((line for line in lines if not _HEADING.match(line)), type(error).__name__)
    return _NUMBERED_STATUS.sub("", _EAGER_OP.sub("", cause)).rstrip(".")


def cause_of_file_error(error: BaseException) -> str:
    """The system's own words, such as "No space left on device". TensorFlow puts them after the path."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return cause_of(error).rpartition("; ")[2]


def old_code_frame() -> FrameType | None:
    """The innermost call in this thread that old code has made, if there is one."""
    frame: FrameType | None = sys._getframe()
    while frame and OLD_CODE not in frame.f_builtins:
        frame = frame.f_back
    return frame


def install_hint(extra: str) -> str:
    return f'In a clone of legacy_towers, run: pip install ".[{extra}]" (from a wheel: "FILE.whl[{extra}]")'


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
