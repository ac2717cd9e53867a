"""What the user sees: results on standard output; notes and progress on standard error."""

import errno
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tqdm import tqdm


def say(line: str = "") -> None:
    _write(line, sys.stdout)


def note(line: str) -> None:
    _write(line, sys.stderr)


def warn(line: str) -> None:
    note(f"warning: {line}")


def _write(line: str, stream: TextIO) -> None:
    # A path that is not UTF-8 holds surrogates, which no stream can encode.
    printable = line.encode(errors="backslashreplace").decode()
    try:
        tqdm.write(printable, file=stream)
        stream.flush()
    except OSError as error:
        if not is_hangup(error):
            error.filename = error.filename or ("standard output" if stream is sys.stdout else "standard error")
            raise
        discard_output()


def is_hangup(error: BaseException) -> bool:
    """Whether an error is that of writing to a terminal that has been closed."""
    return isinstance(error, OSError) and error.errno == errno.EIO and any(map(_is_closed_terminal, (1, 2)))


def discard_output() -> None:
    """Sends what would go to a closed terminal nowhere, so that later lines and the exit do not fail too."""
    with open(os.devnull, "w") as nowhere:
        for descriptor in filter(_is_closed_terminal, (1, 2)):
            os.dup2(nowhere.fileno(), descriptor)


def _is_closed_terminal(descriptor: int) -> bool:
    try:
        os.get_terminal_size(descriptor)
    except OSError as error:
        return error.errno == errno.EIO
    return False


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> Any:
    """A progress bar with the time left, drawn only on a terminal."""
    return tqdm(items, desc=label, disable=None, leave=False, dynamic_ncols=True, **options)


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def sentence(text: object) -> str:
    """A user's own words with a full stop, so that another sentence can follow."""
    words = str(text).rstrip()
    return words if words.endswith((".", "!", "?")) else f"{words}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
