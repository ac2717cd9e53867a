"""How a run ended: the facts, and the closing line that tells them."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..console import counted
from ..options import Options


@dataclass(frozen=True)
class Result:
    """What `TowerTrainer.result` holds after `train`.

    Attributes:
        steps_done: In all, those of earlier launches included.
        loss: The last step's, or None if this call took no step.
        checkpoint: The one that holds the weights as they are now. Only worker 0 has one.
        next_command: What to type next, if the run is finished and has a checkpoint.
    """

    steps_done: int
    loss: float | None
    checkpoint: Path | None
    next_command: str | None = None


class FinishedRun(NamedTuple):
    """What a command needs to know, to suggest the next one."""

    folder: Path
    checkpoint: Path
    has_inference: bool
    has_held_out_data: bool  # and it is known to be there


Suggest = Callable[[FinishedRun], list[str] | None]
_suggest: ContextVar[Suggest] = ContextVar("suggest", default=lambda _run: None)


@contextmanager
def suggesting(suggest: Suggest) -> Iterator[None]:
    """Lets a command line say what follows the runs that are trained meanwhile."""
    token = _suggest.set(suggest)
    try:
        yield
    finally:
        _suggest.reset(token)


def next_command(run: FinishedRun) -> str:
    return shlex.join(_suggest.get()(run) or [*our_command(), "inspect", as_argument(run.folder)])


def as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def our_command() -> list[str]:
    """The short name works only while this environment is the active one."""
    return ["legacy-towers"] if _is_on_path("legacy-towers") else [python_command(), "-m", "legacy_towers"]


def python_command() -> str:
    return "python" if _is_on_path("python") else sys.executable


def _is_on_path(name: str) -> bool:
    return os.path.dirname(shutil.which(name) or "") == os.path.dirname(sys.executable)


def finished_line(result: Result) -> str:
    line = f"finished with {_facts(result)}"
    return f"{line}; next: {result.next_command}" if result.next_command else line


def stopped_line(result: Result, options: Options) -> str:
    command = "the same command"
    if not options.restore:
        command += " without --norestore"
    elif options.restore_step is not None:
        command += " without --restore_step"
    return f"stopped and saved with {_facts(result)}; {command} resumes"


def _facts(result: Result) -> str:
    facts = [f"{counted(result.steps_done, 'step')} done"]
    if result.loss is not None:
        facts.append(f"last loss {result.loss:.4g}")
    if result.checkpoint:
        facts.append(f"checkpoint {result.checkpoint}")
    return ", ".join(facts)
