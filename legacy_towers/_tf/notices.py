"""Hiding TensorFlow's notices that TensorFlow 1 is deprecated, which help no one who runs old code."""

import logging
import sys
from traceback import walk_stack

from . import patches

_LIBRARIES = ("tensorflow", "tf_keras", "tf_slim")
_LOGGING_MODULES = (__name__, "logging", "tensorflow.python.platform.tf_logging")


def hide_layer_notices() -> None:
    """Each old layer and cell would tell the user to rewrite it for Keras."""
    patches.WARNING_FILTER("ignore", message=r"`(tf|layer)\.\S+` is deprecated(,? and will be rem|\. This class)")


def log_all_but_notices() -> None:
    """TensorFlow's logger shows what it did on TensorFlow 1, such as a script's own `tf.logging` lines."""
    patches.DEPRECATED_FUNCTIONS.apply(lambda _: False)
    patches.DEPRECATED_NAMES.apply(lambda _: 0)
    patches.LOG_LEVEL(logging.NOTSET)
    patches.LOG_FILTER(lambda record: not _is_notice(record))


def _is_notice(record: logging.LogRecord) -> bool:
    """Scripts write to TensorFlow's logger too, so this looks at who called it."""
    message = str(record.msg)
    if " is deprecated" not in message and "Instructions for" not in message:
        return False
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    caller = next((module for module in modules if module not in _LOGGING_MODULES), "")
    return caller.partition(".")[0] in _LIBRARIES
