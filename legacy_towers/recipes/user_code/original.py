"""Facts about a model's original repository: its files, the names that they define, and digests of their syntax."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar


@dataclass(frozen=True)
class SourceFile:
    """One of the original's files.

    Attributes:
        path: Where it is in the repository.
        defines: The names by which it is told from another project's file, separated by spaces.
        constants: For each of its constants, as tf1/outline.py names them, the flag that takes its value.
        functions: The only functions that matter to us, if not all do.
    """

    path: str
    defines: str
    constants: Mapping[str, str] = field(default_factory=dict)
    functions: tuple[str, ...] = ()


def same_names(names: str) -> dict[str, str]:
    """Constants whose flags have their names, in lower case."""
    return {name: name.lower() for name in names.split()}


class Original:
    """What is needed to tell a user's edits from the published code. A model's subclass fills it in."""

    repository: ClassVar[str]
    config: ClassVar[SourceFile]
    # The object in the configuration module that holds the constants, if the module itself does not.
    config_object: ClassVar[str] = ""
    # The model module first, then any that it builds the net with.
    net: ClassVar[tuple[SourceFile, ...]] = ()
    # The model module's functions whose work is done by our code.
    unused: ClassVar[tuple[str, ...]] = ()
    # Input code and tower code, which ours replaces.
    replaced: ClassVar[tuple[SourceFile, ...]] = ()
    # The scripts that have drop-ins, with the multi-GPU trainer first.
    scripts: ClassVar[tuple[SourceFile, ...]]
    # What tools/print_digests.py prints for an unedited copy.
    digests_file: ClassVar[Path]
    # Values in the scripts that our flags spell otherwise.
    spellings: ClassVar[Mapping[str, str]] = {}

    @property
    def sources(self) -> tuple[SourceFile, ...]:
        return (self.config, *self.net, *self.replaced, *self.scripts)

    @cached_property
    def digests(self) -> set[str]:
        """Those of every unedited function and constant."""
        return {line.split()[0] for line in self.digests_file.read_text().splitlines()}

    def flags_from(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        """The configuration's constants, as flags. Raises ValueError for one that no flag can stand for."""
        return {flag: constants[name] for name, flag in self.config.constants.items() if name in constants}

    def constants_from(self, settings: Any) -> dict[str, Any]:
        """What the user's net is to find in the configuration, now that flags have overridden it."""
        return {name: getattr(settings, flag) for name, flag in self.config.constants.items()}

    def needs_user_model(self, settings: Any) -> bool:
        """Whether, with these settings, even the unedited model module builds another net than ours."""
        return False
