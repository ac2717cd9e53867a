"""`tf.flags` for old code: absl's flags, with the freedoms that TensorFlow gave until 1.4."""

import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import tensorflow.compat.v1 as tf
from absl import flags

from ..console import warn
from .versions import pass_version

__all__ = [
    *("FLAGS", "DEFINE_string", "DEFINE_integer", "DEFINE_float", "DEFINE_bool", "DEFINE_boolean"),
    *("DEFINE_enum", "DEFINE_list", "DEFINE_multi_string", "DEFINE_multi_integer", "DEFINE_multi_float"),
]

flags.disclaim_key_flags()


class _OldFlagValues(type(tf.flags.FLAGS)):  # type: ignore[misc]
    """Reading a flag parses the command line, which may hold flags that belong to someone else."""

    def __getattr__(self, name: str) -> Any:
        if name == "_parse_flags":
            return _parse
        if name.startswith("__") and name != "__flags":
            raise AttributeError(name)

        if not flags.FLAGS.is_parsed():
            _parse()
        if name.endswith("__flags"):  # inside a class, the name is mangled
            return flags.FLAGS.flag_values_dict()
        return getattr(flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Scripts kept settings of their own on FLAGS.
        if name not in flags.FLAGS:
            flags.DEFINE(flags.ArgumentParser(), name, None, "Set by the script.", serializer=_SERIALIZER)
        setattr(flags.FLAGS, name, value)


_SERIALIZER: Any = flags.ArgumentSerializer()
FLAGS = _OldFlagValues(flags.FLAGS)


def _parse(args: list[str] | None = None) -> list[str]:
    words = sys.argv if args is None else [sys.argv[0], *args]
    return flags.FLAGS(words, known_only=True)[1:]


def _old_definition(define: Callable[..., Any]) -> Callable[..., Any]:
    def define_flag(*arguments: Any, **options: Any) -> Any:
        name: Any = arguments[0] if arguments else options.get("name", options.get("flag_name"))
        release(name)
        holder = define(*arguments, **options)

        # A flag that is defined after the first one was read must not miss its value.
        if flags.FLAGS.is_parsed() and name in flags.FLAGS:
            late = flags.FlagValues()
            late.set_gnu_getopt()
            late[name] = flags.FLAGS[name]
            late(sys.argv, known_only=True)
        return holder

    return define_flag


def release(name: str) -> None:
    """absl has flags of its own, such as `log_dir`, under names that old scripts use."""
    owner = flags.FLAGS.find_module_defining_flag(name) or ""
    if owner.startswith(("absl.", "tensorflow.")):
        delattr(flags.FLAGS, name)


def _define_integer(*arguments: Any, **options: Any) -> Any:
    """A default such as 1e6 was let through as it was."""
    if len(arguments) < 2 or not isinstance(arguments[1], float):
        return tf.flags.DEFINE_integer(*arguments, **options)

    name, default, *rest = arguments
    holder = tf.flags.DEFINE_integer(name, 0, *rest, **options)
    flags.FLAGS[name].default = default
    flags.FLAGS[name].value = default
    flags.FLAGS[name].default_as_str = repr(default)
    return holder


def _define_boolean(*arguments: Any, **options: Any) -> Any:
    holder = tf.flags.DEFINE_boolean(*arguments, **options)
    for word, value in pairwise(sys.argv):
        if word == f"--{holder.name}" and value.lower() in ("false", "f", "0"):
            warn(f"`{word} {value}` makes the flag true, as it has since TensorFlow 1.5. {pass_version('1.4')}")
    return holder


DEFINE_string = _old_definition(tf.flags.DEFINE_string)
DEFINE_integer = _old_definition(_define_integer)
DEFINE_float = _old_definition(tf.flags.DEFINE_float)
DEFINE_boolean = _old_definition(_define_boolean)
DEFINE_bool = DEFINE_boolean
DEFINE_enum = _old_definition(flags.DEFINE_enum)
DEFINE_list = _old_definition(flags.DEFINE_list)
DEFINE_multi_string = _old_definition(flags.DEFINE_multi_string)
DEFINE_multi_integer = _old_definition(flags.DEFINE_multi_integer)
DEFINE_multi_float = _old_definition(flags.DEFINE_multi_float)
