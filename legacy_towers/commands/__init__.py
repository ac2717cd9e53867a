"""The command line. Each subcommand is a module with `run(arguments)`."""

import sys
from importlib import import_module

from .. import runtime
from ..errors import UsageError, exit_on_failure
from ..recipes import scripts_of
from .command_line import CommandLine
from .usage import SUBCOMMANDS, USAGE, one_of


def main() -> None:
    with exit_on_failure():
        word, *arguments = sys.argv[1:] or [""]
        if word in ("-h", "--help", "help"):
            print(USAGE)
        elif not word:
            raise UsageError(f"a subcommand is needed.\n{USAGE}")
        else:
            subcommand = one_of(SUBCOMMANDS, word, "subcommand")
            if subcommand != "compare":  # it needs TensorFlow only for some kinds of file
                runtime.start_tensorflow()
            import_module(f"{__name__}.{subcommand}").run(arguments)


def drop_in(model: str, script: str) -> None:
    """Runs the replacement for a legacy script, on this process's arguments."""
    with exit_on_failure():
        runtime.start_tensorflow()
        entry = scripts_of(model)[script]
        usage = f"{script} [FLAGS]\n{entry.summary}"
        line = CommandLine(sys.argv[1:], *entry.flags, usage=usage, defaults=entry.defaults)
        entry.run(line.values)
