"""Cases whose time or memory could grow out of proportion to the job."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import Any

from legacy_towers.console import say

from .processes import result_of, whole_run
from .timing import contestants, spread, time_in_turns
from .workloads import AVX2, Workload

_CPUS = {"this CPU": {}, "AVX2": AVX2}


def batch_of_one(workload: Workload, steps: int, **net_flags: Any) -> None:
    """One image against two: in a training step, in the predict command, and in an export."""
    say(f"\n{' '.join([workload.model, *net_flags.values()])}: one image against two")
    _train_and_export(workload, net_flags)
    for cpu, env in _CPUS.items():
        _report(f"{cpu}, training step", *_training_steps(workload, steps, net_flags, env))
        _report(f"{cpu}, predict command", *_predictions(workload, env))
        _report(f"{cpu}, export", *_measure("serve", "export", "image.png", steps, env=env))


def _train_and_export(workload: Workload, net_flags: dict[str, Any]) -> None:
    for folder in ("trained", "export"):
        shutil.rmtree(folder, ignore_errors=True)
    whole_run(replace(workload, towers=1, batch=2, folder="trained").command(max_steps=1, **net_flags))
    whole_run(["-m", "legacy_towers", "export", workload.model, "export", "--checkpoint=trained"])
    shutil.copy("image.png", "second.png")


def _training_steps(
    workload: Workload, steps: int, net_flags: dict[str, Any], env: Mapping[str, str]
) -> list[list[float]]:
    small = [replace(workload, towers=1, batch=batch, folder=f"batch_{batch}") for batch in (1, 2)]
    with contestants({each.folder: each.command(**net_flags) for each in small}, env) as runs:
        return list(time_in_turns(runs, steps).values())


def _predictions(workload: Workload, env: Mapping[str, str]) -> tuple[list[float], list[float]]:
    command = ["-m", "legacy_towers", "predict", workload.model, "--checkpoint=trained", "image.png"]
    one = whole_run(command, env)
    two = whole_run([*command, "second.png"], env)
    return [one.seconds], [two.seconds]


def _report(case: str, one: list[float], two: list[float]) -> None:
    ratios = [first / second for first, second in zip(one, two)]
    say(f"  {case:28}{median(one):.4f} s against {median(two):.4f} s: {spread(ratios)} times")


def fresh_start(checkpoints: int) -> None:
    """--norestore, which sets a folder's checkpoints aside."""
    seconds = []
    for count in (checkpoints, 4 * checkpoints):
        folder = f"checkpoints_{count}"
        _measure("write_checkpoints", folder, count)
        seconds.append(_measure("start_afresh", folder))
    _report_growth(f"--norestore on {checkpoints:,} checkpoints", *seconds)


def huge_batch(batch_size: int) -> None:
    seconds = [_measure("huge_batch", f"batch_{size}", size) for size in (batch_size, 4 * batch_size)]
    _report_growth(f"One step on a batch of {batch_size:,} from 64 examples", *seconds)


def _report_growth(case: str, small: float, large: float) -> None:
    say(f"{case} takes {small:.2f} s, and on four times as many {large:.2f} s: {large / small:.1f} times.")


def large_state(megabytes: int) -> None:
    """Peak memory, counted in copies of the state above that of a run with next to none."""
    baseline = _measure("large_state", "no_state", 0, 1)
    for case, steps in (("Saving", 1), ("Resuming and saving", 2)):
        peak = _measure("large_state", "large_state", megabytes, steps)
        copies = (peak - baseline) / megabytes - 1
        say(f"{case} {megabytes} MB of variables peaks at {peak:.0f} MB: {copies:.1f} more copies of them.")


def _measure(program: str, *arguments: object, env: Mapping[str, str] | None = None) -> Any:
    return result_of(f"growth_programs.{program}", *arguments, env=env)
