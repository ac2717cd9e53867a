"""A user's program's flags: its settings class, and those that its old model code defines with absl."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from absl import flags as absl_flags

from ..flags import Flags
from ..options import LATER_FLAGS, ScriptFlags
from ..recipes.flag_values import FlagValues
from .command_line import CommandLine

_FRAMEWORKS = ("absl.", "tensorflow.", "tf_slim.", "tf_keras.", "keras.")


class ProgramFlags:
    """Where an absl flag shares a name with one of ours, its default becomes ours and it receives the user's value."""

    def __init__(self, kind: type[ScriptFlags], defaults: Mapping[str, Any]) -> None:
        self.kind = kind
        self._defaults = dict(defaults)
        self._theirs = _defined_with_absl()
        # A name that we added after the first release stays the program's.
        self._shared = (self._theirs.keys() & flag_names(kind)) - set(LATER_FLAGS)

    def parse(self, arguments: Sequence[str], *classes: type[Flags], **layout: Any) -> CommandLine:
        """`classes` are a subcommand's flags, which hide any of the program's that have their names."""
        self.kind(**self._defaults)  # a misspelt or senseless default is the program's fault, whatever the user types
        taken = self._shared | flag_names(*classes)
        return CommandLine(
            arguments,
            *classes,
            self.kind,
            defaults={name: self._theirs[name].value for name in self._shared} | self._defaults,
            borrowed=[entry for name, entry in self._theirs.items() if name not in taken],
            **layout,
        )

    def settings(self, values: FlagValues) -> Any:
        """Freezes the values, and hands them to the program's absl flags too."""
        settings = values.settings(self.kind)
        for name in self._shared:
            self._theirs[name].value = getattr(settings, name)
        absl_flags.FLAGS.mark_as_parsed()
        return settings


def flag_names(*classes: type[Flags]) -> set[str]:
    return {setting.name for kind in classes for setting in fields(kind)}


def _defined_with_absl() -> dict[str, absl_flags.Flag]:
    found: dict[str, absl_flags.Flag] = {}
    for module, entries in absl_flags.FLAGS.flags_by_module_dict().items():
        if not module.startswith(_FRAMEWORKS):
            found |= {entry.name: entry for entry in entries}
    return found
