"""Carrying a reader's Failure through tf.data, which keeps only the text of a Python exception."""

import re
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
    except Failure as failure:
        text = str(failure).encode(errors="backslashreplace").decode()
        raise RuntimeError(f"{_OPEN}{text}{_CLOSE}") from None


def failure_inside(error: tf.errors.OpError) -> Failure | None:
    """The Failure that a reader raised inside tf.data, if that is what this error reports."""
    found = re.search(f"{re.escape(_OPEN)}(.*?){re.escape(_CLOSE)}", error.message, re.DOTALL)
    return Failure(found[1]) if found else None
