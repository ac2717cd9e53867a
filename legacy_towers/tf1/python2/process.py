"""What Python 2's strings need of the whole process."""

import io
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import tensorflow.compat.v1 as tf

from ..._tf import patches
from .strings import byte_strings, encoded


def accept_any_byte() -> None:
    """TensorFlow and `print` refused the text that stands for bytes outside UTF-8, so nothing that worked changes."""
    patches.TEXT_AS_BYTES.apply(_keeping_bytes)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        patches.PRINTED_BYTES(errors="surrogateescape")


def _keeping_bytes(encode: Callable[..., bytes]) -> Callable[..., bytes]:
    @wraps(encode)
    def encode_any(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
        try:
            return encode(bytes_or_text, encoding)
        except UnicodeEncodeError:
            return bytes_or_text.encode(encoding, "surrogateescape")

    return encode_any


compat_as_bytes = _keeping_bytes(tf.compat.as_bytes)


def fetch_byte_strings() -> None:
    """For the rest of the process, Sessions take and give strings as they did in Python 2."""
    patches.SESSION_STRINGS.apply(_with_byte_strings)


def _with_byte_strings(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def run_converted(session: Any, options: Any, feeds: dict[Any, Any] | None, *rest: Any) -> Any:
        feeds = feeds and {tensor: encoded(value) for tensor, value in feeds.items()}
        return byte_strings(run(session, options, feeds, *rest))

    return run_converted
