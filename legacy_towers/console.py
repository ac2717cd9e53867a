"""What the user sees: results on standard output; notes and progress on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def say(line: str = "") -> None:
    tqdm.write(line, file=sys.stdout)
    sys.stdout.flush()


def note(line: str) -> None:
    tqdm.write(line, file=sys.stderr)


def warn(line: str) -> None:
    note(f"warning: {line}")


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> Any:
    """A progress bar with the time left, drawn only on a terminal."""
    return tqdm(items, desc=label, disable=None, leave=False, dynamic_ncols=True, **options)


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
