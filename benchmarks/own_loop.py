"""Running a workload's real command in this process, with another function in place of its training loop."""

import runpy
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from unittest import mock

from legacy_towers.training.loop import Loop

from .workloads import Workload

T = TypeVar("T")


def with_own_loop(workload: Workload, function: Callable[[Loop], T], **flags: object) -> T:
    """The function is given the loop, with its graph built and its variables initialised."""
    results = []

    def train(loop: Loop, _max_steps: int) -> None:
        results.append(function(loop))

    shutil.rmtree("own_loop", ignore_errors=True)
    with mock.patch.object(Loop, "train", train):
        _run_as_python_does(replace(workload, folder="own_loop").command(**flags))
    return results[0]


def _run_as_python_does(command: list[str]) -> None:
    if command[0] == "-m":
        sys.argv = command[1:]
        runpy.run_module(command[1], run_name="__main__")
    else:
        sys.argv = command
        sys.path.insert(0, str(Path(command[0]).parent))
        runpy.run_path(command[0], run_name="__main__")
