"""Synchronous data-parallel training: towers, averaged gradients, one update."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from .. import limits
from ..checkpoints.matching import in_scopes
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import GLOBAL_STEP
from ..console import listing, note, warn
from ..distributed.cluster import Cluster, find_cluster
from ..errors import Failure, UsageError
from ..inputs.batches import Inputs, dataset_inputs
from ..inputs.order import Share
from ..options import Options
from ..runs.folder import RunFolder, describe_run
from ..tf1 import compat
from ..towers import randomness
from ..towers.ema import update_averages
from ..towers.gradients import GradientList, all_finite, average_gradients, clip_gradients, scale_gradients
from ..towers.placement import Placement, place, session_config
from ..towers.precision import LossScale
from ..towers.review import review_tower
from ..towers.tower import Tower, TowerScopes, shared_variables
from . import restore
from .hooks import Hook, Run, StepGraph
from .loop import Loop


class TowerTrainer:
    """Trains one model on any number of towers, in a graph of its own.

    Args:
        tower_loss: `tower_loss(tower, batch)` builds the model on one tower's part of the batch
            and returns its loss, a scalar.
        optimizer: `optimizer(global_step)` returns a `tf.compat.v1.train.Optimizer`.
        inputs: `inputs(share)` returns a Dataset with one batch a step, for this process's towers.
            A plain Dataset is accepted too; a resumed run then reads through what it had used.
        train_dir: The run folder. A run found there is resumed.
        num_towers: Towers in this process.
        learning_rate: `learning_rate(global_step)` is the rate to report.
        ema_decay: Keep moving averages of the weights, with this decay.
        options: The seed, restoring, precision, devices and so on.
        hooks: Called around each step.

    Raises:
        Failure: If an argument makes no sense.
    """

    def __init__(
        self,
        tower_loss: Callable[[Tower, Any], tf.Tensor],
        optimizer: Callable[[tf.Tensor], tf.train.Optimizer],
        inputs: Inputs | tf.data.Dataset,
        *,
        train_dir: str | os.PathLike[str],
        num_towers: int = 1,
        learning_rate: Callable[[tf.Tensor], tf.Tensor | float] | None = None,
        ema_decay: float | None = None,
        options: Options | None = None,
        hooks: Sequence[Hook] = (),
        checkpoint_policy: CheckpointPolicy | None = None,
    ) -> None:
        if not 1 <= num_towers <= limits.TOWERS:
            raise UsageError(f"num_towers must be from 1 to {limits.TOWERS}, not {num_towers}.")
        if ema_decay is not None and not 0 <= ema_decay <= 1:
            raise UsageError(f"ema_decay must be from 0 to 1, not {ema_decay}.")
        self._tower_loss, self._optimizer, self._learning_rate = tower_loss, optimizer, learning_rate
        self._inputs = inputs if callable(inputs) else dataset_inputs(inputs)
        self._train_dir, self._num_towers, self._ema_decay = Path(train_dir), num_towers, ema_decay
        self._options, self._hooks = options or Options(), hooks
        self._conventions = checkpoint_policy or CheckpointPolicy()

    def train(self, max_steps: int) -> None:
        """Trains until `max_steps` steps are done in all, and saves the last.

        Raises:
            Failure: For bad data, a checkpoint that does not fit, a loss or gradient that is not
                finite, a failed save or a lost worker.
            SystemExit: After SIGTERM or Ctrl-C, once the step is finished and saved.
        """
        options, conventions = self._options, self._conventions
        cluster = find_cluster(options)
        placement = place(self._num_towers, options, cluster.task)
        note(cluster.describe(self._num_towers) + str(placement))
        config = session_config(options)
        description = describe_run(options, conventions, self._inputs, placement, cluster.size)
        with ExitStack() as stack:
            folder, origin = None, restore.Origin()
            with cluster.meeting(config, description | {"max_steps": max_steps}) as from_chief:
                if cluster.is_chief:
                    folder = stack.enter_context(RunFolder(self._train_dir, options, conventions))
                    origin = restore.choose(folder, options, conventions)
                    from_chief["step"] = origin.step
            towers = self._num_towers
            share = Share(
                from_chief["step"],
                cluster.index * towers,
                towers,
                cluster.size * towers,
                options.seed,
                options.shuffle,
            )
            hooks = self._hooks if cluster.is_chief else ()
            with tf.Graph().as_default() as graph, tf.device(placement.host):
                step_graph = self._build_step(share, placement, cluster)
                for hook in hooks:
                    with shared_variables(placement.variables):
                        hook.build(step_graph)
                randomness.seed_by_name(graph, options.seed)
                stack.enter_context(compat.repeatable_kernels(options.deterministic))
                session = tf.Session(cluster.target, config=config)
                stack.callback(cluster.close, session)
                restore.load(session, step_graph, origin, options)
            cluster.copy_from_chief(session)
            if share.first_step >= max_steps:
                folder = None  # nothing will be written, so nothing is set aside
            if folder:
                folder.begin(origin.resumed_from, share.first_step, description, graph)
            run = Run(session, share.first_step, origin.resumed_from, folder, options.summary_every)
            del origin  # a second copy of every weight
            # A second call goes on from this one, wherever this one started.
            self._options = replace(options, restore=True, restore_step=None)
            loop = Loop(run, step_graph, share, self._inputs, cluster, folder, hooks)
            loop.train(max_steps, options)

    def _build_step(self, share: Share, placement: Placement, cluster: Cluster) -> StepGraph:
        options = self._options
        iterator, batches = self._build_inputs(share)
        global_step = tf.get_variable(GLOBAL_STEP, [], tf.int64, tf.zeros_initializer(), trainable=False)
        tf.add_to_collection(tf.GraphKeys.GLOBAL_STEP, global_step)
        # Everything sees this one reading, so nothing can see the step after its increment.
        step = global_step.read_value()
        optimizer = self._optimizer(step)
        loss_scale = LossScale() if options.precision == "float16" else None
        not_the_models = len(tf.global_variables())

        scopes = TowerScopes(placement.variables)
        towers, losses, tower_grads, checks = [], [], [], []
        turn_ends: dict[str, list[tf.Tensor]] = {}
        for index, (device, batch) in enumerate(zip(placement.towers, batches), share.first_tower):
            scope = self._conventions.tower_scope.format(index) + "/"
            tower = Tower(index, scope, device, tf.as_dtype(options.precision), step, options.seed)
            # Towers on one device take turns, so that it holds one tower's activations at a time.
            with tf.device(device), tf.control_dependencies(turn_ends.get(device, [])), scopes.enter(tower):
                loss = _as_scalar(self._tower_loss(tower, batch))
                objective = loss * loss_scale.value if loss_scale else loss
                # The update waits for all of them anyway, and gating would keep unneeded ones alive.
                gradients = optimizer.compute_gradients(
                    objective, self._variables_to_train(), gate_gradients=optimizer.GATE_NONE
                )
                checks.append(all_finite(gradients))
            turn_ends[device] = checks[-1:]
            towers.append(tower)
            losses.append(loss)
            tower_grads.append(gradients)
        model_variables = tf.global_variables()[not_the_models:]
        review_tower(losses[0], side_by_side=len(turn_ends) * cluster.size > 1)

        with tf.device(placement.variables):
            gradients = cluster.average(average_gradients(tower_grads))
            if loss_scale:
                gradients = scale_gradients(gradients, 1 / loss_scale.value)
            gradients = _without_missing(gradients)
            if options.clip_norm:
                gradients = clip_gradients(gradients, options.clip_norm)

        stop_asked = tf.placeholder_with_default(0.0, [])
        rows = [tf.stack([loss, tf.cast(check, tf.float32), stop_asked]) for loss, check in zip(losses, checks)]
        all_losses, all_checks, stops = tf.unstack(cluster.gather(tf.stack(rows)), axis=1)
        finite = tf.reduce_all(tf.is_finite(all_losses) & (all_checks > 0))

        def update() -> tf.Operation:
            applied = optimizer.apply_gradients(gradients)
            if self._ema_decay is None:
                return applied
            with tf.control_dependencies([applied]):
                return update_averages(tf.trainable_variables(), self._ema_decay, step + 1)

        with tf.device(placement.variables):
            updates = [_only_if(finite, update)]
        updates += scopes.updates if cluster.is_chief else []
        updates += [loss_scale.update(finite)] if loss_scale else []
        with tf.control_dependencies(updates):
            train = global_step.assign(step + 1, read_value=False)

        fetches = {"train": train, "losses": all_losses, "finite": all_checks, "stop": stops}
        fetches |= {"loss_scale": loss_scale.value} if loss_scale else {}
        if self._learning_rate:
            fetches["learning_rate"] = tf.convert_to_tensor(self._learning_rate(step))
        return StepGraph(towers, gradients, model_variables, scopes.summaries, fetches, stop_asked, iterator)

    def _build_inputs(self, share: Share) -> tuple[tf.data.Iterator, list[Any]]:
        """Fetches once a step and splits: a `get_next` for each tower would not be repeatable."""
        graph = tf.get_default_graph()
        graph.seed = self._options.seed  # for any `shuffle` in a user's pipeline
        iterator = tf.data.make_initializable_iterator(self._inputs(share))
        graph.seed = None
        batch = iterator.get_next()
        parts = [_split(tensor, share.local_towers) for tensor in tf.nest.flatten(batch)]
        return iterator, [tf.nest.pack_sequence_as(batch, list(tensors)) for tensors in zip(*parts)]

    def _variables_to_train(self) -> list[tf.Variable]:
        variables = tf.trainable_variables()
        if not variables:
            raise Failure("tower_loss created no trainable variable.")
        if scopes := self._options.trainable_scopes:
            chosen = in_scopes((variable.op.name for variable in variables), scopes, "trainable_scopes")
            return [variable for variable in variables if variable.op.name in chosen]
        return variables


def _split(batch: tf.Tensor | tf.SparseTensor, towers: int) -> list[Any]:
    if batch.shape.rank == 0:
        raise Failure("inputs must yield batches, not single values. End the Dataset with .batch(...).")
    if isinstance(batch, tf.SparseTensor):
        return tf.sparse.split(sp_input=batch, num_split=towers, axis=0)
    if batch.shape.rank and batch.shape[0] and batch.shape[0] % towers:
        raise Failure(f"inputs gave a batch of {batch.shape[0]}, which {towers} towers cannot share evenly.")
    return tf.split(batch, towers, name="split_among_towers")


def _as_scalar(loss: Any) -> tf.Tensor:
    if not tf.is_tensor(loss) or loss.shape.rank:
        raise Failure(f"tower_loss must return a scalar tensor, not {loss!r}.")
    return tf.reshape(tf.cast(loss, tf.float32), [])


def _without_missing(gradients: GradientList) -> GradientList:
    unused = [variable.op.name for gradient, variable in gradients if gradient is None]
    if len(unused) == len(gradients):
        raise Failure(f"the loss depends on none of the variables to train ({listing(unused)}).")
    if unused:
        warn(f"the loss does not depend on {listing(unused)}, which will not be trained.")
    return [(gradient, variable) for gradient, variable in gradients if gradient is not None]


def _only_if(condition: tf.Tensor, build: Callable[[], tf.Operation]) -> tf.Operation:
    """Runs the ops that `build` makes only if the condition holds.

    `tf.cond` would trace them into a function, inside which an optimizer cannot create its slots.
    """
    skipped, taken = tf.raw_ops.Switch(data=condition, pred=condition)
    with tf.control_dependencies([tf.identity(taken)]):
        built = build()
    with tf.control_dependencies([built]):
        done = tf.identity(taken)
    return tf.raw_ops.Merge(inputs=[skipped, done]).output.op
