"""legacy-towers inspect: what lies at a path, what is wrong with it, and what to run next. It never writes there."""

from collections.abc import Sequence
from pathlib import Path

from ...checkpoints import find, state_file
from ...console import counted, say
from ...errors import Failure
from ...files import local_path
from ..command_line import CommandLine
from .checkpoints import describe_checkpoints
from .code import describe_code
from .data import describe_file
from .findings import Caveat, Findings, guarded
from .folders import describe_folder

_USAGE = """legacy-towers inspect PATH
PATH is a checkpoint, run folder, data file or folder of old code, which is not run. Exits 1 if something is wrong."""


def run(arguments: Sequence[str]) -> None:
    path = local_path(CommandLine(arguments, usage=_USAGE, words=(1, 1)).words[0], "PATH")
    problems = 0
    verdict = "nothing is wrong"
    for finding in guarded(_describe(path)):
        if isinstance(finding, Caveat):
            verdict = "nothing else is wrong"
        if isinstance(finding, Failure):
            problems += 1
            say(f"PROBLEM: {finding}")
        else:
            say(finding)
    say(counted(problems, "problem") if problems else verdict)
    raise SystemExit(1 if problems else 0)


def _describe(path: Path) -> Findings:
    if path.is_dir():
        yield from describe_folder(path)
    elif find.is_checkpoint(path) or not path.exists() or path.name == state_file.NAME:
        yield from describe_checkpoints(lambda: find.candidates(path)[:1])
    elif path.suffix == ".py":
        yield from describe_code(path.parent, [path])
    else:
        yield from describe_file(path)
