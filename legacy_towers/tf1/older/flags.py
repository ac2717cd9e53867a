"""`tf.flags` until TensorFlow 1.4, when argparse read the command line.

So `--train False` is false, a flag may be abbreviated, and a default keeps its type. absl is told of each flag too,
so that a port's command line accepts it.
"""

import argparse
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from absl import flags

from ..flags import release

flags.disclaim_key_flags()

parser = argparse.ArgumentParser()
_required: set[str] = set()


class FlagValues:
    """Scripts read both entries of its `__dict__`."""

    def __init__(self) -> None:
        vars(self).update({"__flags": {}, "__parsed": False})

    def _parse_flags(self, args: list[str] | None = None) -> list[str]:
        known, others = parser.parse_known_args(args)
        vars(self)["__flags"].update(vars(known))
        vars(self)["__parsed"] = True
        for name in sorted(_required):
            if vars(self)["__flags"].get(name) is None:
                raise AttributeError(f"the flag --{name} is required.")
        return others

    def _current(self) -> dict[str, Any]:
        # In a port, absl has read the command line.
        if not vars(self)["__parsed"] and not flags.FLAGS.is_parsed():
            self._parse_flags()
        return vars(self)["__flags"]

    def __getattr__(self, name: str) -> Any:
        # `copy` and `pickle` look for their methods in an object that is still empty.
        if name.startswith("__") or name not in self._current():
            raise AttributeError(name)
        return self._current()[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._current()[name] = value


FLAGS = FlagValues()
_values: dict[str, Any] = vars(FLAGS)["__flags"]


class _Shared:
    """Makes a flag of absl's keep its value with the others here."""

    name: str

    @property
    def value(self) -> Any:
        return _values[self.name.replace("-", "_")]

    @value.setter
    def value(self, value: Any) -> None:
        _values[self.name.replace("-", "_")] = value


class _Flag(_Shared, flags.Flag):
    pass


class _BooleanFlag(_Shared, flags.BooleanFlag):
    pass


def _define(flag: flags.Flag, default: Any, convert: Callable[[str], Any], **options: Any) -> None:
    # argparse takes `%` in a help text for a format.
    action = parser.add_argument(
        f"--{flag.name}", default=default, type=convert, help=flag.help.replace("%", "%%"), **options
    )
    flag.default = flag.value = convert(default) if isinstance(default, str) else default
    flag.default_as_str = repr(default)
    release(flag.name)
    flags.DEFINE_flag(flag)

    # TensorFlow lacked a flag that was defined after the first one was read. Here it gets its value.
    if vars(FLAGS)["__parsed"]:
        flag.value = getattr(parser.parse_known_args()[0], action.dest)


def _definition(absl_parser: flags.ArgumentParser, convert: Callable[[str], Any]) -> Callable[..., None]:
    def define(flag_name: str, default_value: Any, docstring: str) -> None:
        flag = _Flag(absl_parser, flags.ArgumentSerializer(), flag_name, None, str(docstring))
        _define(flag, default_value, convert)

    return define


DEFINE_string = _definition(flags.ArgumentParser(), str)
DEFINE_integer = _definition(flags.IntegerParser(), int)
DEFINE_float = _definition(flags.FloatParser(), float)


def DEFINE_boolean(flag_name: str, default_value: Any, docstring: str) -> None:
    parser.add_argument(
        f"--no{flag_name}", action="store_false", dest=flag_name.replace("-", "_"), default=argparse.SUPPRESS
    )
    _define(_BooleanFlag(flag_name, None, str(docstring)), default_value, _is_true, nargs="?", const=True)


DEFINE_bool = DEFINE_boolean


def _is_true(word: str) -> bool:
    return word.lower() in ("true", "t", "1")


def mark_flag_as_required(flag_name: str) -> None:
    _required.add(flag_name)


def mark_flags_as_required(flag_names: Iterable[str]) -> None:
    _required.update(flag_names)


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> NoReturn:
    """`tf.app.run`. It reads the command line again, and so undoes what the script has assigned to its flags."""
    others = FLAGS._parse_flags(argv[1:] if argv else None)
    main = main or sys.modules["__main__"].main
    sys.exit(main([sys.argv[0], *others]))
