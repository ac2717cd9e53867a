"""One worker's life in a synchronous job: the rendezvous, agreeing with the others, and losing one."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.read import Tensors
from ..console import listing, warn
from ..errors import Failure
from ..runs.description import differences
from .cluster import Cluster
from .collectives import WorkerCollectives
from .job import Job, T
from .messages import Messages, deserialize, serialize

_LOST = (tf.errors.UnavailableError, tf.errors.DeadlineExceededError, tf.errors.AbortedError, tf.errors.CancelledError)
# A script need not declare which of its flags are paths, if their names say so.
_PATH_ENDINGS = ("dir", "path", "_file", "_filename", "_prefix", "dataset")


class PeerFailure(Failure):
    """Another worker failed or was lost, so there is nobody to tell."""


class Workers(Job):
    def __init__(self, cluster: Cluster, timeout: float) -> None:
        super().__init__()
        self._addresses = cluster.addresses
        self._timeout = timeout
        self.index = cluster.index
        self.size = cluster.size
        self.task = f"/job:worker/replica:0/task:{self.index}"
        self._host = f"{self.task}/device:CPU:0"
        self.collectives = WorkerCollectives(self.index, self.size, self._host, self.all_gather)

    @contextmanager
    def starting(self, config: tf.ConfigProto) -> Iterator[None]:
        config.experimental.collective_group_leader = "/job:worker/replica:0/task:0"
        config.device_filters.append(self.task)
        config.isolate_session_state = True
        self.target = _server(self._addresses, self.index, config.SerializeToString(deterministic=True)).target
        self._messages = Messages(self.index, self.size, self._host, self.target, config, self._call_explained)
        try:
            yield
        except PeerFailure:
            raise
        except Failure as failure:
            # The others are in an all-gather, or will come to one.
            with suppress(PeerFailure):
                self._messages.gather_json({"failure": str(failure)})
                self.barrier()
            raise
        self.all_gather("started")

    def check_agreement(self, description: dict[str, Any], max_steps: int) -> None:
        # Paths may differ between machines; the data's fingerprint may not.
        flags = {
            name: value
            for name, value in description["flags"].items()
            if name not in description["paths"] and not name.endswith(_PATH_ENDINGS)
        }
        flags["max_steps (or the epochs)"] = max_steps
        chiefs, *others = self.all_gather(description | {"flags": flags})
        for worker, theirs in enumerate(others, 1):
            faults = [
                f"{name} is {first} on worker 0 and {other} on worker {worker}"
                for name, (first, other) in differences(chiefs, theirs).items()
            ]
            if faults:
                raise Failure(f"the workers disagree: {'; '.join(faults)}. Give all the same flags and data.")

    def all_gather(self, message: Any) -> list[Any]:
        envelopes = self._messages.gather_json({"message": message})
        for worker, envelope in enumerate(envelopes):
            if "failure" in envelope:
                self.barrier()
                raise PeerFailure(f"worker {worker} could not start: {envelope['failure']}")
        return [envelope["message"] for envelope in envelopes]

    def maximum(self, numbers: Sequence[int]) -> list[int]:
        return self._messages.gather_words(np.array(numbers)).max(0).tolist()

    def broadcast(self, tensors: Tensors, *, source: int = 0) -> Tensors:
        own_lengths, data = serialize(tensors if source == self.index else {})
        lengths = self.all_gather(own_lengths)[source]
        received = self._messages.broadcast_bytes(data, sum(lengths.values()))
        return tensors if source == self.index else deserialize(lengths, received)

    def barrier(self) -> None:
        with suppress(PeerFailure):
            self.maximum([0])

    def explain(self, error: tf.errors.OpError) -> Failure | None:
        return self._lost_peer() if isinstance(error, _LOST) or "ollective" in error.message else None

    def call(self, function: Callable[[], T], timeout: float | None = None) -> T:
        # TensorFlow's own timeout can crash the process, and never ends a call to a worker 0 that is absent.
        try:
            return super().call(function, timeout or self._timeout)
        except TimeoutError:
            raise self._lost_peer() from None

    def _call_explained(self, function: Callable[[], T]) -> T:
        try:
            return self.call(function)
        except tf.errors.OpError as error:
            raise self.explain(error) or error from None

    def _lost_peer(self) -> PeerFailure:
        time.sleep(1)  # a dying process drops its connections before it stops listening
        others = {f"worker {worker} ({address})": address for worker, address in enumerate(self._addresses)}
        del others[f"worker {self.index} ({self._addresses[self.index]})"]
        gone = [name for name, address in others.items() if not _listens(address)]
        if gone:
            cause = f"{listing(gone)} cannot be reached: it died, gave up or never started"
        else:
            silent = " or ".join(list(others)[:4])
            cause = f"{silent} is frozen, or did not answer within --peer_timeout={self._timeout:g} seconds"
        return PeerFailure(
            f"{cause}. Start every worker again with the same commands, and the run resumes "
            "(leave out any --norestore or --restore_step)."
        )


def job_of(cluster: Cluster, timeout: float) -> Job:
    return Workers(cluster, timeout) if cluster.size > 1 else Job()


@cache
def _server(addresses: tuple[str, ...], index: int, config: bytes) -> tf.distribute.Server:
    """One for the life of the process, because TensorFlow cannot stop a server."""
    port = addresses[index].rpartition(":")[2]
    try:
        socket.create_server(("", int(port))).close()
        server = tf.distribute.Server(
            {"worker": list(addresses)}, "worker", index, "grpc", tf.ConfigProto.FromString(config)
        )
    except (OSError, OverflowError, tf.errors.OpError) as error:
        raise Failure(f"worker {index} cannot listen on port {port} ({error}). Choose a free port.") from None
    warn(f"TensorFlow listens on port {port} of every interface, without authentication. Use a private network.")
    return server


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=1).close()
    except OSError:
        return False
    return True
