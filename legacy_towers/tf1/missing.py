"""The one message for a name that old code wants and we lack."""

import sys
from types import FrameType

from ..errors import Failure

# Marks the builtins of old modules, and so their frames.
OLD_CODE = "__old_code__"


class MissingName(Failure, AttributeError):
    """An AttributeError too, so that old code can probe with `hasattr`."""


class MissingModule(Failure, ImportError):
    """An ImportError too, so that old code can fall back on another import."""


def located(message: str) -> str:
    """The message, after the file and line that old code has reached."""
    frame: FrameType | None = sys._getframe()
    while frame and OLD_CODE not in frame.f_builtins:
        frame = frame.f_back

    if frame is None:
        return message
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}: {message}"
