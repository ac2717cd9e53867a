"""legacy-towers gpus: whether this machine's GPUs train correctly, and how fast."""

from collections.abc import Sequence
from dataclasses import dataclass

from .. import runtime
from ..flags import Flags, flag
from .command_line import CommandLine
from .usage import example_of

_USAGE = """legacy-towers gpus [FLAGS]
Checks the cards and libraries, the placement and a short loss curve, and times both kinds of --variable_update.
The report can be pasted into a bug report. CUDA_VISIBLE_DEVICES chooses the cards."""


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    timing: bool = flag(True, "Time both modes on 1, 2, 4... GPUs, for about a minute each.")


def run(arguments: Sequence[str]) -> None:
    settings = CommandLine(arguments, Settings, usage=_USAGE, example=example_of("gpus")).settings(Settings)
    runtime.start_tensorflow()
    from ..gpus.report import Report

    report = Report()
    report.check_cards()
    report.check_placement()
    report.check_curves()
    if settings.timing:
        report.time_modes()
    report.conclude()
    raise SystemExit(1 if report.faults else 0)
