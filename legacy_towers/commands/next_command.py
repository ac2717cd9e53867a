"""The command that a training run's closing line suggests: evaluate, or else export."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from ..options import Options, ScriptFlags
from ..recipes.flag_values import FlagValues
from ..recipes.settings import Scoring
from ..recipes.spec import ModelSpec
from ..text import named_encoding
from ..training.result import FinishedRun, as_argument, our_command, python_command, suggesting
from .program_flags import flag_names

# Of every trainer's flags, these can change what a model is scored on, or whether its checkpoint opens.
_STILL_NEEDED = {"seed", "allow_unused_tensors"}
_ONLY_FOR_TRAINING = {setting.name for setting in fields(Options)} - _STILL_NEEDED | {"max_steps"}


def after_model(spec: ModelSpec, values: FlagValues) -> AbstractContextManager[None]:
    return suggesting(partial(_words, our_command(), [spec.name], values.given, spec.evaluation_type))


def after_script(arguments: Sequence[str], values: FlagValues, settings: ScriptFlags) -> AbstractContextManager[None]:
    """For a script that has the subcommands. `arguments` are those that it was started with."""
    program = script_command(arguments)

    def suggest(run: FinishedRun) -> list[str] | None:
        is_described = run.has_inference or run.folder == Path(str(settings.train_dir))  # it may train other nets too
        return _words(program, [], values.given, Scoring, run) if is_described else None

    return suggesting(suggest)


def script_command(arguments: Sequence[str]) -> list[str]:
    """What the user typed before a script's arguments, such as `python train.py` or `python -m nets.train`."""
    count = max(len(sys.orig_argv) - len(arguments), 0)
    start, rest = sys.orig_argv[:count], sys.orig_argv[count:]
    if rest == list(arguments) and (start[-1:] == sys.argv[:1] or start[-2:-1] == ["-m"]):
        return start
    return [python_command(), sys.argv[0]]


def _words(
    program: list[str], model: list[str], given: Mapping[str, Any], scoring: type[Scoring], run: FinishedRun
) -> list[str] | None:
    from . import evaluate, export  # slow to import, and help must be quick

    destination = run.folder / f"export-{run.checkpoint.name}"
    if run.has_held_out_data:
        action = ["evaluate", *model]
    elif not destination.exists():
        action = ["export", *model, as_argument(destination)]
    else:
        return None

    # The user's flags may say where the data is. One that the next command has too would change its meaning.
    left_out = _ONLY_FOR_TRAINING | flag_names(evaluate.Output, export.Output, scoring)
    flags = {name: value for name, value in given.items() if name not in left_out}
    if Path(flags.get("train_dir", "")) == run.checkpoint.parent:
        flags.pop("train_dir", None)
    if named_encoding():
        flags["encoding"] = named_encoding()
    flags["checkpoint"] = run.checkpoint
    return [*program, *action, *(f"--{name}={_as_text(value)}" for name, value in flags.items())]


def _as_text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
