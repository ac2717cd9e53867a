"""Unedited TensorFlow 1 programs under `legacy-towers run`: against TensorFlow 1.15, and how long a launch takes."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from legacy_towers import Failure
from legacy_towers.console import say
from legacy_towers.tf1 import wheels

from .processes import whole_run
from .timing import contestants, spread, time_in_turns

_PROGRAMS = Path(__file__).resolve().parent / "old_programs"
_RUN = ["-m", "legacy_towers", "run"]
_ORIGINAL = "1.15"
_MODES = {"run": _RUN, "run --python2": [*_RUN, "--python2"]}

_MAIN = """import time
import tensorflow
began = time.time()
{imports}
open("seconds.txt", "w").write(str(time.time() - began))
"""


def against_original(tf1_python: str, checkout: Path | None, steps: int) -> None:
    """`checkout` is the folder of another version of this project, which then takes turns too."""
    say("\nUnedited programs. A ratio is TensorFlow 1.15's time over this one's, turn by turn.")
    for program in ("loader", "conv_net", "lstm"):
        launchers = {_ORIGINAL: [], **(_MODES if program == "loader" else {"run": _RUN})}
        own_env = {_ORIGINAL: {"PYTHONPATH": ""}}
        if checkout:
            launchers["run, other checkout"] = _RUN
            own_env["run, other checkout"] = {"PYTHONPATH": str(checkout)}

        commands = {name: [*words, str(_PROGRAMS / f"{program}.py"), name] for name, words in launchers.items()}
        with contestants(commands, {}, own_env=own_env, pythons={_ORIGINAL: tf1_python}) as runs:
            seconds = time_in_turns(runs, steps)
            if program == "loader":
                _check_same_batches({name: run.first_loss() for name, run in runs.items()})

        original = seconds.pop(_ORIGINAL)
        say(f"  {program}: {median(original):.3f} s per step on 1.15")
        for name, own in seconds.items():
            say(f"    {name:24}{median(own):.3f} s, ratio {spread([a / b for a, b in zip(original, own)])}")


def _check_same_batches(sums: Mapping[str, float]) -> None:
    if not all(math.isclose(total, sums[_ORIGINAL], rel_tol=1e-12) for total in sums.values()):
        raise Failure(f"the loaders built different batches, whose sums are {sums}.")


def launches(lines: int, rounds: int) -> None:
    # The code cache starts empty, and plain Python may write its own.
    env = {
        "XDG_CACHE_HOME": str(Path("cache").resolve()),
        wheels.FOLDER_VARIABLE: str(wheels.cache_folder()),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    _large_project(lines, rounds, env)
    _first_step(rounds, env)


def _large_project(lines: int, rounds: int, env: Mapping[str, str]) -> None:
    main = _write_project(Path("project"), lines)

    def one_round() -> dict[str, tuple[float, float]]:
        """The seconds of each whole launch, and of its import of the project's modules."""
        return {
            name: (whole_run([*words, str(main)], env).seconds, float(Path("seconds.txt").read_text()))
            for name, words in {"python": [], **_MODES}.items()
        }

    first = one_round()
    later = [one_round() for _ in range(rounds)]

    say(f"\nA program that imports TensorFlow and {lines:,} lines. A ratio is a later launch's time over Python's.")
    for name in first:
        say(f"  {name}: the first launch takes {first[name][0]:.1f} s")
        for part, what in enumerate(["whole launch", "its own modules alone"]):
            seconds = [each[name][part] for each in later]
            ratios = [each[name][part] / each["python"][part] for each in later]
            say(f"    {what:24}{median(seconds):.3f} s, ratio {spread(ratios)}")


def _write_project(folder: Path, lines: int) -> Path:
    """Modules that each hold the three programs. Returns a script that imports them all."""
    folder.mkdir()
    text = "\n".join((_PROGRAMS / f"{name}.py").read_text() for name in ("loader", "conv_net", "lstm"))
    names = [f"module_{number}" for number in range(math.ceil(lines / text.count("\n")))]
    for name in names:
        # What is timed is compiling and importing, and plain Python has no `tf.contrib`.
        (folder / f"{name}.py").write_text(text.replace("slim = tf.contrib.slim", "slim = None"))
    (folder / "metrics.py").write_text((_PROGRAMS / "metrics.py").read_text())
    (folder / "main.py").write_text(_MAIN.format(imports="\n".join(f"import {name}" for name in names)))
    return folder / "main.py"


def _first_step(rounds: int, env: Mapping[str, str]) -> None:
    command = [*_RUN, str(_PROGRAMS / "conv_net.py"), "run"]
    first = _seconds_to_first_step(command, env)
    pairs = [
        (_seconds_to_first_step(command, env), whole_run(["-c", "import tensorflow"], env).seconds)
        for _ in range(rounds)
    ]
    say(f"\nThe slim conv net reaches its first step in {first:.1f} s at its first launch.")
    ratios = spread([own / bare for own, bare in pairs])
    say(f"  Later launches take {median(own for own, _ in pairs):.1f} s, {ratios} times TensorFlow's import")


def _seconds_to_first_step(command: Sequence[str], env: Mapping[str, str]) -> float:
    began = time.perf_counter()
    with contestants({"run": command}, env):
        return time.perf_counter() - began
