"""Which job this process is part of. Alone, it opens no port and the job's operations do nothing."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import tensorflow.compat.v1 as tf

from .. import limits
from ..errors import Failure, UsageError
from ..options import Options
from ..towers.gradients import GradientList

_SLURM_PORT = 8888
T = TypeVar("T")


class Cluster:
    """A job of one process. `Workers` is the job of several."""

    index, size = 0, 1
    task = ""  # the prefix of this process's device names
    target = ""  # what its Session connects to

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def describe(self, towers: int) -> str:
        return ""

    @contextmanager
    def meeting(self, config: tf.ConfigProto, description: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Joins the job. What worker 0 puts in the dictionary, all find there after the block."""
        yield {}

    def in_time(self, call: Callable[[], T]) -> T:
        """Makes a call that waits for the other workers, and gives up on it if they do not answer."""
        return call()

    def close(self, session: tf.Session) -> None:
        session.close()

    def copy_from_chief(self, session: tf.Session) -> None:
        """Gives every worker the values of worker 0's variables."""

    def average(self, gradients: GradientList) -> GradientList:
        """The mean over workers."""
        return gradients

    def gather(self, rows: tf.Tensor) -> tf.Tensor:
        """Every worker's rows, in order."""
        return rows

    def explain(self, error: tf.errors.OpError) -> Failure | None:
        """The cause of an error, where it is another worker."""
        return None

    def leave(self) -> None:
        """Waits for the others, so that none goes while it is still needed."""


def find_cluster(options: Options) -> Cluster:
    addresses, index = _from_slurm() if options.slurm else _from_tf_config()
    if len(addresses) < 2:
        return Cluster()
    from .workers import Workers

    return Workers(addresses, index, options.peer_timeout)


def _from_tf_config() -> tuple[list[str], int]:
    text = os.environ.get("TF_CONFIG", "").strip()
    try:
        if not text or not json.loads(text):
            return [], 0
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        jobs, job, number = resolver.cluster_spec().as_dict(), resolver.task_type, int(resolver.task_id)
        addresses = [*jobs.get("chief", []), *jobs.get("worker", [])]
        if others := sorted(set(jobs) - {"chief", "worker"}):
            raise ValueError(f"training is synchronous, with no {others[0]} job")
        if not 0 <= number < len(jobs[job]):
            raise ValueError(f"there is no {job} {number}")
        if len(set(addresses)) < len(addresses) or not all(a.rpartition(":")[2].isdigit() for a in addresses):
            raise ValueError("each worker needs a HOST:PORT of its own")
        return addresses, addresses.index(jobs[job][number])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(
            f"TF_CONFIG cannot be used ({error}). It should read like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        ) from None


def _from_slurm() -> tuple[list[str], int]:
    try:
        # Slurm itself shows each task its GPUs. The resolver only needs counts that never leave a task out.
        resolver = tf.distribute.cluster_resolver.SlurmClusterResolver(
            port_base=_SLURM_PORT, gpus_per_node=limits.TOWERS, gpus_per_task=1, auto_set_gpu=False
        )
        return resolver.cluster_spec().job_tasks("worker"), resolver.get_task_info()[1]
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"--slurm needs a process started by srun ({error}).") from None
