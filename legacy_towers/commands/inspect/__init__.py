"""legacy-towers inspect: what lies at a path, what is wrong with it, and what to run next. It never writes there."""

from collections.abc import Sequence
from dataclasses import dataclass

from ... import runtime
from ...console import counted, say
from ...errors import Failure
from ...files import local_path
from ...flags import Flags, flag
from ..command_line import CommandLine
from ..usage import example_of
from .findings import Caveat, guarded

_USAGE = """legacy-towers inspect PATH
PATH is a checkpoint, run folder, saved graph, exported model, data file or folder of old code, which is not run.
Exits 1 if something is wrong."""


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    tensors: bool = flag(False, "List every tensor of a checkpoint, or the weights of a frozen graph.")


def run(arguments: Sequence[str]) -> None:
    line = CommandLine(arguments, Settings, usage=_USAGE, example=example_of("inspect"), words=(1, 1))
    path = local_path(line.words[0], "PATH")
    runtime.start_tensorflow()
    from .graphs import list_tensors
    from .paths import describe

    problems = 0
    verdict = "nothing is wrong"
    for finding in guarded(list_tensors(path) if line.settings(Settings).tensors else describe(path)):
        if isinstance(finding, Caveat):
            verdict = "the notes above are all that was found"
        if isinstance(finding, Failure):
            problems += 1
            say(f"PROBLEM: {finding}")
        else:
            say(finding)
    say(counted(problems, "problem") if problems else verdict)
    raise SystemExit(1 if problems else 0)
