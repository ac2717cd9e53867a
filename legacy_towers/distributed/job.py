"""What a trainer asks of its job. In a job of one process no port is opened, and there is nothing to send."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

import tensorflow.compat.v1 as tf

from ..checkpoints.read import Tensors
from ..errors import Failure, cause_of
from ..runs.description import Description
from ..towers.collectives import Collectives

T = TypeVar("T")

# Python sees a signal that another thread received only when its own wait ends.
_POLL_SECONDS = 0.1
_ABORTED = "Collective ops is aborted by: "


class Job:
    """A job of one process. `Workers` is the job of several."""

    index = 0
    size = 1
    task = ""  # the prefix of this process's device names
    target = ""  # what its Session connects to

    def __init__(self) -> None:
        self.collectives = Collectives()
        self._call_is_running = False

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @contextmanager
    def starting(self, config: tf.ConfigProto) -> Iterator[None]:
        """Joins the job. If any worker fails inside the block, all do, with its message."""
        yield

    def check_agreement(self, description: Description, max_steps: int) -> None:
        """Refuses to go on unless all workers have the same flags and data."""

    def all_gather(self, message: T) -> list[T]:
        """Every worker's message, which must be JSON."""
        return [message]

    def maximum(self, numbers: Sequence[int]) -> list[int]:
        """The largest of the workers' values, for each of a few small numbers. It is cheap enough for every step."""
        return list(numbers)

    def broadcast(self, tensors: Tensors, *, source: int = 0) -> Tensors:
        """The arrays that one worker passed."""
        return tensors

    def barrier(self) -> None:
        """Waits for the others, so that none exits while it is still needed."""

    def explain(self, error: tf.errors.OpError) -> Failure | None:
        """The cause of an error, where it is a collective op or another worker."""
        cause = cause_of(error).replace(_ABORTED, "")
        in_collective = error.op is not None and error.op.type.startswith("Collective")
        if not in_collective and _ABORTED not in error.message and "NCCL" not in cause:
            return None
        advice = " Run with NCCL_DEBUG=WARN to see why." if "NCCL" in cause else ""
        return Failure(f"a collective op failed: {cause}.{advice}")

    def call(self, function: Callable[[], T], timeout: float = float("inf")) -> T:
        """Makes a long call into TensorFlow on another thread, so that this one can be interrupted or give up.

        Raises:
            TimeoutError: If it takes longer than `timeout`.
        """
        outcome = futures.Future[T]()

        def run() -> None:
            try:
                outcome.set_result(function())
            except Exception as error:
                outcome.set_exception(error)

        self._call_is_running = True
        threading.Thread(target=run, daemon=True).start()
        deadline = time.monotonic() + timeout
        while futures.wait([outcome], _POLL_SECONDS).not_done:
            if time.monotonic() > deadline:
                raise TimeoutError
        self._call_is_running = False
        return outcome.result()

    def close(self, session: tf.Session, last_op: tf.Operation) -> None:
        """Runs a last op and closes the Session, unless that would wait for a call that was given up."""
        if not self._call_is_running:
            with closing(session), suppress(tf.errors.OpError):
                session.run(last_op)
