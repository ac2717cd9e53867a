"""What Python 2's strings need of the whole process."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..._tf import patches
from .strings import byte_strings, encoded


def accept_any_byte() -> None:
    """TensorFlow refuses the text that stands for bytes outside UTF-8, or crashes on it."""
    patches.TEXT_AS_BYTES.apply(_keeping_bytes)
    patches.FED_STRINGS.apply(_feeding_bytes)
    patches.RETURNED_STRINGS.apply(_returning_bytes)
    patches.EAGER_STRINGS.apply(_converting_bytes)


def _keeping_bytes(encode: Callable[..., bytes]) -> Callable[..., bytes]:
    @wraps(encode)
    def encode_any(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
        try:
            return encode(bytes_or_text, encoding)
        except UnicodeEncodeError:
            return bytes_or_text.encode(encoding, "surrogateescape")

    return encode_any


compat_as_bytes = _keeping_bytes(tf.compat.as_bytes)


def _feeding_bytes(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def run_encoded(session: Any, options: Any, feeds: dict[Any, Any] | None, *rest: Any) -> Any:
        feeds = feeds and {tensor: encoded(value) for tensor, value in feeds.items()}
        return run(session, options, feeds, *rest)

    return run_encoded


def _returning_bytes(convert: Callable[..., Any]) -> Any:
    """For what a `py_func` returns, or a data set's generator yields."""

    @wraps(convert)
    def convert_encoded(value: Any, dtype: Any = None) -> Any:
        is_number = dtype is not None and np.dtype(dtype).kind not in "OSU"
        return convert(value if is_number else encoded(value), dtype)

    return staticmethod(convert_encoded)


def _converting_bytes(convert: Callable[..., Any]) -> Callable[..., Any]:
    """For eager tensors, which a data set's generator makes in graph mode too."""

    @wraps(convert)
    def convert_encoded(value: Any, ctx: Any, dtype: Any = None) -> Any:
        is_string = isinstance(value, str | bytes) or (dtype is not None and dtype == tf.string)
        return convert(encoded(value) if is_string else value, ctx, dtype)

    return convert_encoded


def fetch_byte_strings() -> None:
    """For the rest of the process, Sessions give strings that equal text."""
    patches.FETCHED_STRINGS.apply(lambda run: wraps(run)(lambda *arguments: byte_strings(run(*arguments))))
