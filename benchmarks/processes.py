"""Starting what is measured. It all runs in other processes, whose output goes to output.txt.

`python -m benchmarks.processes MODULE.FUNCTION FILE` calls a function on the arguments that are pickled in the file.
"""

import os
import pickle
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from legacy_towers import Failure, runtime

_ROOT = str(Path(__file__).resolve().parent.parent)
_LOG = Path("output.txt")


def environment(more: Mapping[str, str]) -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": _ROOT, **more}


@contextmanager
def launch(
    arguments: Sequence[str], env: Mapping[str, str], prefix: Sequence[str] = (), python: str | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    command = [*prefix, python or sys.executable, *arguments]
    with _LOG.open("a") as log, subprocess.Popen(command, env=environment(env), stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def failure_of(process: subprocess.Popen[bytes]) -> Failure:
    return Failure(f"{process.args!r} ended with status {process.returncode}:\n{_LOG.read_text()[-2000:]}")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak, which counts this process's too: so this one imports no framework


def whole_run(arguments: Sequence[str], env: Mapping[str, str] | None = None) -> Cost:
    """What a command costs, from start to end."""
    shutil.rmtree("ours", ignore_errors=True)
    began = time.perf_counter()
    with launch(arguments, env or {}) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise failure_of(process)
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)


def call_of(function: str, *arguments: object) -> list[str]:
    """What Python is given to call one of this package's functions. The last word is where the result will be."""
    with NamedTemporaryFile(dir=Path.cwd(), suffix=".pickle", delete=False) as file:
        pickle.dump(arguments, file)
    return ["-m", __name__, function, file.name]


def result_of(function: str, *arguments: object, env: Mapping[str, str] | None = None) -> Any:
    command = call_of(function, *arguments)
    whole_run(command, env)
    return pickle.loads(Path(command[-1]).read_bytes())


def _call(function: str, file: Path) -> None:
    module, name = function.split(".")
    if not module.startswith("torch"):
        runtime.start_tensorflow()
    arguments = pickle.loads(file.read_bytes())
    result = getattr(import_module(f"{__package__}.{module}"), name)(*arguments)
    file.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _call(sys.argv[1], Path(sys.argv[2]))
