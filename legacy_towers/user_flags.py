"""Whose flag a flag is: the trainer's, or that of the user's program.

A program defines flags as fields of its settings class, or with absl. Where it uses the name of one of the
trainer's flags, both get the value, unless the name is in LATER_FLAGS: such a flag stays the program's alone.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from enum import Enum
from typing import Any

from absl import flags as absl

from .console import listing, note
from .flags import Flags

VALIDATION_FLAGS = ("keep_best", "patience", "monitor", "validation_examples", "validate_every")
# A working program may use these names for something else, so the trainer gives way. Every new flag belongs here.
LATER_FLAGS = (
    *("update_ops", "allow_unused_tensors", "verify", "verify_train_op", "verify_feed", "json"),
    *("variable_update", "cpu_kernels", "cpu_forms", "xla"),
    *VALIDATION_FLAGS,
)

_FRAMEWORKS = ("absl.", "tensorflow.", "tf_slim.", "tf_keras.", "keras.", "legacy_towers.tf1.original.")


def is_programs_own(settings: Flags, name: str) -> bool:
    """Whether the program has redefined a later flag. Our own models do so only to give it another default."""
    if name not in LATER_FLAGS:
        return False
    definer = next(base for base in type(settings).__mro__ if name in inspect.get_annotations(base))
    return not definer.__module__.startswith(f"{__package__}.")


def is_default_of_own_flag(kind: type[Flags], name: str, value: object) -> bool:
    """Whether an argument that `run_script` took later, such as `inference`, is meant for the program's flag."""
    return hasattr(kind, name) and not callable(value)


def shared_with_absl(kind: type[Flags]) -> set[str]:
    """The settings that an absl flag of the same name gives its default, and that give it their value."""
    return {setting.name for setting in fields(kind) if setting.name not in LATER_FLAGS} & absl_flags().keys()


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
