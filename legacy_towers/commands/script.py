"""A command line for a user's own tower script."""

import sys
from collections.abc import Callable
from dataclasses import fields
from typing import TypeVar

from absl import flags as absl_flags

from .. import runtime
from ..errors import exit_on_failure
from ..options import LATER_FLAGS, ScriptFlags
from .command_line import CommandLine

_FRAMEWORKS = ("absl.", "tensorflow.", "tf_slim.", "tf_keras.", "keras.")

S = TypeVar("S", bound=ScriptFlags)


def run_script(main: Callable[[S], object], flags: type[S] | None = None, **defaults: object) -> None:
    """Parses the command line, calls `main` with the settings, and reports failures as our commands do.

    Flags that old model code defines with absl or `tf.app.flags` are accepted too. Where one shares
    a name with ours, its default becomes ours and it receives the value that the user gives.
    With `--verify`, no trainer trains and the program ends with a verdict, whatever options `main` passes on.

    Args:
        main: Takes an instance of `flags`.
        flags: `ScriptFlags`, or a subclass.
        **defaults: Other defaults for some of the flags, such as `max_steps=300`.
    """
    kind: type = flags or ScriptFlags
    theirs = _programs_own_flags()
    ours = {setting.name for setting in fields(kind)} - (theirs.keys() & set(LATER_FLAGS))
    shared = theirs.keys() & ours
    with exit_on_failure():
        runtime.start_tensorflow()
        kind(**defaults)  # a misspelt or senseless default is the program's fault, whatever the user types
        line = CommandLine(
            sys.argv[1:],
            kind,
            usage=f"{sys.argv[0]} [FLAGS]",
            defaults={name: theirs[name].value for name in shared} | defaults,
            borrowed=[entry for name, entry in theirs.items() if name not in shared],
        )
        settings: S = line.settings(kind)
        for name in shared:
            theirs[name].value = getattr(settings, name)
        absl_flags.FLAGS.mark_as_parsed()

        # This module imports TensorFlow, which had to be quietened first.
        from ..training.verify_flag import run_main

        run_main(main, settings)


def _programs_own_flags() -> dict[str, absl_flags.Flag]:
    found: dict[str, absl_flags.Flag] = {}
    for module, entries in absl_flags.FLAGS.flags_by_module_dict().items():
        if not module.startswith(_FRAMEWORKS):
            found |= {entry.name: entry for entry in entries}
    return found
