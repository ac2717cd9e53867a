"""The one message for a name that old code wants and we lack."""

from collections.abc import Iterable
from difflib import get_close_matches

from ..errors import Failure, old_code_frame


class MissingName(Failure, AttributeError):
    """An AttributeError too, so that old code can probe with `hasattr`."""


class MissingModule(Failure, ImportError):
    """An ImportError too, so that old code can fall back on another import."""


def located(message: str) -> str:
    """The message, after the file and line that old code has reached."""
    frame = old_code_frame()
    if frame is None:
        return message
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}: {message}"


def unavailable(path: str) -> str:
    return f"{path.replace('tensorflow.', 'tf.', 1)} is not available."


def nearest_spelling(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, known, n=1, cutoff=0.75)
    return f"The nearest name is {close[0]}. " if close else ""
