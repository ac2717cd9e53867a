"""The built training step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from . import state
from .builder import TowerBuilder
from .ema import MovingAverages
from .gradients import GradientList
from .precision import LossScale
from .stages import Results
from .tower import Tower
from .updates import BuiltUpdate
from .variables import all_variables, by_name


@dataclass(frozen=True)
class StepGraph:
    """The built step, as a hook sees it.

    Attributes:
        towers: This process's towers.
        gradients: The averaged (gradient, variable) pairs, of each update in turn.
    """

    towers: list[Tower]
    gradients: GradientList


class BuiltStep:
    """What the trainer needs to run the step.

    Attributes:
        fetches: Running these, with `feeds`, is one step.
        variables: All that the step has, by name: the model's, the optimizers' and ours.
        shared_variables: Those that are not one tower's own, and so are the same on every worker.
        copy_ops: By name, what copies a variable to the other devices, after something else than the step changed it.
    """

    def __init__(
        self,
        builder: TowerBuilder,
        updates: Sequence[BuiltUpdate],
        averages: MovingAverages | None,
        results: Results,
        train: tf.Operation,
        learning_rate: Any,
        loss_scale: LossScale | None,
        copy_ops: dict[str, tf.Operation],
    ) -> None:
        self.builder = builder
        self.updates = updates
        self.averages = averages
        self.copy_ops = copy_ops
        self.variables = all_variables(train.graph)
        self.shared_variables = {name: v for name, v in self.variables.items() if name not in builder.tower_variables}
        self._local = by_name(train.graph.get_collection(tf.GraphKeys.LOCAL_VARIABLES))
        self.fetches = {"train": train, "losses": results.losses, "gradients_finite": results.gradients_finite}
        if learning_rate is not None:
            self.fetches["learning_rate"] = tf.convert_to_tensor(learning_rate)
        if loss_scale:
            self.fetches["loss_scale"] = loss_scale.value

    def feeds(self, number: int) -> dict[tf.Tensor, bool]:
        """What leaves out the updates that are not due at that step."""
        skipped = [update for update in self.updates if not update.is_due(number)]
        return {milestone: True for update in skipped for milestone in update.milestones}

    def tower_variables(self, workers: int, *, local: bool | None = None) -> dict[str, tf.Variable]:
        """Each tower's own variables, by name. On worker 0 the first tower's also stand in for other workers'.

        Args:
            local: Choose only the local variables, or only the global ones.
        """
        names = [name for name in sorted(self.builder.tower_variables) if local in (None, name in self._local)]
        found = {name: self.variables[name] for name in names}
        local_towers = len(self.builder.passes)
        for scope_of in (state.scope_of, self.builder.scope_of):
            first_towers = [name for name in names if scope_of(0) in name]
            for index in range(local_towers, workers * local_towers):
                found |= {name.replace(scope_of(0), scope_of(index)): self.variables[name] for name in first_towers}
        return found

    def for_hooks(self) -> StepGraph:
        towers = [forward.tower for forward in self.builder.passes]
        return StepGraph(towers, [pair for update in self.updates for pair in update.gradients])
