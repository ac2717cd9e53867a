"""Writing a run folder: nothing is overwritten, and the writing is off the step's path."""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from .. import files
from .._tf import patches
from ..checkpoints import find
from ..checkpoints.write import Stored
from ..console import note, warn
from ..errors import Failure
from . import description as descriptions
from . import metrics, names, validations
from .checkpoint_store import CheckpointStore, finish_interrupted_saves
from .description import Description
from .events import EventFile

_WRITES_PENDING = 3
# As Lustre answers without its flock option, and NFS without a lock daemon.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class RunFolder:
    """Entering locks the folder, and that of its checkpoints. Nothing in them changes until `begin`."""

    def __init__(self, path: Path, checkpoint_folder: Path) -> None:
        self.path = path
        self._folders = {os.path.realpath(folder): folder for folder in (checkpoint_folder, path)}.values()
        self._stack = ExitStack()
        self._aside: Path | None = None
        self._pending: deque[Future[None]] = deque()
        self._last_checkpoint: Future[None] | None = None
        self.last_written: Path | None = None

    def __enter__(self) -> "RunFolder":
        with ExitStack() as stack:
            for folder in self._folders:
                stack.enter_context(_locked(folder))
                finish_interrupted_saves(folder)
                files.clear_scratch(folder)
            self.earlier = descriptions.read(self.path)
            self._description = self.earlier
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *raised: object) -> None:
        self._stack.close()

    def keep_checkpoints(self, prefix: Path, *, keep: int, hourly: bool, numbered_from: int) -> None:
        """Says how checkpoints are named and pruned. It comes before `begin`."""
        self._numbered_from = numbered_from
        self.best = validations.BestCheckpoint(self.path, prefix, self._set_aside)
        self._prefix = prefix
        self._store = CheckpointStore(prefix, keep=keep, hourly=hourly, set_aside=self._set_aside)

    def begin(self, resumed_from: Path | None, step: int, description: Description, graph: tf.Graph) -> None:
        """Sets aside whatever a run from this step would overwrite, and opens the files."""
        went_back = self._store.rewind_to(resumed_from)
        self.best.rewind_to(step + self._numbered_from)
        self._rewind_validations(step, went_back=bool(went_back))
        if resumed_from:
            self._keep_history(went_back=bool(went_back))
            for name, (old, new) in descriptions.changes(self.earlier, description).items():
                note(f"changed since this run was saved: {name} was {old}, and is now {new}")
        else:
            history = [names.metrics(self.path), names.description(self.path), *names.event_files(self.path)]
            self._set_aside([path for path in history if path.exists()])

        descriptions.write(self.path, description)
        self._description = description
        self.metrics = metrics.MetricsFile(names.metrics(self.path), step)
        self._stack.callback(self.metrics.close)
        self._events = EventFile(self.path, step, graph)
        self._stack.callback(self._events.close)
        self._writer = self._stack.enter_context(ThreadPoolExecutor(1, "run-folder"))

    def write_summary(
        self,
        step: int,
        scalars: Mapping[str, float],
        histograms: Mapping[str, np.ndarray],
        serialized: Sequence[bytes] = (),
    ) -> None:
        self._submit(lambda: self._events.add(step, scalars, histograms, serialized))

    def write_checkpoint(self, tensors: Stored, number: int, *, is_best: bool = False) -> None:
        def write() -> None:
            # A resumed run must find the history of every step before its checkpoint.
            self.metrics.sync()
            self._events.sync()
            self._store.save(tensors, number + self._numbered_from)
            if is_best:
                self.best.keep(number + self._numbered_from, self._description)

        self._last_checkpoint = self._submit(write)
        self.last_written = Path(f"{self._prefix}-{number + self._numbered_from}")

    def recover_best(self, number: int) -> bool:
        return self.best.recover(number + self._numbered_from, self._description)

    def write_validation(self, step: int, values: Mapping[str, float], improved: bool) -> None:
        path = names.validation(self.path)

        def write() -> None:
            if path.exists() and not validations.is_ours(path):
                self._set_aside([path])
            validations.append(path, step, values, improved)

        self._submit(write)

    def write_profile(self, trace: str) -> Path:
        files.write_text(names.profile(self.path), trace)
        return names.profile(self.path)

    def flush(self, leave: int = 0) -> None:
        """Waits until only `leave` writes are pending, and raises the failure of any that has finished."""
        while self._pending and (len(self._pending) > leave or self._pending[0].done()):
            self._pending.popleft().result()

    def flush_checkpoints(self) -> None:
        if self._last_checkpoint:
            self._last_checkpoint.result()

    def raise_failed_writes(self) -> None:
        self.flush(_WRITES_PENDING)

    def latest_checkpoint(self) -> Path | None:
        self.flush()
        return next(iter(find.series(self._prefix)), None)

    def _submit(self, write: Callable[[], None]) -> Future[None]:
        self.flush(_WRITES_PENDING - 1)
        self._pending.append(self._writer.submit(write))
        return self._pending[-1]

    def _rewind_validations(self, step: int, *, went_back: bool) -> None:
        path = names.validation(self.path)
        if not validations.is_ours(path):
            return
        if not step:
            self._set_aside([path])
            return
        if went_back:
            self._copy_aside(path)
        validations.trim(path, step)

    def _keep_history(self, *, went_back: bool) -> None:
        """Moves another program's files of our names away, and copies the metrics if their tail is to be lost."""
        metrics_path = names.metrics(self.path)
        if metrics.is_foreign(metrics_path):
            self._set_aside([metrics_path])
        if names.description(self.path).exists() and not self.earlier:
            self._set_aside([names.description(self.path)])
        if went_back and metrics_path.exists():
            self._copy_aside(metrics_path)

    def _copy_aside(self, path: Path) -> None:
        """Keeps a copy with the checkpoints that were set aside."""
        if self._aside:
            with files.writing(self._aside):
                shutil.copy(path, self._aside)

    def _set_aside(self, paths: list[Path]) -> None:
        if not paths:
            return
        with files.writing(self.path):
            if self._aside is None or any((self._aside / path.name).exists() for path in paths):
                made = tempfile.mkdtemp(prefix=time.strftime("set-aside-%Y%m%d-%H%M%S-"), dir=self.path)
                self._aside = self.path / Path(made).name
                shutil.copymode(self.path, self._aside)
                note(f"files that this run does not continue, such as {paths[0].name}, are set aside in {self._aside}")
            for path in paths:
                shutil.move(path, self._aside)
            files.sync(self._aside)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One trainer at a time, in a folder that is made if need be. The system drops the lock when the process ends."""
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        file = names.lock(folder).open("a")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another trainer is using {folder}. Stop it, or choose another folder.") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            warn(f"the file system of {folder} has no locks, so nothing stops a second trainer from using it.")
        # A process that a hook forks would share the lock, and keep it if it outlived the run.
        patches.FORK_HOOKS(after_in_child=file.close)
        yield
