"""Parsing a command line into settings."""

import re
import sys
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from ..console import sentence
from ..errors import UsageError
from ..files import local_path
from ..flags import Flags, help_text
from ..recipes.flag_values import F, FlagValues, flags_of
from ..text import numbered_lines, use_encoding
from .usage import with_example

_ENCODING_HELP = "The encoding of text files that are not UTF-8, such as gbk."
# A line of a flag file: `--name=value` or `--name value`, perhaps with quotes round the value.
_FLAG_LINE = re.compile(r"""^(?P<name>--\w+)\s*[=\s]\s*(?P<quote>["']?)(?P<value>.*)(?P=quote)$""")


class _NumbersParser(absl_flags.ListParser):
    def __init__(self, kind: type) -> None:
        super().__init__()
        self._kind = kind

    def parse(self, argument: Any) -> list[Any]:
        return [self._kind(item) for item in super().parse(argument)]


def _define_numbers(kind: type, name: str, default: Any, help: str, flag_values: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE(_NumbersParser(kind), name, default, help, flag_values, absl_flags.ListSerializer(","))


_DEFINERS: dict[Any, Any] = {
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
    tuple: absl_flags.DEFINE_list,
    tuple[int, ...]: partial(_define_numbers, int),
    tuple[float, ...]: partial(_define_numbers, float),
}


class CommandLine:
    """Arguments parsed against some settings classes, with no global flag defined.

    Args:
        arguments: What follows the command's name.
        *classes: The settings whose fields are the flags.
        usage: Printed above the flags by `--help`.
        example: A whole command, with which `--help` starts.
        words: The least and the most arguments that are not flags.
        defaults: Other defaults for some of the flags, which `--help` shows.
        borrowed: absl flags defined elsewhere. They are accepted too, and hide any field of the same name.
        hidden: Flags that only `--helpfull` shows.

    Attributes:
        words: The arguments that are not flags.
        values: The flags' values, which is all that leaves the commands.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        *classes: type[Flags],
        usage: str,
        example: str = "",
        words: tuple[int, float] = (0, 0),
        defaults: Mapping[str, Any] | None = None,
        borrowed: Sequence[absl_flags.Flag] = (),
        hidden: Collection[str] = (),
    ) -> None:
        self._defaults = dict(defaults or {})
        self._parser = absl_flags.FlagValues()
        for other in borrowed:
            self._parser[other.name] = other
        for settings in classes:
            self._define(settings)

        # Every command reads text, if only a flag file. A program's own flag of this name stays the program's.
        encoding = None
        if "encoding" not in self._parser:
            encoding = absl_flags.DEFINE_string("encoding", None, _ENCODING_HELP, flag_values=self._parser)
            use_encoding(_typed_encoding(arguments))
        if {"-h", "--help", "--helpfull"} & set(arguments):
            self._exit_with_help(with_example(example, usage), () if "--helpfull" in arguments else hidden)

        expanded = self._join_booleans(_expand_flagfiles(arguments))
        try:
            _, *self.words = self._parser(["", *expanded])
        except absl_flags.Error as error:
            cause = str(error).replace(" ?", "?")
            raise UsageError(f"{sentence(cause)} See --help.") from None
        self._check_words(*words, usage)

        if encoding is not None:
            use_encoding(encoding.value)
            del self._parser.encoding

        ours = set(self._parser) - {other.name for other in borrowed}
        given = {name: self._parser[name].value for name in ours if self._parser[name].present}
        self.values = FlagValues(given, defaults=self._defaults)

    def settings(self, kind: type[F]) -> F:
        """Freezes the flags of one class."""
        return self.values.settings(kind)

    def _define(self, settings: type[Flags]) -> None:
        hints = typing.get_type_hints(settings)
        for setting in flags_of(settings):
            if setting.name in self._parser:
                continue
            # The type is `int`, `tuple[str, ...]`, `float | None` or the like.
            hint = hints[setting.name]
            candidates = (hint, typing.get_origin(hint), *typing.get_args(hint))
            define = next(_DEFINERS[kind] for kind in candidates if kind in _DEFINERS)
            default = list(setting.default) if isinstance(setting.default, tuple) else setting.default
            define(setting.name, default, help_text(setting), flag_values=self._parser)

    def _check_words(self, least: int, most: float, usage: str) -> None:
        if len(self.words) > most:
            stray = self.words[int(most)]
            meant = f"--{stray}" if stray.split("=")[0] in self._parser else "--NAME=VALUE"
            raise UsageError(f"stray word {stray!r}. Did you mean {meant}? See --help.")
        if len(self.words) < least:
            raise UsageError(f"usage: {usage.splitlines()[0]}")
        for word in self.words:
            local_path(word)

    def _join_booleans(self, arguments: Iterator[str]) -> list[str]:
        """The old scripts' parsers took `--flag False` as two words; absl does not."""
        joined: list[str] = []
        for word in arguments:
            previous = joined[-1] if joined else ""
            name = previous.removeprefix("--")
            follows_a_boolean = name != previous and name in self._parser and self._parser[name].boolean
            if follows_a_boolean and word.lower() in ("true", "false"):
                joined[-1] += f"={word}"
            else:
                joined.append(word)
        return joined

    def _exit_with_help(self, heading: str, hidden: Collection[str]) -> None:
        print(f"{heading}\n")
        for name in sorted(set(self._parser) - set(hidden)):
            entry = self._parser[name]
            spelling = f"--[no]{name}" if entry.boolean else f"--{name}"
            default = self._defaults.get(name, entry.default)
            shown = "" if default in (None, [], ()) else f" (default: {default})"
            print(absl_flags.text_wrap(f"{spelling}: {entry.help}{shown}", indent="      ", firstline_indent="  "))
        sys.exit(0)


def _typed_encoding(arguments: Sequence[str]) -> str | None:
    """It is needed before the arguments are parsed, to read the flag files."""
    names = re.findall(r"(?m)^--?encoding[=\n](.+)", "\n".join(arguments))
    return names[-1] if names else None


def _expand_flagfiles(arguments: Sequence[str], inside: tuple[Path, ...] = ()) -> Iterator[str]:
    """absl's own --flagfile reads only the locale's encoding, and takes `--name value` on a line for one word."""
    rest = iter(arguments)
    for word in rest:
        option, equals, name = word.partition("=")
        if option not in ("--flagfile", "-flagfile"):
            yield word
            continue

        path = local_path(name if equals else next(rest, ""), "--flagfile").expanduser()
        if not path.is_file():
            raise UsageError(f"--flagfile: there is no file {path}.")
        if path.resolve() in inside:
            raise UsageError(f"--flagfile: {path} includes itself.")

        lines = [line for _, line in numbered_lines(path) if not line.startswith(("#", "//"))]
        flags = [_FLAG_LINE.sub(r"\g<name>=\g<value>", line) for line in lines]
        yield from _expand_flagfiles(flags, (*inside, path.resolve()))
