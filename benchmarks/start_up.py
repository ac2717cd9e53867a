"""How long a user waits for --help and for the first step, in units of TensorFlow's import."""

import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from legacy_towers.console import say

from .processes import whole_run
from .timing import contestants, spread
from .workloads import Workload

_HELP = (["--help"], ["train", "face", "--help"], ["export", "crnn", "--help"])


def report(scratch: Path, workloads: Sequence[Workload], rounds: int) -> None:
    """A round begins and ends with an import, and what lies between is compared with their mean."""
    imports = [_import_seconds()]
    measured = []
    for _ in range(rounds):
        measured.append(_one_round(scratch, workloads))
        imports.append(_import_seconds())

    say(f"\nTensorFlow's import takes {spread(imports)} s.")
    for case in measured[0]:
        seconds = [each[case] for each in measured]
        ratios = [2 * own / (before + after) for own, before, after in zip(seconds, imports, imports[1:])]
        say(f"  {case:40}{median(seconds):5.2f} s, {spread(ratios)} times the import")


def _import_seconds() -> float:
    return whole_run(["-c", "import tensorflow"]).seconds


def _one_round(scratch: Path, workloads: Sequence[Workload]) -> dict[str, float]:
    seconds = {" ".join(words): whole_run(["-m", "legacy_towers", *words]).seconds for words in _HELP}
    for workload in workloads:
        os.chdir(scratch / workload.model)
        shutil.rmtree("ours", ignore_errors=True)
        began = time.perf_counter()
        with contestants({"ours": workload.command()}, {}):
            seconds[f"{workload}, launch to first step"] = time.perf_counter() - began
    return seconds
