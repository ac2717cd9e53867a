"""Parsing a command line into settings."""

import re
import sys
import typing
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from absl import flags as absl_flags

from ..errors import UsageError
from ..flags import Flags, help_text
from ..text import numbered_lines

_DEFINERS: dict[type, Any] = {
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
    tuple: absl_flags.DEFINE_list,
}


F = TypeVar("F", bound=Flags)


class CommandLine:
    """Arguments parsed against some settings classes, with no global flag defined.

    Args:
        arguments: What follows the command's name.
        *classes: The settings whose fields are the flags.
        usage: Printed above the flags by `--help`.
        words: The least and the most arguments that are not flags.
        borrowed: absl flags defined elsewhere, to accept as well.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        *classes: type[Flags],
        usage: str,
        words: tuple[int, float] = (0, 0),
        borrowed: Sequence[absl_flags.Flag] = (),
    ) -> None:
        self._values = absl_flags.FlagValues()
        for settings in classes:
            self._define(settings)
        for other in borrowed:
            if other.name not in self._values:
                self._values[other.name] = other
        if {"-h", "--help", "--helpfull"} & set(arguments):
            self._exit_with_help(usage)
        try:
            self.words = self._values(["", *self._join_booleans(_expand_flagfiles(arguments))])[1:]
        except absl_flags.Error as error:
            raise UsageError(f"{str(error).rstrip('.')}. See --help.") from None
        if len(self.words) > words[1]:
            stray = self.words[int(words[1])]
            meant = f"--{stray}" if stray.split("=")[0] in self._values else "--NAME=VALUE"
            raise UsageError(f"stray word {stray!r}. Did you mean {meant}? See --help.")
        if len(self.words) < words[0]:
            raise UsageError(f"usage: {usage.splitlines()[0]}")
        self.given = {name: self._values[name].value for name in self._values if self._values[name].present}

    def settings(self, kind: type[F], **defaults: Any) -> F:
        """Freezes the flags of one class. `defaults` stand where the user gave no value."""
        names = {setting.name for setting in fields(kind)}
        chosen = {name: value for name, value in (defaults | self.given).items() if name in names}
        frozen: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in chosen.items()}
        return kind(**frozen)

    def _define(self, settings: type[Flags]) -> None:
        hints = typing.get_type_hints(settings)
        for setting in fields(settings):
            if setting.name not in self._values:
                hint = hints[setting.name]
                kind = next(k for k in (hint, typing.get_origin(hint), *typing.get_args(hint)) if k in _DEFINERS)
                default = list(setting.default) if isinstance(setting.default, tuple) else setting.default
                _DEFINERS[kind](setting.name, default, help_text(setting), flag_values=self._values)

    def _join_booleans(self, arguments: Iterator[str]) -> list[str]:
        """The old scripts' parsers took `--flag False` as two words; absl does not."""
        joined: list[str] = []
        for word in arguments:
            name = joined[-1][2:] if joined and joined[-1].startswith("--") else ""
            if word.lower() in ("true", "false") and name in self._values and self._values[name].boolean:
                joined[-1] += f"={word}"
            else:
                joined.append(word)
        return joined

    def _exit_with_help(self, usage: str) -> None:
        print(f"usage: {usage}\n")
        for name in sorted(self._values):
            entry = self._values[name]
            default = "" if entry.default in (None, []) else f" (default: {entry.default})"
            line = f"--{'[no]' * entry.boolean}{name}: {entry.help}{default}"
            print(absl_flags.text_wrap(line, indent="      ", firstline_indent="  "))
        sys.exit(0)


def _expand_flagfiles(arguments: Sequence[str], inside: tuple[Path, ...] = ()) -> Iterator[str]:
    """As absl's own --flagfile, but for files in any encoding that an editor may choose."""
    rest = iter(arguments)
    for word in rest:
        option, equals, name = word.partition("=")
        if option not in ("--flagfile", "-flagfile"):
            yield word
            continue
        path = Path(name if equals else next(rest, "")).expanduser()
        if not path.is_file():
            raise UsageError(f"--flagfile: there is no file {path}.")
        if path.resolve() in inside:
            raise UsageError(f"--flagfile: {path} includes itself.")
        lines = [line for _, line in numbered_lines(path) if not line.startswith(("#", "//"))]
        spelt = [re.sub(r"^(--\w+)\s*[=\s]\s*([\"']?)(.*)\2$", r"\1=\3", line) for line in lines]
        yield from _expand_flagfiles(spelt, (*inside, path.resolve()))
