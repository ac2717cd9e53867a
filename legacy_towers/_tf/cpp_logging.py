"""The level of TensorFlow's C++ log, which reads TF_CPP_MIN_LOG_LEVEL only while TensorFlow is being imported.

Python has no way to change it later, so this calls Abseil's functions in TensorFlow's library. Where a build does not
export them, the level stays as it is.
"""

import ctypes
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

FATAL = 3

# The names that C++ gives to absl::NAMESPACE::MinLogLevel and SetMinLogLevel. Each version has its own namespace.
_NAMESPACE = re.compile(r"#define ABSL_OPTION_INLINE_NAMESPACE_NAME (\w+)")
_GETTER = "_ZN4absl{}11MinLogLevelEv"
_SETTER = "_ZN4absl{}14SetMinLogLevelENS0_18LogSeverityAtLeastE"


def exchange_level(level: int) -> int:
    """Sets the level of a TensorFlow that has been imported, and returns the earlier one."""
    if not (functions := _functions()):
        return level
    get_level, set_level = functions
    earlier = get_level()
    set_level(level)
    return earlier


@cache
def _functions() -> tuple[Any, Any] | None:
    folder = Path(sys.modules["tensorflow"].__file__ or "").parent
    try:
        name = _NAMESPACE.findall((folder / "include/absl/base/options.h").read_text(encoding="utf-8"))[0]
        library = ctypes.CDLL(str(folder / "libtensorflow_framework.so.2"))
        namespace = f"{len(name)}{name}"
        return library[_GETTER.format(namespace)], library[_SETTER.format(namespace)]
    except (OSError, IndexError, AttributeError):
        return None
