import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .. import runtime
from ..checkpoints import find
from ..compare.curves import METHODS, compare_curves
from ..compare.plot import plot
from ..console import note, say
from ..errors import UsageError
from ..flags import Flags, flag
from .command_line import CommandLine

_USAGE = """legacy-towers compare A B [FLAGS]
Each side is a run folder, metrics.jsonl, event file, TensorBoard CSV or legacy log; or both are checkpoints."""


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    method: str = flag("auto", "Step by step, for runs with one start, or smoothed.", choices=METHODS)
    tolerance: float | None = flag(None, "The relative error allowed at every step, or in a tensor.", at_least=0)
    tag: str | None = flag(None, "The scalar to read from event files, if not the loss.")
    checkpoints: bool = flag(False, "Compare the folders' newest checkpoints, not their curves.")
    json: bool = flag(False, "Print the verdict as JSON.")
    plot: str | None = flag(None, "Draw both curves and their difference in this file.")


def run(arguments: Sequence[str]) -> None:
    line = CommandLine(arguments, Settings, usage=_USAGE, words=(2, 2))
    settings, (a, b) = line.settings(Settings), line.words
    result: Any
    if settings.checkpoints or _are_checkpoints(Path(a), Path(b)):
        if settings.plot:
            raise UsageError("--plot draws loss curves, and these are checkpoints.")
        runtime.start_tensorflow()
        from ..checkpoints.read import read_newest
        from ..compare.checkpoints import difference

        result = difference(read_newest(Path(a)), read_newest(Path(b)), settings.tolerance or 0)
    else:
        result = compare_curves(a, b, method=settings.method, tolerance=settings.tolerance, tag=settings.tag)
    say(_as_json(result) if settings.json else str(result))
    if settings.plot:
        plot(result, (a, b), Path(settings.plot))
        note(f"the plot is {settings.plot}")
    raise SystemExit(0 if result.same else 1)


def _are_checkpoints(*paths: Path) -> bool:
    """Either side names a checkpoint, or both are folders that hold checkpoints and no curve."""

    def has_only_checkpoints(path: Path) -> bool:
        curves = path.is_dir() and [*path.glob("metrics.jsonl"), *path.glob("*tfevents*")]
        return curves == [] and bool(find.in_folder(path))

    return any(map(find.is_checkpoint, paths)) or all(map(has_only_checkpoints, paths))


def _as_json(result: Any) -> str:
    values = {f.name: getattr(result, f.name) for f in fields(result) if not f.name.startswith("_")}
    # JSON has no infinity.
    return json.dumps({k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()})
