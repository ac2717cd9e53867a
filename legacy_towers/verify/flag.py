"""The --verify flag: a training program runs as far as `train`, and then ends with a verdict."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NoReturn, TypeVar

from ..console import note, say
from ..files import local_path
from ..inputs.record_index import cache_left_alone
from ..options import Options, verify_flags
from .bridge import Bridge
from .check import Sizes, Verification
from .port import PortSpec
from .verdict import UNDECIDED, Verdict

S = TypeVar("S", bound=Options)

_MOST_RESTARTS = 2


class _Restart(BaseException):
    """Leaves the program's `main`, to call it again with other sizes."""


class _Command:
    """A program that is running under --verify."""

    current: "_Command | None" = None

    def __init__(self, settings: Options, options: Options) -> None:
        self.settings = settings
        self.verification = Verification(local_path(options.verify or "", "--verify"), options, self._resize)
        self.verdict: Verdict | None = None
        self.taken: dict[str, int] = {}
        self._restarts = 0

    def _resize(self, ours: Sizes, theirs: Sizes, bridge: Bridge) -> None:
        if bridge.size_flags and theirs.batch:
            flags = bridge.size_flags(theirs.towers, theirs.batch)
        else:
            flags = _usual_size_flags(self.settings, ours, theirs)
        changed = {name: value for name, value in flags.items() if getattr(self.settings, name) != value}
        if changed and self._restarts < _MOST_RESTARTS:
            self._restarts += 1
            self.settings = replace(self.settings, **changed)
            self.taken |= changed
            note(f"taking the old run's {_as_flags(changed)}")
            raise _Restart


def run_main(main: Callable[[S], object], settings: S) -> None:
    """Calls a training program's `main`. Under --verify, no trainer of its trains, and it ends with a verdict."""
    options = verify_flags(settings)
    if options.verify is None:
        main(settings)
        return

    command = _Command(settings, options)
    _Command.current = command
    try:
        with _output_kept_clear(options.json), cache_left_alone():
            verdict = _verdict_of(main, command)
    finally:
        _Command.current = None
    if command.taken:
        verdict.paired.append(f"The old run's {_as_flags(command.taken)} took the place of the port's own.")
    _exit_with(verdict, options)


def verify_if_asked(spec: PortSpec, settings: Options) -> None:
    """Called in place of training, with the program's own settings. It returns only if there is no --verify."""
    command = _Command.current
    if command:
        command.verdict = command.verification.verdict(spec)
        raise SystemExit(0 if command.verdict else 1)

    options = verify_flags(settings)
    if options.verify is not None:
        with _output_kept_clear(options.json):
            verdict = Verification(local_path(options.verify, "--verify"), options).verdict(spec)
        _exit_with(verdict, options)


def _verdict_of(main: Callable[..., object], command: _Command) -> Verdict:
    while True:
        try:
            main(command.settings)
        except _Restart:
            continue
        except SystemExit as ending:
            if command.verdict is None and ending.code:
                raise
        if command.verdict is not None:
            return command.verdict
        reason = "The script ended without calling TowerTrainer.train, so there was no step to check."
        return Verdict(UNDECIDED, str(command.verification.path), reasons=[reason])


def _usual_size_flags(settings: Options, ours: Sizes, theirs: Sizes) -> Mapping[str, int]:
    if ours.towers != theirs.towers:
        return {"num_gpus": theirs.towers} if hasattr(settings, "num_gpus") else {}

    # With the towers right, it shows whether --batch_size is per tower or the total.
    given = getattr(settings, "batch_size", None)
    if not ours.batch or not theirs.batch or given not in (ours.batch, ours.batch * ours.towers):
        return {}
    return {"batch_size": theirs.batch * (given // ours.batch)}


def _as_flags(values: Mapping[str, int]) -> str:
    return " ".join(f"--{name}={value}" for name, value in values.items())


@contextmanager
def _output_kept_clear(wanted: bool) -> Iterator[None]:
    """Sends standard output to standard error for a while, along with anything that is not yet flushed."""
    if not wanted:
        yield
        return
    standard_output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(standard_output, 1)
        os.close(standard_output)


def _exit_with(verdict: Verdict, options: Options) -> NoReturn:
    say(verdict.as_json() if options.json else str(verdict))
    sys.exit(0 if verdict else 1)
