"""This process's place in a job: which worker it is, by TF_CONFIG or Slurm, and which GPUs are its own."""

import json
import os
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from .._tf import patches
from ..console import warn
from ..errors import UsageError
from ..options import Options
from . import slurm

# In the order of their indices. `master` is the older name for `chief`.
_TRAINING_JOBS = ("chief", "master", "worker")
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclass(frozen=True)
class Cluster:
    """The workers of a job, and which of them this process is. A process that is alone has no addresses.

    An evaluator is none of the workers, and its index means nothing.
    """

    addresses: tuple[str, ...] = ()
    index: int = 0
    is_evaluator: bool = False

    @property
    def size(self) -> int:
        return max(len(self.addresses), 1)

    @property
    def is_chief(self) -> bool:
        return self.index == 0 and not self.is_evaluator

    @property
    def neighbours(self) -> list[int]:
        """The workers on this machine, this one included."""
        machines = [_machine_of(address) for address in self.addresses] or [""]
        return [worker for worker, machine in enumerate(machines) if machine == machines[self.index]]


def _machine_of(address: str) -> str:
    host = address.rpartition(":")[0].lower()
    return "localhost" if host == "[::1]" or host.startswith("127.") else host


def find_cluster(options: Options) -> Cluster:
    """The job that a TowerTrainer with these options would join. It opens no port."""
    return _from_slurm() if options.slurm else _from_tf_config()


def _from_tf_config() -> Cluster:
    text = os.environ.get("TF_CONFIG", "").strip()
    try:
        if not text or not json.loads(text):
            return Cluster()
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        jobs = {name: addresses for name, addresses in resolver.cluster_spec().as_dict().items() if addresses}
        return _from_jobs(jobs, resolver.task_type, resolver.task_id)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"TF_CONFIG cannot be used ({error}). It should read like {_EXAMPLE}") from None


def _from_jobs(jobs: dict[str, list[str]], job: str | None, number: int | None) -> Cluster:
    others = sorted(set(jobs) - {*_TRAINING_JOBS, "evaluator"})
    if others:
        raise ValueError(f"training is synchronous, with no {others[0]} job")
    addresses = tuple(address for name in _TRAINING_JOBS for address in jobs.get(name, []))
    have_ports = all(address.rpartition(":")[2].isdigit() for address in addresses)
    if len(set(addresses)) < len(addresses) or not have_ports:
        raise ValueError("each worker needs a HOST:PORT of its own")

    if job == "evaluator":
        return Cluster(addresses, is_evaluator=True)
    # As to TensorFlow, no cluster means this process alone, and a cluster of one needs no task.
    if not jobs or (job is None and len(addresses) == 1):
        return Cluster()
    if job is None or number is None:
        raise ValueError("it does not give this task's type and index")
    if not 0 <= number < len(jobs.get(job, [])):
        raise ValueError(f"there is no {job} {number}")
    return Cluster(addresses, addresses.index(jobs[job][number]))


def _from_slurm() -> Cluster:
    try:
        addresses, index = slurm.step_tasks()
    except KeyError as name:
        raise UsageError(f"--slurm needs a process started by srun ({name} is not set).") from None
    except ValueError as error:
        raise UsageError(f"--slurm cannot use Slurm's variables: {error}.") from None
    return Cluster(tuple(addresses), index)


def take_gpus(cluster: Cluster, towers: int) -> range | None:
    """Hides the other workers' GPUs from this process.

    Returns:
        None if all that it now sees are its own. Where it is too late to hide any, the numbers of its own.
    """
    present = tf.config.list_physical_devices("GPU")
    if len(cluster.neighbours) == 1 or tf.config.get_visible_devices("GPU") != present:
        return None

    own = _share_of(len(present), cluster.neighbours.index(cluster.index), len(cluster.neighbours), towers)
    try:
        patches.VISIBLE_GPUS([present[number] for number in own], "GPU")
    except RuntimeError:
        warn(
            "TensorFlow ran an op before training began, so this worker holds some memory on the other workers' GPUs. "
            "Give each worker its own CUDA_VISIBLE_DEVICES."
        )
        return own
    return None


def _share_of(gpus: int, rank: int, workers: int, towers: int) -> range:
    if gpus >= workers * towers:
        return range(rank * towers, (rank + 1) * towers)
    # Too few to be the whole machine's: a launcher has shown each worker its own.
    if "CUDA_VISIBLE_DEVICES" in os.environ or not gpus:
        return range(gpus)
    each = max(gpus // workers, 1)
    first = rank * each % gpus
    return range(first, first + each)
