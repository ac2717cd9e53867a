"""The run folder: one trainer at a time, nothing overwritten, and writing off the step's path."""

import fcntl
import json
import platform
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .. import files
from ..checkpoints import find
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..checkpoints.store import Store, finish_interrupted_saves
from ..console import note
from ..errors import Failure
from ..inputs.batches import Inputs, StepInputs
from ..options import Options
from ..towers.placement import Placement
from . import description as run_file
from . import events, metrics

_WRITES_PENDING = 3


def describe_run(
    options: Options, conventions: CheckpointPolicy, inputs: Inputs, placement: Placement, workers: int
) -> dict[str, Any]:
    """What run.json holds."""
    versions = {"python": platform.python_version(), "tensorflow": tf.__version__, "numpy": np.__version__}
    for package in ("legacy-towers", "tf-slim"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    towers = workers * len(placement.towers)
    description = {
        "format_version": run_file.FORMAT_VERSION,
        "model": conventions.model,
        "flags": asdict(options),
        "versions": versions,
        "workers": workers,
        "towers": towers,
        "devices": {"towers": placement.towers, "variables": placement.variables},
    }
    if isinstance(inputs, StepInputs):
        description["batch"] = towers * inputs.batch_size
        description["data"] = {"examples": len(inputs.examples), "fingerprint": inputs.examples.fingerprint}
    return json.loads(json.dumps(description, default=str))


class RunFolder:
    """Entering locks the folder. Nothing in it changes until `begin`."""

    def __init__(self, path: Path, options: Options, conventions: CheckpointPolicy) -> None:
        self.path, self.prefix = path, Path(conventions.prefix or path / "model.ckpt")
        self._options, self._conventions = options, conventions
        self._stack, self._aside = ExitStack(), Path()
        self._pending: deque[Future[None]] = deque()

    def __enter__(self) -> "RunFolder":
        with ExitStack() as stack:
            for folder in {self.path.resolve(), self.prefix.parent.resolve()}:
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    fcntl.flock(stack.enter_context((folder / ".lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise Failure(f"another trainer is using {folder}. Stop it, or choose another folder.") from None
                finish_interrupted_saves(folder)
                files.clear_scratch(folder)
            self._earlier = run_file.read(self.path)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *raised: Any) -> None:
        self._stack.close()

    def begin(self, resumed_from: Path | None, step: int, description: dict[str, Any], graph: tf.Graph) -> None:
        """Sets aside whatever a run from this step would overwrite, and opens the files."""
        keep = self._options.max_checkpoints
        self._store = Store(
            self.prefix,
            keep=self._conventions.max_checkpoints if keep is None else keep,
            hourly=self._conventions.hourly,
            set_aside=self._set_aside,
        )
        metrics_path, run_path = self.path / "metrics.jsonl", self.path / run_file.NAME
        went_back = self._store.rewind_to(resumed_from)
        if not resumed_from:
            self._set_aside([p for p in (metrics_path, run_path, *self.path.glob(events.PATTERN)) if p.exists()])
        else:
            foreign = [metrics_path] if metrics.is_foreign(metrics_path) else []
            if run_path.exists() and not self._earlier:
                foreign.append(run_path)
            self._set_aside(foreign)
            if went_back and metrics_path.exists():
                shutil.copy(metrics_path, self._aside)
            for name, (old, new) in run_file.differences(self._earlier, description).items():
                note(f"changed since this run was saved: {name} was {old}, and is now {new}")
        files.write_text(run_path, json.dumps(description, indent=1) + "\n")
        self.metrics = metrics.MetricsFile(metrics_path, metrics.length_before(metrics_path, step))
        self._stack.callback(self.metrics.close)
        self.events = events.EventFile(self.path, step, graph)
        self._stack.callback(self.events.close)
        self._writer = self._stack.enter_context(ThreadPoolExecutor(1, "run-folder"))

    def save_is_due(self, number: int) -> bool:
        every = self._options.checkpoint_every or self._conventions.checkpoint_every
        return (number + self._conventions.counts_from) % every == 0

    def save(self, variables: Tensors, number: int) -> None:
        def write() -> None:
            # A resumed run must find the history of every step before its checkpoint.
            self.metrics.sync()
            self.events.sync()
            self._store.save(self._conventions.layout.pack(variables, number + 1), number)

        self.later(write)

    def later(self, write: Callable[[], None]) -> None:
        """Queues a write. They run in order, and a failed one is raised by a later call."""
        self.collect(_WRITES_PENDING - 1)
        self._pending.append(self._writer.submit(write))

    def collect(self, left: int = _WRITES_PENDING) -> None:
        """Raises the failure of any finished write, and waits until only `left` are pending."""
        while self._pending and (len(self._pending) > left or self._pending[0].done()):
            self._pending.popleft().result()

    def latest(self) -> Path | None:
        return next(iter(find.series(self.prefix)), None)

    def _set_aside(self, paths: list[Path]) -> None:
        if not paths:
            return
        if self._aside == Path() or any((self._aside / path.name).exists() for path in paths):
            stamp = time.strftime("set-aside-%Y%m%d-%H%M%S-")
            self._aside = self.path / Path(tempfile.mkdtemp(prefix=stamp, dir=self.path)).name
            shutil.copymode(self.path, self._aside)
            note(f"what this run would overwrite is set aside in {self._aside}")
        for path in paths:
            shutil.move(path, self._aside)
        files.sync(self._aside)
