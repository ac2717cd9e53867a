"""Whose flag a flag is: the trainer's, or the program's own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from typing import Any

from absl import flags as absl

from .console import listing, note

_FRAMEWORKS = ("absl.", "tensorflow.", "tf_slim.", "tf_keras.", "keras.")


def absl_flags() -> dict[str, absl.Flag]:
    """Those that the program has defined with absl or `tf.app.flags`."""
    found: dict[str, absl.Flag] = {}
    for module, entries in absl.FLAGS.flags_by_module_dict().items():
        if not module.startswith(_FRAMEWORKS):
            found |= {entry.name: entry for entry in entries}
    return found


def absl_values() -> dict[str, Any]:
    """Their values, for a run to record."""
    return {name: _recorded(entry.value) for name, entry in absl_flags().items() if _is_plain(entry.value)}


def absl_changes(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Of a run's absl flags, those that the user has left at another default than the run's value."""
    unset = {name: entry for name, entry in absl_flags().items() if entry.using_default_value}
    return {name: value for name, value in recorded.items() if name in unset and _recorded(unset[name].value) != value}


def set_absl_flags(values: Mapping[str, Any]) -> None:
    """Gives absl flags the values that a run recorded, and says so."""
    for name, value in values.items():
        entry = absl.FLAGS[name]
        if value is not None and isinstance(entry.parser, absl.EnumClassParser):
            member = entry.parser.parse
            value = list(map(member, value)) if isinstance(value, list) else member(value)
        entry.value = value
    if values:
        note("using " + listing((f"--{name}={value}" for name, value in values.items()), len(values)))


@contextmanager
def absl_flags_set_to(values: Mapping[str, Any]) -> Iterator[None]:
    """For a model that another program opens, whose own flags must be left as they were."""
    before = {name: absl.FLAGS[name].value for name in values}
    set_absl_flags(values)
    try:
        yield
    finally:
        for name, value in before.items():
            absl.FLAGS[name].value = value


def _is_plain(value: Any) -> bool:
    """Scripts also kept whole objects on FLAGS."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | Enum)


def _recorded(value: Any) -> Any:
    """As it reads back from run.json."""
    if isinstance(value, list | tuple):
        return [_recorded(part) for part in value]
    return value.name if isinstance(value, Enum) else value
