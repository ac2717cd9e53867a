"""Synchronous data-parallel training: towers, averaged gradients, one update. The step is in towers/step.py."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from .. import limits, runtime
from ..checkpoints.policy import CheckpointPolicy
from ..console import note
from ..errors import UsageError
from ..files import local_path
from ..inference.description import Inference
from ..inputs.batches import Inputs, StepInputs
from ..inputs.streams import dataset_inputs
from ..options import Options, trainers_options
from ..towers.ema import Ema
from ..towers.step import TrainingSpec
from ..towers.tower import Tower
from ..towers.updates import Update
from ..verify.bridge import Bridge
from ..verify.check import Verification
from ..verify.flag import verify_if_asked
from ..verify.port import PortSpec
from ..verify.verdict import Verdict
from .flag_rules import warn_of_unused_flags
from .hooks import Hook
from .launch import Launch, Plan
from .loop import NO_LIMIT
from .result import FinishedRun, Result, finished_line, next_command, stopped_line


class TowerTrainer:
    """Trains one model on any number of towers, in a graph of its own.

    Args:
        tower_loss: `tower_loss(tower, batch)` builds the model on one tower's part of the batch
            and returns its loss: a scalar, or a dict of them by name.
        optimizer: `optimizer(global_step)` returns a `tf.compat.v1.train.Optimizer`. Or an `Update`, or a list of them.
        inputs: `inputs(share)` returns a Dataset with one batch per step, for this process's towers.
            A plain Dataset is accepted too; a resumed run then reads through what it had used.
        train_dir: The run folder. A run found there is resumed.
        num_towers: Towers in this process.
        learning_rate: `learning_rate(global_step)` is the rate to report.
        ema_decay: Keep moving averages of the weights, with this decay; or as an `Ema` says.
        options: The seed, restoring, precision, devices and so on.
        hooks: Called around each step.
        checkpoint_policy: How an old script named and kept its checkpoints.
        bridge: What `verify` cannot find out about the old script by itself.
        inference: How the model answers and is scored, for `--validate_every`.

    Attributes:
        result: The steps done, the last loss and the checkpoint, once `train` has ended. None before that.

    Raises:
        Failure: If an argument makes no sense.
    """

    def __init__(
        self,
        tower_loss: Callable[[Tower, Any], Any],
        optimizer: Callable[[tf.Tensor], Any] | Update | Sequence[Update],
        inputs: Inputs | tf.data.Dataset,
        *,
        train_dir: str | os.PathLike[str],
        num_towers: int = 1,
        learning_rate: Callable[[tf.Tensor], tf.Tensor | float] | None = None,
        ema_decay: float | Ema | None = None,
        options: Options | None = None,
        hooks: Iterable[Hook] = (),
        checkpoint_policy: CheckpointPolicy | None = None,
        bridge: Bridge | None = None,
        inference: Inference | None = None,
    ) -> None:
        towers = _whole_number(num_towers, "num_towers")
        if not 1 <= towers <= limits.TOWERS:
            raise UsageError(f"num_towers must be from 1 to {limits.TOWERS}, not {num_towers}.")
        if not callable(tower_loss):
            raise UsageError(f"tower_loss must be a function of (tower, batch), not {tower_loss!r}.")
        if learning_rate is not None and not callable(learning_rate):
            raise UsageError(f"learning_rate must be a function, as in `lambda global_step: {learning_rate}`.")
        if inference is not None and not isinstance(inference, Inference):
            raise UsageError(f"inference must be an lt.Inference, not {inference!r}.")

        runtime.check_numpy()
        runtime.grow_gpu_memory()
        settings = options or Options()
        policy = checkpoint_policy or CheckpointPolicy()
        ema = ema_decay if ema_decay is None or isinstance(ema_decay, Ema) else Ema(ema_decay)
        updates = _as_updates(optimizer)
        step = TrainingSpec(tower_loss, updates, learning_rate, ema, policy.tower_scope, trainers_options(settings))
        folder = local_path(train_dir, "train_dir")
        self._plan = Plan(step, _as_inputs(inputs), folder, towers, policy, _as_hooks(hooks), settings, inference)
        self._bridge = bridge or Bridge()
        self.result: Result | None = None

    def train(self, max_steps: int) -> None:
        """Trains until `max_steps` steps are done in all, or a hook asks to stop, and saves the last.

        It ends with one line on standard error, whose facts are also in `result`.

        Raises:
            Failure: For bad data, a checkpoint that does not fit, a loss or gradient that is not
                finite, a failed save or a lost worker.
            SystemExit: After SIGTERM, SIGHUP, SIGUSR1 or Ctrl-C, once the step is finished and saved.
                With the `verify` option it does not train, but prints a verdict and exits.
        """
        verify_if_asked(self._as_port(), self._plan.settings)
        limit = NO_LIMIT if max_steps == math.inf else _whole_number(max_steps, "max_steps")
        options = self._plan.step.options
        warn_of_unused_flags(self._plan.settings, self._plan.num_towers, self._plan.train_dir, limit)
        self.result = None
        with ExitStack() as stack:
            loop = Launch(self._plan, limit, stack).start()
            # A second call goes on from this one, wherever this one started.
            resuming = replace(options, restore=True, restore_step=None)
            self._plan = replace(self._plan, step=replace(self._plan.step, options=resuming))
            signal = loop.train(limit)
            self.result = loop.result()
        if signal:
            note(stopped_line(self.result, options))
            raise SystemExit(128 + signal)
        if self.result.checkpoint:
            best = loop.validation.best if loop.validation else None
            finished = self._finished_run(
                best or self.result.checkpoint, has_validated=bool(loop.validation and loop.folder)
            )
            self.result = replace(self.result, next_command=next_command(finished))
        note(finished_line(self.result))

    def verify(self, old_run: str | os.PathLike[str]) -> Verdict:
        """Checks the step against the graph that an old script saved beside its checkpoints. It writes nothing.

        Args:
            old_run: The old run folder, or one of its checkpoints.

        Returns:
            A result that is true only for SAME, and prints as the report of `--verify`.
        """
        verification = Verification(local_path(old_run, "old_run"), self._plan.step.options)
        return verification.verdict(self._as_port())

    def _finished_run(self, checkpoint: Path, *, has_validated: bool) -> FinishedRun:
        """Held-out data behind a function may be missing, and only validation finds that out."""
        inference = self._plan.inference
        held_out = inference.validation if inference else None
        is_at_hand = held_out is not None and (isinstance(held_out, StepInputs) or not callable(held_out))
        return FinishedRun(self._plan.train_dir, checkpoint, inference is not None, has_validated or is_at_hand)

    def _as_port(self) -> PortSpec:
        plan = self._plan
        return PortSpec(plan.step, plan.inputs, plan.num_towers, plan.policy, self._bridge)


def _whole_number(value: Any, argument: str) -> int:
    """Old scripts often wrote 1e6."""
    if not isinstance(value, numbers.Real) or not float(value).is_integer():
        raise UsageError(f"{argument} must be a whole number, not {value!r}.")
    return int(math.floor(value))


def _as_updates(optimizer: Any) -> list[Update]:
    if isinstance(optimizer, Update):
        return [optimizer]
    if not isinstance(optimizer, list | tuple):
        return [Update(optimizer)]
    if not optimizer or not all(isinstance(update, Update) for update in optimizer):
        raise UsageError("a list for `optimizer` must hold one or more Update(optimizer, loss=..., scopes=...).")
    return list(optimizer)


def _as_inputs(inputs: Any) -> Inputs:
    if isinstance(inputs, tf.compat.v2.data.Dataset):
        return dataset_inputs(inputs)
    if not callable(inputs):
        raise UsageError(
            f"inputs must be a Dataset or a function of `share`, not a {type(inputs).__name__}. "
            "Use array_inputs for arrays, example_inputs for a list, and generator_inputs for a generator function."
        )
    return inputs


def _as_hooks(hooks: Any) -> list[Hook]:
    found = list(hooks) if isinstance(hooks, Iterable) else [hooks]
    for hook in found:
        if isinstance(hook, type) or not hasattr(hook, "after_step"):
            raise UsageError(f"each hook must be an instance of a subclass of Hook, not {hook!r}.")
    return found
