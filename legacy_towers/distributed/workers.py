"""One worker's life in a synchronous job: the rendezvous, agreeing with the others, and losing one."""

import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import cache

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import patches
from ..checkpoints.read import Tensors
from ..console import listing, note, warn
from ..errors import Failure, cause_of
from ..runs.description import Description
from . import agreement
from .cluster import Cluster
from .collectives import WorkerCollectives
from .job import Job, T
from .messages import Messages, deserialize, serialize

_LOST = (tf.errors.UnavailableError, tf.errors.DeadlineExceededError, tf.errors.AbortedError, tf.errors.CancelledError)
_RESUME = (
    "Start every worker again with the same commands, and the run resumes "
    "(leave out any --norestore or --restore_step)."
)

_SECONDS_TO_REPLY = 3
# How an HTTP/2 client begins: the preface, and an empty SETTINGS frame. A gRPC server that is running replies.
_CLIENT_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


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

    def check_agreement(self, description: Description, max_steps: int) -> None:
        everyones = self.all_gather(agreement.facts_of(description, max_steps))
        agreement.refuse_differences(everyones)
        if self.is_chief:
            agreement.warn_of_uneven_workers(everyones)

    def all_gather(self, message: T) -> list[T]:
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
        if isinstance(error, _LOST):
            cause = self._lost_peers() or f"a call between the workers failed, though all run: {cause_of(error)}"
            return PeerFailure(f"{cause}. {_RESUME}")

        failure = super().explain(error)
        if not failure:
            return None
        # Others may have left because of the same fault, so it comes first.
        lost = self._lost_peers()
        return PeerFailure(f"{failure} Also, {lost}." if lost else str(failure))

    def call(self, function: Callable[[], T], timeout: float | None = None) -> T:
        # TensorFlow's own timeout can crash the process, and never ends a call to a worker 0 that is absent.
        try:
            return super().call(function, timeout or self._timeout)
        except TimeoutError:
            cause = self._lost_peers() or (
                f"the workers are all running, but this one waited longer than --peer_timeout={self._timeout:g} "
                "seconds. Raise that if a step, its inputs, a hook or worker 0's start-up takes so long"
            )
            raise PeerFailure(f"{cause}. {_RESUME}") from None

    def _call_explained(self, function: Callable[[], T]) -> T:
        try:
            return self.call(function)
        except tf.errors.OpError as error:
            raise self.explain(error) or error from None

    def _lost_peers(self) -> str:
        time.sleep(1)  # a dying process drops its connections before it stops listening
        return _describe_lost_peers(self._addresses, self.index)


def job_of(cluster: Cluster, timeout: float) -> Job:
    """The job that this process trains in. An evaluator has none, and exits."""
    if cluster.is_evaluator:
        note(
            "TF_CONFIG makes this task an evaluator, which does not train and is not needed, so it ends here. "
            "Worker 0 evaluates during training, with --validate_every; `evaluate` scores a checkpoint."
        )
        raise SystemExit(0)
    return Workers(cluster, timeout) if cluster.size > 1 else Job()


@cache
def _server(addresses: tuple[str, ...], index: int, config: bytes) -> tf.distribute.Server:
    """One for the life of the process, because TensorFlow cannot stop a server."""
    port = addresses[index].rpartition(":")[2]
    _bypass_proxy(addresses)
    try:
        socket.create_server(("", int(port))).close()
        server = tf.distribute.Server(
            {"worker": list(addresses)}, "worker", index, "grpc", tf.ConfigProto.FromString(config)
        )
    except (OSError, OverflowError, tf.errors.OpError) as error:
        raise Failure(f"worker {index} cannot listen on port {port} ({error}). Choose a free port.") from None
    warn(f"TensorFlow listens on port {port} of every interface, without authentication. Use a private network.")
    return server


def _bypass_proxy(addresses: tuple[str, ...]) -> None:
    """gRPC would call the other workers through `http_proxy`, which many clusters set for the internet."""
    exempt = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy", "")  # noqa: SIM112
    hosts = sorted({address.rpartition(":")[0].strip("[]") for address in addresses})
    patches.PROXY_EXEMPTIONS.set(",".join(filter(None, [exempt, *hosts])))


class _State(Enum):
    RUNNING = auto()
    FROZEN = auto()
    GONE = auto()


def _describe_lost_peers(addresses: tuple[str, ...], own_index: int) -> str:
    """Says which other workers are frozen or gone. It is empty if all are running."""
    others = {f"worker {index} ({address})": address for index, address in enumerate(addresses) if index != own_index}
    with ThreadPoolExecutor(64) as threads:
        states = dict(zip(others, threads.map(_state_of, others.values())))

    # A frozen worker comes first, since others may have left because of it.
    meanings = {_State.FROZEN: "is frozen", _State.GONE: "cannot be reached: it died, gave up or never started"}
    findings = []
    for state, meaning in meanings.items():
        names = [name for name in states if states[name] is state]
        if names:
            findings.append(f"{listing(names)} {meaning}")
    return "; ".join(findings)


def _state_of(address: str) -> _State:
    """The kernel accepts a connection even for a process that is stopped, so only a reply shows that it runs."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=_SECONDS_TO_REPLY) as connection:
            connection.sendall(_CLIENT_PREFACE)
            try:
                return _State.RUNNING if connection.recv(1) else _State.GONE
            except TimeoutError:
                return _State.FROZEN
    except OSError:
        return _State.GONE
