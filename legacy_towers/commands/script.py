"""A command line for a user's own tower script."""

import shlex
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from .. import runtime
from ..errors import UsageError, exit_on_failure
from ..options import ScriptFlags, verify_flags
from ..training.flag_rules import typed_on_command_line
from ..user_flags import is_default_of_own_flag
from .next_command import after_script, script_command
from .program_flags import ProgramFlags
from .sources import ScriptSource

_SUBCOMMANDS = ("evaluate", "predict", "export")
_EXAMPLE = "--num_gpus=2 --max_steps=1000 --train_dir=my_run"
_KERNELS = ("ipykernel_launcher", "colab_kernel_launcher")

S = TypeVar("S", bound=ScriptFlags)


def run_script(main: Callable[[S], object], flags: type[S] | None = None, **defaults: object) -> None:
    """Parses the command line, calls `main` with the settings, and reports failures as our commands do.

    Flags that old model code defines with absl or `tf.app.flags` are accepted too. Where one shares
    a name with ours, its default becomes ours and it receives the value that the user gives.
    With `--verify`, no trainer trains and the program ends with a verdict, whatever options `main` passes on.
    In a notebook the kernel's own arguments are left out, and a failure is raised.

    Args:
        main: Takes an instance of `flags`.
        flags: `ScriptFlags`, or a subclass.
        **defaults: Other defaults for some of the flags, such as `max_steps=300`. Also `inference`, a function from
            the settings to an `Inference`, which gives the script the subcommands evaluate, predict and export.
    """
    kind: type = flags or ScriptFlags
    is_a_default = is_default_of_own_flag(kind, "inference", defaults.get("inference"))
    describe = None if is_a_default else defaults.pop("inference", None)
    program_flags = ProgramFlags(kind, defaults)
    program, *arguments = sys.argv
    is_notebook = Path(program).stem in _KERNELS

    # In a notebook a failure is an exception, as exiting would end the kernel.
    with nullcontext() if is_notebook else exit_on_failure():
        if is_notebook:
            arguments = _without_connection_file(arguments)
        command = program if is_notebook else shlex.join(script_command(arguments))
        if arguments and arguments[0] in _SUBCOMMANDS:
            _run_subcommand(command, arguments, program_flags, describe)
            return

        usage = f"{command} [FLAGS]"
        if describe:
            usage += f"\n       {command} {'|'.join(_SUBCOMMANDS)} ...   (add --help for its flags)"
        line = program_flags.parse(arguments, usage=usage, example=f"{command} {_EXAMPLE}")
        settings = program_flags.settings(line.values)
        with after_script(arguments, line.values, settings) if describe and not is_notebook else nullcontext():
            _train(main, settings, line.values.given)


def _without_connection_file(arguments: list[str]) -> list[str]:
    """Jupyter starts a kernel with `-f FILE`, and VS Code with `--f=FILE`."""
    ours = arguments[2:] if arguments[:1] == ["-f"] else arguments
    return [word for word in ours if not word.startswith("--f=")]


def _train(main: Callable[[S], object], settings: S, given: Collection[str]) -> None:
    verify_flags(settings)
    runtime.start_tensorflow()
    from ..verify.flag import run_main

    with typed_on_command_line(settings, given):
        run_main(main, settings)


def _run_subcommand(program: str, arguments: list[str], flags: ProgramFlags, describe: Any) -> None:
    subcommand, *rest = arguments
    if describe is None:
        raise UsageError(
            f"{subcommand} needs the model's description. Give run_script inference=, "
            "a function that takes the flags and returns an lt.Inference."
        )
    function = describe if callable(describe) else lambda _settings: describe
    import_module(f"{__package__}.{subcommand}").run_for(ScriptSource(program, flags, function), rest)
