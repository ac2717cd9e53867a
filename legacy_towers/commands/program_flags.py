"""Parsing the flags of a user's program: its settings class, and those that its old model code defines with absl."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from absl import flags as absl

from ..console import warn
from ..flags import Flags
from ..options import ScriptFlags
from ..recipes.flag_values import FlagValues, as_typed
from ..user_flags import absl_changes, absl_flags, set_absl_flags, shared_with_absl
from .command_line import CommandLine


class ProgramFlags:
    """Where an absl flag shares a name with one of ours, its default becomes ours and it receives the user's value."""

    def __init__(self, kind: type[ScriptFlags], defaults: Mapping[str, Any]) -> None:
        self.kind = kind
        self._defaults = dict(defaults)
        self._theirs = absl_flags()
        self._were_read = absl.FLAGS.is_parsed()
        self._shared = shared_with_absl(kind)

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

    def restore(self, recorded: Mapping[str, Any]) -> None:
        """Gives the absl flags that the user left out the values that a run recorded."""
        changes = {name: value for name, value in absl_changes(recorded).items() if name not in self._shared}
        set_absl_flags(changes)
        if changes and self._were_read:
            warn(
                "the script read FLAGS before run_script, so what it computed then does not follow the run's flags. "
                f"If the net depends on that, pass {as_typed(changes)}."
            )

    def settings(self, values: FlagValues) -> Any:
        """Freezes the values, and hands them to the program's absl flags too."""
        settings = values.settings(self.kind)
        for name in self._shared:
            self._theirs[name].value = getattr(settings, name)
        absl.FLAGS.mark_as_parsed()
        return settings


def flag_names(*classes: type[Flags]) -> set[str]:
    return {setting.name for kind in classes for setting in fields(kind)}
