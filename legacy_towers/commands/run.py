"""`legacy-towers run`: an old program as it is, on today's TensorFlow."""

import os
import sys
from collections.abc import Sequence
from dataclasses import fields

from .._tf import patches
from ..errors import Failure, UsageError
from ..files import local_path
from ..launchers.process import start_tensorflow1
from ..launchers.settings import RunSettings
from .command_line import CommandLine

_USAGE = """legacy-towers run [FLAGS] SCRIPT [ARGS]
       legacy-towers run [FLAGS] -m MODULE [ARGS]

Runs a TensorFlow 1 program unedited, tf.contrib included. Everything after SCRIPT or MODULE is the program's.
If it deletes a folder, the files that were there before the launch are set aside."""

_OLDER_NAMES = {"--nocpu_forms": "--nocpu_kernels"}


def run(arguments: Sequence[str]) -> None:
    flags, words = _split(arguments)
    settings = CommandLine(flags, RunSettings, usage=_USAGE, hidden=["encoding"]).settings(RunSettings)
    if not words or words == ["-m"]:
        raise UsageError(f"a script is needed.\nusage: {_USAGE}")

    script = local_path(words[0])
    if words[0] != "-m" and not script.is_file():
        problem = "is a folder. Name the script in it" if script.is_dir() else "does not exist"
        raise Failure(f"{script} {problem}.")

    if settings.python2:
        _fix_order_of_sets()
    start_tensorflow1(settings)
    from ..launchers import program

    if words[0] == "-m":
        program.run_module(words[1], words[2:], settings)
    else:
        program.run_script(script, words[1:], settings)


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our flags, and the program with its own."""
    switches = {setting.name for setting in fields(RunSettings) if isinstance(setting.default, bool)}
    with_values = {setting.name for setting in fields(RunSettings)} - switches

    flags, words = [], list(arguments)
    while words and words[0].startswith("-") and words[0] != "-m":
        word = words.pop(0)
        word = _OLDER_NAMES.get(word, word)
        if word == "--":
            break
        name, equals, _ = word.lstrip("-").partition("=")
        if name not in {*with_values, "h", "help"} and not {name, name.removeprefix("no")} & switches:
            raise UsageError(f"run has no flag {word}. The script's own flags go after its name.\nusage: {_USAGE}")
        flags.append(word)
        if name in with_values and not equals and words:
            flags.append(words.pop(0))
    return flags, words


def _fix_order_of_sets() -> None:
    """Python 2 hashed a string alike in every launch. Python 3 does so only if told as it starts."""
    if not os.environ.get("PYTHONHASHSEED"):
        patches.HASH_SEED.set("0")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
