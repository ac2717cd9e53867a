"""Carrying a reader's Failure through tf.data, which keeps only the text of a Python exception."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow.compat.v1 as tf

from ..errors import Failure

_OPEN = "[failure]"
_CLOSE = "[/failure]"


@contextmanager
def inside_tf_data() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        text = _described(error).encode(errors="backslashreplace").decode()
        raise RuntimeError(f"{_OPEN}{text}{_CLOSE}") from None


def _described(error: Exception) -> str:
    if isinstance(error, Failure):
        return str(error)
    # The user's own reader failed. The line to show is its last one, not a library's.
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return f"the inputs failed: {type(error).__name__}: {error} ({theirs[-1].filename}, line {theirs[-1].lineno})."


def failure_inside(error: tf.errors.OpError) -> Failure | None:
    """The Failure that a reader raised inside tf.data, if that is what this error reports."""
    found = re.search(f"{re.escape(_OPEN)}(.*?){re.escape(_CLOSE)}", error.message, re.DOTALL)
    return Failure(found[1]) if found else None
