"""The training step, as the old scripts built it: each tower's loss and gradients, their mean, and the update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from ..options import Options
from . import stages
from .builder import TowerBuilder, TowerLoss
from .collectives import Collectives
from .ema import Ema, MovingAverages
from .gradients import GradientList
from .placement import Placement
from .precision import LossScale, precision_to_lower_to
from .random_ops import RandomOps
from .randomness import seeded_python
from .replicated import ReplicatedVariables
from .tower import Tower, state_scope
from .updates import BuiltUpdate, Update
from .variable_update import SharedVariables
from .variables import all_variables, by_name, create_global_step, resource_variables, shared_variables


@dataclass(frozen=True)
class TrainingSpec:
    """What a user told TowerTrainer to train, and how."""

    tower_loss: TowerLoss
    updates: Sequence[Update]
    learning_rate: Callable[[tf.Tensor], tf.Tensor | float] | None
    ema: Ema | None
    tower_scope: str
    options: Options


def build_step(
    spec: TrainingSpec, batches: Sequence[Any], placement: Placement, collectives: Collectives
) -> "BuiltStep":
    """Builds one step in the default graph, from a batch for each of this process's towers."""
    options = spec.options
    variables = _variable_update(placement, collectives)
    global_step = create_global_step()
    step = global_step.read_value()  # everything sees this one reading, and so never the incremented step
    with shared_variables(), seeded_python(options.seed):
        loss_scale = LossScale() if options.precision == "float16" else None
        updates = [BuiltUpdate(update, step, options, loss_scale, variables) for update in spec.updates]

    # Each tower computes its loss, and the gradients of it.
    builder = TowerBuilder(spec.tower_loss, spec.tower_scope, placement, options.seed)
    for tower, batch in zip(_towers(builder, step, placement, collectives, options), batches):
        with builder.scope(tower):
            losses = builder.tower_loss(tower, batch)
            for update in updates:
                update.compute_gradients(losses)
    lowered_to = precision_to_lower_to(builder.passes[0].losses.values(), options.precision)
    stages.schedule_towers(builder, updates, collectives)
    variables.connect_towers(builder, stages.backward_passes(updates))

    random_ops = RandomOps((options.seed, "update"), step)
    with tf.device(placement.variables), resource_variables(), random_ops.made_stateless():
        # The towers' gradients are averaged, over all devices and machines.
        averaged: list[tf.Tensor] = []
        for update in updates:
            mean = update.definition.reduction == "mean"
            gradients = variables.average_gradients(update.tower_gradients, mean=mean, after=averaged)
            averaged.append(update.set_gradients(gradients))
        with tf.device(placement.host):
            results = stages.gather_results(builder, updates, averaged, collectives)

        # Every tower has now read the old state, so it may change: UPDATE_OPS and carried state come first.
        written = stages.write_variables(builder, results.ready, collectives, options.update_ops)
        done = [variables.copy_changes(written)]

        # The gradients are applied, unless a loss or a gradient was not finite.
        for update in updates:
            done.append(update.apply_gradients(results.finite_after(done)))
        averages = MovingAverages(spec.ema) if spec.ema else None
        if averages:
            done.append(averages.update(results.finite_after(done), steps_done=step + 1))
        if loss_scale:
            done.append(loss_scale.update(results.finite_after(done)))
    train = variables.finish(stages.increment(global_step, step, after=done))

    with shared_variables():
        learning_rate = spec.learning_rate(step) if spec.learning_rate else None
    return BuiltStep(
        builder, updates, averages, results, train, learning_rate, loss_scale, lowered_to, variables.copy_ops
    )


def _variable_update(placement: Placement, collectives: Collectives) -> SharedVariables:
    has_copies = placement.replicated and len(placement.devices) > 1
    return ReplicatedVariables(placement, collectives) if has_copies else SharedVariables(placement, collectives)


def _towers(
    builder: TowerBuilder, step: tf.Tensor, placement: Placement, collectives: Collectives, options: Options
) -> list[Tower]:
    first = collectives.index * len(placement.towers)
    dtype = tf.as_dtype(options.precision)
    devices = enumerate(placement.towers, first)
    return [Tower(index, builder.scope_of(index), device, dtype, step, options.seed) for index, device in devices]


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
        lowered_to: The type that the Session must give the step's float32 products.
        copy_ops: By name, what copies a variable to the other devices, after something else than the step changed it.
    """

    def __init__(
        self,
        builder: TowerBuilder,
        updates: Sequence[BuiltUpdate],
        averages: MovingAverages | None,
        results: stages.Results,
        train: tf.Operation,
        learning_rate: tf.Tensor | float | None,
        loss_scale: LossScale | None,
        lowered_to: str,
        copy_ops: dict[str, tf.Operation],
    ) -> None:
        self.builder = builder
        self.updates = updates
        self.averages = averages
        self.lowered_to = lowered_to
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
        return {skip_gate: True for update in skipped for skip_gate in update.skip_gates}

    def tower_variables(self, workers: int, *, local: bool | None = None) -> dict[str, tf.Variable]:
        """Each tower's own variables, by name. On worker 0 the first tower's also stand in for other workers'.

        Args:
            local: Choose only the local variables, or only the global ones.
        """
        names = [name for name in sorted(self.builder.tower_variables) if local in (None, name in self._local)]
        found = {name: self.variables[name] for name in names}
        local_towers = len(self.builder.passes)
        for scope_of in (state_scope, self.builder.scope_of):
            first_towers = [name for name in names if scope_of(0) in name]
            for index in range(local_towers, workers * local_towers):
                found |= {name.replace(scope_of(0), scope_of(index)): self.variables[name] for name in first_towers}
        return found

    def for_hooks(self) -> StepGraph:
        towers = [forward.tower for forward in self.builder.passes]
        return StepGraph(towers, [pair for update in self.updates for pair in update.gradients])
