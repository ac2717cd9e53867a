"""The one message for a name that old code wants and we lack."""

from collections.abc import Iterable
from difflib import get_close_matches, ndiff

from ..errors import Failure, old_code_frame

_SHORTEST_WITH_A_SLIP = 5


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
    """Only for a slip of the keys. A name that merely looks alike, as conv2d does to deconv2d, is another function."""
    others = set(known) - {name}  # a name that stops the program when it is called is known too
    close = [other for other in get_close_matches(name, others, cutoff=0.7) if _differs_by_a_letter(name, other)]
    return f"The nearest name is {close[0]}. " if close else ""


def _differs_by_a_letter(first: str, second: str) -> bool:
    if min(len(first), len(second)) < _SHORTEST_WITH_A_SLIP:  # fft and rfft, or sin and sinh
        return False
    first, second = (name.lower().replace("_", "") for name in (first, second))
    changes = [line for line in ndiff(first, second) if not line.startswith(" ")]
    signs = [line[0] for line in changes]
    return len(signs) == len(set(signs)) and not any(line[-1].isdigit() for line in changes)
