"""`tf.contrib.training.HParams`: named settings, each of which keeps the type of its default."""

import json
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

__all__ = ["HParams"]

_ASSIGNMENT = re.compile(r"(?P<name>[a-zA-Z][\w.]*)\s*=\s*(?:\[(?P<items>[^\]]*)\]|(?P<value>[^,\[]*))(?:$|,\s*)")
_BOOLEANS = {"true": True, "True": True, "1": True, "false": False, "False": False, "0": False}


class HParams:
    def __init__(self, **defaults: Any) -> None:
        self._kinds: dict[str, tuple[type, bool]] = {}  # each one's type, and whether it is a list of those
        for name, value in defaults.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"the hyperparameter name {name} is taken.")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"the hyperparameter {name} cannot be an empty list.")
        self._kinds[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._kinds[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"the hyperparameter {name} takes {'a list' if is_list else 'one value'}, not {value!r}.")
        if is_list:
            setattr(self, name, [_cast(name, kind, item) for item in value])
        else:
            setattr(self, name, _cast(name, kind, value))

    def del_hparam(self, name: str) -> None:
        if name in self._kinds:
            delattr(self, name)
            del self._kinds[name]

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> "HParams":
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def parse(self, values: str) -> "HParams":
        """Reads text such as `rate=0.1,sizes=[64,32]`."""
        parsed: dict[str, Any] = {}
        position = 0
        while position < len(values):
            match = _ASSIGNMENT.match(values, position)
            if match is None:
                raise ValueError(f"expected name=value or name=[values], not {values[position:]!r}.")
            position = match.end()

            name = match["name"]
            if name not in self._kinds or name in parsed:
                raise ValueError(f"the hyperparameter {name} is unknown, or given twice.")
            kind, _ = self._kinds[name]
            if match["items"] is None:
                parsed[name] = _read(name, kind, match["value"])
            else:
                parsed[name] = [_read(name, kind, item) for item in re.split("[ ,]", match["items"]) if item]
        return self.override_from_dict(parsed)

    def parse_json(self, values_json: str) -> "HParams":
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._kinds}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self._kinds else default

    def __contains__(self, key: str) -> bool:
        return key in self._kinds

    def __repr__(self) -> str:
        return f"HParams({sorted(self.values().items())})"

    def __str__(self) -> str:
        return str(sorted(self.values().items()))


def _read(name: str, kind: type, text: str) -> Any:
    try:
        return _BOOLEANS[text] if kind is bool else kind(text)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"the hyperparameter {name} takes a {kind.__name__}, not {text!r}.") from None


def _cast(name: str, kind: type, value: Any) -> Any:
    """An integer may stand for a float. Nothing else changes its type."""
    if kind is type(None) or type(value) is kind:
        return value

    wanted: type = kind
    if issubclass(kind, Real) and kind is not bool:
        wanted = Integral if issubclass(kind, Integral) else Real
    if isinstance(value, bool) or not isinstance(value, wanted):
        raise ValueError(f"the hyperparameter {name} takes a {kind.__name__}, not {value!r}.")
    return kind(value)
