"""legacy-towers compare: whether two runs, or two checkpoints, are the same."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

from .. import files, runtime
from ..checkpoints import find
from ..compare import curves
from ..compare.plot import plot
from ..compare.read import read_curve
from ..console import note, say, warn
from ..errors import UsageError
from ..flags import Flags, flag
from ..runs import names
from .command_line import CommandLine
from .usage import example_of

_USAGE = """legacy-towers compare A B [FLAGS]
Each side is a run folder, metrics.jsonl, event file, CSV or legacy log; or both are checkpoints."""


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    method: str = flag(
        "auto",
        "Compare losses step by step, for runs that started from the same state, or compare smoothed curves.",
        choices=curves.METHODS,
    )
    tolerance: float | None = flag(None, "The relative error allowed at every step, or in a tensor.", at_least=0)
    tag: str | None = flag(None, "The summary tag, metrics key or CSV column to read, if not the loss.")
    checkpoints: bool = flag(False, "Compare the folders' newest checkpoints, not their curves.")
    json: bool = flag(False, "Print the verdict as JSON.")
    plot: str | None = flag(None, "Draw both curves and their difference in this file.", path=True)


def run(arguments: Sequence[str]) -> None:
    line = CommandLine(arguments, Settings, usage=_USAGE, example=example_of("compare"), words=(2, 2))
    settings = line.settings(Settings)
    a = files.local_path(line.words[0], "A")
    b = files.local_path(line.words[1], "B")

    if settings.checkpoints or _are_checkpoints(a, b):
        _compare_checkpoints(a, b, settings)
    else:
        _compare_curves(a, b, settings)


def _compare_curves(a: Path, b: Path, settings: Settings) -> NoReturn:
    curves.check_method(settings.method, settings.tolerance)
    plot_path = files.local_path(settings.plot, "--plot") if settings.plot else None

    first = read_curve(a, settings.tag, start_tensorflow=runtime.start_tensorflow)
    second = read_curve(b, settings.tag, start_tensorflow=runtime.start_tensorflow)
    result = curves.compare(first, second, settings.method, settings.tolerance, settings.tag)
    say(_as_json(result) if settings.json else str(result))

    if plot_path:
        plot(result, (str(a), str(b)), plot_path)
        note(f"the plot is {settings.plot}")
    raise SystemExit(0 if result.same else 1)


def _compare_checkpoints(a: Path, b: Path, settings: Settings) -> NoReturn:
    if settings.plot:
        raise UsageError("--plot draws loss curves, and these are checkpoints.")
    if settings.tag or settings.method != "auto":
        warn("--tag and --method are for loss curves. Every tensor of the checkpoints is compared.")

    runtime.start_tensorflow()
    from ..checkpoints.read import read
    from ..compare.checkpoints import difference

    # If the newest is damaged, an older one must not answer for it.
    first = read(find.candidates(a)[0])
    second = read(find.candidates(b)[0])
    result = difference(first, second, settings.tolerance or 0)
    say(_as_json(result) if settings.json else str(result))
    raise SystemExit(0 if result.same else 1)


def _are_checkpoints(*paths: Path) -> bool:
    """Either side names a checkpoint, or both are folders that hold checkpoints and no curve."""
    return any(map(find.is_checkpoint, paths)) or all(map(_has_only_checkpoints, paths))


def _has_only_checkpoints(path: Path) -> bool:
    return path.is_dir() and not names.has_losses(path) and bool(find.in_folder(path))


def _as_json(result: Any) -> str:
    values = {}
    for field in fields(result):
        if field.name.startswith("_"):
            continue
        value = getattr(result, field.name)
        # JSON has no infinity.
        is_infinite = isinstance(value, float) and not math.isfinite(value)
        values[field.name] = None if is_infinite else value
    return json.dumps(values)
