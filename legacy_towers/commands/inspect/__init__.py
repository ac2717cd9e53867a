"""legacy-towers inspect: what lies at a path, what is wrong with it, and what to run next. It never writes there."""

from collections.abc import Sequence

from ... import runtime
from ...console import counted, say
from ...errors import Failure
from ...files import local_path
from ..command_line import CommandLine
from .findings import Caveat, guarded

_USAGE = """legacy-towers inspect PATH
PATH is a checkpoint, run folder, exported model, data file or folder of old code, which is not run.
Exits 1 if something is wrong."""


def run(arguments: Sequence[str]) -> None:
    path = local_path(CommandLine(arguments, usage=_USAGE, words=(1, 1)).words[0], "PATH")
    runtime.start_tensorflow()
    from .paths import describe

    problems = 0
    verdict = "nothing is wrong"
    for finding in guarded(describe(path)):
        if isinstance(finding, Caveat):
            verdict = "nothing else is wrong"
        if isinstance(finding, Failure):
            problems += 1
            say(f"PROBLEM: {finding}")
        else:
            say(finding)
    say(counted(problems, "problem") if problems else verdict)
    raise SystemExit(1 if problems else 0)
