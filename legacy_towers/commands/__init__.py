"""The command line. Each subcommand is a module with `run(arguments)`.

None imports TensorFlow until its arguments have been checked, and then it calls `runtime.start_tensorflow` first.
"""

import shlex
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from .. import recipes, runtime
from ..errors import UsageError, exit_on_failure
from ..recipes import spec_of
from ..recipes.user_code.model_code import announce
from .model_flags import parse
from .next_command import after_model, script_command
from .usage import SUBCOMMANDS, USAGE, example_of, one_of, with_example


def main() -> None:
    with exit_on_failure():
        word, *arguments = sys.argv[1:] or [""]
        if word in ("-h", "--help", "help"):
            print(with_example(example_of("run"), USAGE))
        elif not word:
            raise UsageError(f"a subcommand is needed.\n{USAGE}")
        else:
            subcommand = one_of(SUBCOMMANDS, word, "subcommand")
            import_module(f"{__name__}.{subcommand}").run(arguments)


def drop_in(model: str, script: str) -> None:
    """Runs the replacement for a legacy script, on this process's arguments."""
    with exit_on_failure():
        spec = spec_of(model)
        entry = spec.drop_ins[script]
        usage = f"{script} [FLAGS]\n{entry.summary}"
        replaced = Path(sys.argv[0]).with_name(script)
        arguments = sys.argv[1:]
        example = f"{shlex.join(script_command(arguments))} {entry.example}".rstrip()
        line = parse(
            spec, arguments, *entry.flags, drop_in=replaced, usage=usage, example=example, defaults=entry.defaults
        )
        if entry.prepares_data:
            announce(line.values)
        runtime.start_tensorflow()
        with after_model(spec, line.values):
            resolve_name(f"{recipes.__name__}.{model}.{entry.function}")(line.values)
