"""Values for flags, wherever they came from, and the settings that they make."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from ..flags import Flags

F = TypeVar("F", bound=Flags)

_LONGEST_VALUE_SHOWN = 200


@dataclass(frozen=True)
class FlagValues:
    """What the user gave, and the defaults that stand in place of the settings classes' own."""

    given: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def with_defaults(self, **defaults: Any) -> "FlagValues":
        return replace(self, defaults={**self.defaults, **defaults})

    def settings(self, kind: type[F]) -> F:
        """Freezes the flags of one class."""
        values = {**self.defaults, **self.given}
        chosen = {}
        for setting in fields(kind):
            if setting.name in values:
                value = values[setting.name]
                chosen[setting.name] = tuple(value) if isinstance(value, list) else value
        return kind(**chosen)


def as_typed(values: Mapping[str, Any]) -> str:
    """The flags as they would be typed in a shell. A value of many lines is cut."""
    words = []
    for name, value in values.items():
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        if len(text) > _LONGEST_VALUE_SHOWN:
            text = f"{text[:_LONGEST_VALUE_SHOWN]}..."
        words.append(f"--{name}={shlex.quote(text)}")
    return " ".join(words)
