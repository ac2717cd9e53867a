"""Taking the state of a run from its Session, and handing it to the run folder as a checkpoint."""

from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import layout
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..console import listing
from ..distributed.job import Job
from ..errors import Failure
from ..runs.folder import RunFolder
from ..towers import names
from ..towers.step import BuiltStep
from ..towers.variables import GLOBAL_STEP, all_variables, by_name
from .failures import WAY_PAST
from .hooks import Hook, state_of_hooks

_LARGE = 1 << 16  # values


class Saver:
    """Every worker takes part in a save, since each holds its own towers' state. Only worker 0 has a folder.

    Make it before the Session first runs, since it adds ops to the default graph. `constants` are saved as they are.
    """

    def __init__(
        self,
        session: tf.Session,
        step: BuiltStep,
        policy: CheckpointPolicy,
        job: Job,
        folder: RunFolder | None,
        hooks: Sequence[Hook],
        constants: Tensors,
    ) -> None:
        self._session = session
        self._policy = policy
        self._job = job
        self._folder = folder
        self._hooks = hooks
        self._constants = constants
        self._variables = all_variables(session.graph)
        del self._variables[GLOBAL_STEP]
        self._snapshots = {name: _snapshot(variable) for name, variable in self._variables.items()}
        self._own_towers = {name: step.variables[name] for name in step.builder.tower_variables}
        self._local = {*by_name(session.graph.get_collection(tf.GraphKeys.LOCAL_VARIABLES))}
        self._local |= step.tower_variables(job.size, local=True).keys()

    @property
    def needs_other_workers(self) -> bool:
        return self._job.size > 1 and bool(self._own_towers)

    def is_due(self, number: int) -> bool:
        return (number + self._policy.counts_from) % self._policy.checkpoint_every == 0

    def save(self, number: int, *, is_best: bool) -> None:
        others = self._other_workers_towers()
        if not self._folder:
            return
        # An earlier save's copy of the state must be gone before this one takes its own.
        self._folder.flush_checkpoints()
        values = self._session.run(self._snapshots) | others
        self._check_finite(values, number)

        values = {self._stored_name(name): value for name, value in values.items()}
        values |= state_of_hooks(self._hooks) | self._constants
        stored = layout.pack(values, number + 1, self._policy, self._variables)
        self._folder.write_checkpoint(stored, number, is_best=is_best)

    def _other_workers_towers(self) -> Tensors:
        values: Tensors = {}
        for worker in range(1, self._job.size) if self.needs_other_workers else ():
            own = self._session.run(self._own_towers) if worker == self._job.index else {}
            values |= self._job.broadcast(own, source=worker)
        return values

    def _check_finite(self, values: Tensors, number: int) -> None:
        learned = [name for name, variable in self._variables.items() if variable.trainable or "/moving_" in name]
        broken = [name for name in learned if not _is_finite(values[name])]
        if broken:
            raise Failure(f"step {number} left {listing(broken, 3)} not finite, and is not saved. {WAY_PAST}")

    def _stored_name(self, name: str) -> str:
        return names.LOCAL_SCOPE + name if name in self._local else name


def _snapshot(variable: tf.Variable) -> tf.Variable | tf.Tensor:
    """A Session hands over a buffer that is its own alone, and TensorFlow takes it back for writing, both uncopied."""
    is_large = (variable.shape.num_elements() or 0) >= _LARGE
    return tf.raw_ops.DeepCopy(x=variable) if is_large else variable


def _is_finite(values: np.ndarray) -> bool:
    """By the extremes, which needs no second array."""
    return bool(np.isfinite([values.min(initial=0), values.max(initial=0)]).all())
