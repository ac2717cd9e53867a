"""A synchronous job of several processes, on TensorFlow's own server and collective ops."""

import itertools
import json
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.matching import by_name, initialize
from ..console import counted, listing, warn
from ..errors import Failure
from ..runs import description as run_file
from ..towers.gradients import GradientList
from .cluster import Cluster, T

_BUCKET_BYTES = 64 << 20
_HOST_GROUP, _GPU_GROUP = 1, 2
_LOST = (tf.errors.UnavailableError, tf.errors.DeadlineExceededError, tf.errors.AbortedError, tf.errors.CancelledError)
# Workers pair their collective ops by key, so all must draw keys in the same order.
_instance_keys = itertools.count(1)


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


class Workers(Cluster):
    def __init__(self, addresses: list[str], index: int, timeout: float) -> None:
        self._addresses, self._timeout = addresses, timeout
        self.index, self.size = index, len(addresses)
        self.task = f"/job:worker/replica:0/task:{index}"
        self._last_reduction: list[tf.Tensor] = []
        self._structure: list[Any] = []
        self._abandoned_a_call = False

    def describe(self, towers: int) -> str:
        return f"worker {self.index} of {self.size}, with {counted(self.size * towers, 'tower')} in all: "

    @contextmanager
    def meeting(self, config: tf.ConfigProto, description: dict[str, Any]) -> Iterator[dict[str, Any]]:
        config.experimental.collective_group_leader = "/job:worker/replica:0/task:0"
        config.device_filters.append(self.task)
        config.isolate_session_state = True
        self.target = _server(tuple(self._addresses), self.index, config.SerializeToString(deterministic=True)).target
        with tf.Graph().as_default(), tf.device(f"{self.task}/device:CPU:0"):
            self._words, self._key = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [])
            self._word_sum = self._reduce(self._words, self._key)
            self._session = tf.Session(self.target, config=config)
        from_chief: dict[str, Any] = {}
        try:
            yield from_chief
        except Failure as failure:
            with suppress(Failure):
                self._exchange({"failure": str(failure)})
            raise
        greetings = self._exchange({"description": _shared_part(description), "from_chief": from_chief})
        if "failure" in greetings[0]:
            raise Failure(f"worker 0 could not start: {greetings[0]['failure']}")
        first = greetings[0]["description"]
        for worker, greeting in enumerate(greetings):
            if changed := run_file.differences(first, greeting["description"]):
                faults = [
                    f"{name} is {ours} on worker 0 and {theirs} on worker {worker}"
                    for name, (ours, theirs) in changed.items()
                ]
                self.leave()
                raise Failure(f"the workers disagree: {'; '.join(faults)}. Give all the same flags and data.")
        from_chief.update(greetings[0]["from_chief"])

    def in_time(self, call: Callable[[], T]) -> T:
        # TensorFlow's own timeout can crash the process, and never ends a call to a worker 0 that is absent.
        outcome = futures.Future[T]()

        def run() -> None:
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        if futures.wait([outcome], self._timeout).not_done:
            self._abandoned_a_call = True
            raise self._lost_peer()
        return outcome.result()

    def close(self, session: tf.Session) -> None:
        if not self._abandoned_a_call:  # closing would wait for it
            session.close()

    def copy_from_chief(self, session: tf.Session) -> None:
        variables = by_name(session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES))
        shapes = [[name, variable.shape.as_list()] for name, variable in variables.items()]
        structures = self._exchange(shapes + self._structure)
        if odd := [entry[0] for theirs in structures for entry in theirs if any(entry not in s for s in structures)]:
            self.leave()
            raise Failure(f"the workers built different nets; they disagree on {listing(dict.fromkeys(odd))}.")
        values = {name: np.asarray(value) for name, value in session.run(variables).items()}
        state = self._from_chief(b"".join(value.tobytes() for value in values.values()))
        offsets = itertools.accumulate((value.nbytes for value in values.values()), initial=0)
        received = {
            name: np.frombuffer(state, like.dtype, like.size, offset).reshape(like.shape)
            for (name, like), offset in zip(values.items(), offsets)
        }
        initialize(session, variables, received)

    def average(self, gradients: GradientList) -> GradientList:
        parts = []
        for gradient, variable in gradients:
            self._structure.append([variable.op.name, type(gradient).__name__])
            if gradient is not None:
                parts.append(tf.ensure_shape(tf.convert_to_tensor(gradient), variable.shape))
            if isinstance(gradient, tf.IndexedSlices):
                # It travels dense, with the rows that it touches, so that all can make it sparse again.
                marks = tf.ones_like(gradient.indices, variable.dtype)
                parts.append(tf.unsorted_segment_sum(marks, gradient.indices, variable.shape[0]))
        means = iter(self._means(parts))
        averaged = []
        for gradient, variable in gradients:
            mean = None if gradient is None else next(means)
            if isinstance(gradient, tf.IndexedSlices):
                rows = tf.where_v2(next(means) > 0)[:, 0]
                mean = tf.IndexedSlices(tf.gather(mean, rows), rows, gradient.dense_shape)
            averaged.append((mean, variable))
        return averaged

    def gather(self, rows: tf.Tensor) -> tf.Tensor:
        count = rows.shape[0]
        padded = tf.pad(rows, [[self.index * count, (self.size - self.index - 1) * count], [0, 0]])
        return self._reduce_in_order(padded)

    def explain(self, error: tf.errors.OpError) -> Failure | None:
        return self._lost_peer() if isinstance(error, _LOST) or "ollective" in error.message else None

    def _lost_peer(self) -> Failure:
        time.sleep(1)  # a dying process drops its connections before it stops listening
        others = {worker: address for worker, address in enumerate(self._addresses) if worker != self.index}
        gone = [f"worker {worker} ({address})" for worker, address in others.items() if not _listens(address)]
        if gone:
            cause = f"{listing(gone)} cannot be reached: it died, gave up or never started"
        else:
            silent = " or ".join(f"worker {worker} ({address})" for worker, address in list(others.items())[:4])
            cause = f"{silent} is frozen, or did not answer within --peer_timeout={self._timeout:g} seconds"
        return Failure(
            f"{cause}. Start every worker again with the same commands, and the run resumes "
            "(leave out any --norestore or --restore_step)."
        )

    def leave(self) -> None:
        with suppress(Failure):
            self._sum_words(np.zeros(self.size, np.int32))

    def _means(self, parts: list[tf.Tensor]) -> list[tf.Tensor]:
        """Reduces in a few large buckets, the last layers' first, since those are ready first."""
        buckets: list[list[tf.Tensor]] = []
        filled = math.inf
        for part in reversed(parts):
            if filled >= _BUCKET_BYTES or part.dtype != buckets[-1][0].dtype:
                buckets.append([])
                filled = 0
            buckets[-1].append(part)
            filled += part.shape.num_elements() * part.dtype.size
        means = []
        for bucket in buckets:
            total = self._reduce_in_order(tf.concat([tf.reshape(part, [-1]) for part in bucket], 0))
            pieces = tf.split(total * (1 / self.size), [part.shape.num_elements() for part in bucket])
            means += [tf.reshape(piece, part.shape) for piece, part in zip(pieces, bucket)]
        return means[::-1]

    def _reduce_in_order(self, tensor: tf.Tensor) -> tf.Tensor:
        """NCCL deadlocks unless every worker launches its reductions in one order."""
        with tf.control_dependencies(self._last_reduction):
            self._last_reduction = [self._reduce(tensor, next(_instance_keys))]
        return self._last_reduction[0]

    def _reduce(self, tensor: tf.Tensor, key: int | tf.Tensor) -> tf.Tensor:
        on_gpu = "GPU" in tensor.device
        return tf.raw_ops.CollectiveReduceV2(
            input=tensor,
            group_size=self.size,
            group_key=_GPU_GROUP if on_gpu else _HOST_GROUP,
            instance_key=key,
            ordering_token=[],
            merge_op="Add",
            final_op="Id",
            communication_hint="nccl" if on_gpu else "ring",
        )

    def _sum_words(self, words: np.ndarray) -> np.ndarray:
        feed = {self._words: words, self._key: next(_instance_keys)}
        try:
            return self.in_time(lambda: self._session.run(self._word_sum, feed))
        except tf.errors.OpError as error:
            raise self.explain(error) or error from None

    def _from_chief(self, data: bytes) -> bytes:
        """Worker 0's bytes, exactly: the others add zeros to them. All pass the same length."""
        words = np.frombuffer(data + bytes(-len(data) % 4), np.int32) * np.int32(self.is_chief)
        chunks = np.array_split(words, -(-words.nbytes // _BUCKET_BYTES))
        return b"".join(self._sum_words(chunk).tobytes() for chunk in chunks)

    def _exchange(self, message: Any) -> list[Any]:
        """Every worker's message, as JSON."""
        text = json.dumps(message).encode()
        lengths = self._sum_words(np.eye(self.size, dtype=np.int32)[self.index] * (len(text) // 4 + 1))
        table = np.zeros((self.size, lengths.max()), np.int32)
        table[self.index] = np.frombuffer(text.ljust(4 * lengths.max()), np.int32)
        return [json.loads(row.tobytes()) for row in self._sum_words(table.ravel()).reshape(table.shape)]


def _shared_part(description: dict[str, Any]) -> dict[str, Any]:
    """What workers must agree on. Paths may differ between machines; the data's fingerprint may not."""
    paths = ("_dir", "_file", "_filename", "_prefix", "dataset", "init_checkpoint")
    flags = {name: value for name, value in description["flags"].items() if not name.endswith(paths)}
    return description | {"flags": flags | {"max_steps (or the epochs)": description["max_steps"]}}


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=1).close()
    except OSError:
        return False
    return True
