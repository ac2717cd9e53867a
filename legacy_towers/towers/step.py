"""The training step, as the old scripts built it: each tower's loss and gradients, their mean, and the update."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from ..options import Options
from . import stages
from .builder import TowerBuilder, TowerLoss
from .built_step import BuiltStep
from .collectives import Collectives
from .ema import Ema, MovingAverages
from .placement import Placement
from .precision import LossScale
from .random_ops import RandomOps
from .randomness import seeded_python
from .replicated import ReplicatedVariables
from .review import review_precision
from .tower import Tower
from .updates import BuiltUpdate, Update
from .variable_update import SharedVariables
from .variables import create_global_step, resource_variables, shared_variables


@dataclass(frozen=True)
class StepDefinition:
    """What a user told TowerTrainer about the step."""

    tower_loss: TowerLoss
    updates: Sequence[Update]
    learning_rate: Any  # a function of the step, or None
    ema: Ema | None
    tower_scope: str
    options: Options


def build_step(
    definition: StepDefinition, batches: Sequence[Any], placement: Placement, collectives: Collectives
) -> BuiltStep:
    """Builds one step in the default graph, from a batch for each of this process's towers."""
    options = definition.options
    variables = _variable_update(placement, collectives)
    global_step = create_global_step()
    step = global_step.read_value()  # everything sees this one reading, and so never the incremented step
    with shared_variables(), seeded_python(options.seed):
        loss_scale = LossScale() if options.precision == "float16" else None
        updates = [BuiltUpdate(update, step, options, loss_scale, variables) for update in definition.updates]

    # Each tower computes its loss, and the gradients of it.
    builder = TowerBuilder(definition.tower_loss, definition.tower_scope, placement, options.seed)
    for tower, batch in zip(_towers(builder, step, placement, collectives, options), batches):
        with builder.scope(tower):
            losses = builder.tower_loss(tower, batch)
            for update in updates:
                update.compute_gradients(losses)
    review_precision(builder.passes[0].losses.values(), options.precision)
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
        averages = MovingAverages(definition.ema) if definition.ema else None
        if averages:
            done.append(averages.update(results.finite_after(done), steps_done=step + 1))
        if loss_scale:
            done.append(loss_scale.update(results.finite_after(done)))
    train = variables.finish(stages.increment(global_step, step, after=done))

    with shared_variables():
        learning_rate = definition.learning_rate(step) if definition.learning_rate else None
    return BuiltStep(builder, updates, averages, results, train, learning_rate, loss_scale, variables.copy_ops)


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
