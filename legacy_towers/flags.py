"""Settings as frozen dataclasses, each field of which is also a flag."""

import math
import operator
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any

from .errors import UsageError
from .files import local_path

_COMPARISONS = {"at least": operator.ge, "above": operator.gt, "at most": operator.le, "below": operator.lt}


def flag(
    default: Any,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    choices: Sequence[str] = (),
    path: bool = False,
    bookkeeping: bool = False,
) -> Any:
    """Declares a dataclass field as a flag, with its help text and the values that it accepts.

    Args:
        path: It names a local file or folder, so a URL is refused and workers may differ in it.
        bookkeeping: It does not shape the loss curve, so a change in it is not reported.
    """
    given = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    bounds = {words: bound for words, bound in given.items() if bound is not None}
    metadata = {"help": help, "bounds": bounds, "choices": choices, "path": path, "bookkeeping": bookkeeping}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Refuses a value that its field does not accept, from the command line or from Python."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is None:
                continue
            rule = _broken_rule(setting, value)
            if rule:
                raise UsageError(f"--{setting.name} must be {rule}, not {value!r}.")
            if setting.metadata.get("path"):
                for path in value if isinstance(value, tuple | list) else [value]:
                    local_path(path, f"--{setting.name}")


def _broken_rule(setting: Field[Any], value: Any) -> str | None:
    choices = setting.metadata.get("choices")
    if choices and value not in choices:
        return "one of " + ", ".join(choices)
    items = value if isinstance(value, tuple | list) else [value]
    if any(isinstance(item, float) and not math.isfinite(item) for item in items):
        return "a finite number"
    if isinstance(setting.default, tuple) and isinstance(value, str):
        return "a tuple of strings"
    for words, bound in setting.metadata.get("bounds", {}).items():
        if not all(_COMPARISONS[words](item, bound) for item in items):
            return f"{words} {bound}"
    return None


def with_role(settings: Flags, role: str) -> list[str]:
    """The names of the flags that were declared as `path` or as `bookkeeping`."""
    return [setting.name for setting in fields(settings) if setting.metadata.get(role)]


def help_text(setting: Field[Any]) -> str:
    text = setting.metadata.get("help", setting.name)
    choices = setting.metadata.get("choices")
    return f"{text} One of: {', '.join(choices)}." if choices else text
