"""The training loop: run a step, check it, record it, and save when due."""

import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.matching import by_name
from ..checkpoints.read import GLOBAL_STEP
from ..console import listing, note, progress
from ..distributed.cluster import Cluster
from ..errors import Failure
from ..inputs.batches import Inputs, StepInputs, failure_inside
from ..inputs.order import Share
from ..options import Options
from ..runs.folder import RunFolder
from .hooks import Hook, Run, Step, StepGraph
from .profile import Profile
from .stopping import stop_signals

_WAY_PAST = "To get past it, resume with another --seed (other examples), --clip_norm or a lower learning rate."


def _command_that_resumes(options: Options) -> str:
    if not options.restore:
        return "the same command without --norestore"
    if options.restore_step is not None:
        return "the same command without --restore_step"
    return "the same command"


class InputFailure(Failure):
    """The step could not fetch its batch, so it changed nothing."""


class Loop:
    """Only worker 0 has a folder and hooks."""

    def __init__(
        self,
        run: Run,
        graph: StepGraph,
        share: Share,
        inputs: Inputs,
        cluster: Cluster,
        folder: RunFolder | None,
        hooks: Sequence[Hook],
    ) -> None:
        self._run, self._session, self._graph = run, run.session, graph
        self._share, self._inputs = share, inputs
        self._cluster, self._folder, self._hooks = cluster, folder, hooks
        self._variables = by_name(run.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES))
        del self._variables[GLOBAL_STEP]
        self._unsaved: Step | None = None
        self._profile: Profile | None = None

    def train(self, max_steps: int, options: Options) -> None:
        if options.profile and self._folder:
            self._profile = Profile(self._run.first_step, max_steps)
        if self._run.first_step >= max_steps:
            note(f"nothing to train: {self._run.first_step} steps are done, and {max_steps} were asked for")
        for hook in self._hooks:
            hook.begin(self._run)
        with stop_signals() as signals:
            try:
                self._session.run(self._graph.iterator.initializer)
                stopped_at = self._take_steps(max_steps, signals)
            except (InputFailure, BrokenPipeError):
                self._save_and_wait()
                raise
            finally:
                self._close_inputs()
            self._save_and_wait()
            self._cluster.leave()
        if stopped_at is not None:
            note(f"stopped and saved with {stopped_at} steps done; {_command_that_resumes(options)} resumes")
            raise SystemExit(128 + (signals[0] if signals else signal.SIGTERM))
        for hook in self._hooks:
            hook.end(self._run)
        self._save_and_wait()

    def _close_inputs(self) -> None:
        """Reader threads that outlive the interpreter would abort it."""
        with self._session.graph.as_default(), suppress(tf.errors.OpError):
            self._session.run(tf.raw_ops.DestroyResourceOp(resource=self._graph.iterator.initializer.inputs[1]))

    def _take_steps(self, max_steps: int, signals: list[int]) -> int | None:
        """Returns the steps done, if a signal stopped the run short."""
        steps = range(self._run.first_step, max_steps)
        for number in progress(steps, "training", initial=self._run.first_step, total=max_steps, unit="step"):
            began = time.perf_counter()
            values, summaries, for_hooks = self._run_step(number, stop=bool(signals))
            self._check_finite(number, values)
            losses, rate = values["losses"].tolist(), values.get("learning_rate")
            seconds = time.perf_counter() - began
            step = Step(number, sum(losses) / len(losses), losses, None if rate is None else float(rate), seconds)
            if self._folder:
                self._record(self._folder, step, summaries, for_hooks)
            del summaries, for_hooks  # they may hold every gradient
            # Workers learn of each other's signals through the step, so all stop after the same one.
            if (values["stop"].any() or (signals and self._cluster.size == 1)) and number + 1 < max_steps:
                return number + 1
        return None

    def _run_step(self, number: int, *, stop: bool) -> tuple[dict[str, Any], list[bytes], list[Any]]:
        summaries = self._graph.summaries if self._run.summary_is_due(number) else []
        fetches = (self._graph.fetches, summaries, [hook.fetches(self._run, number) for hook in self._hooks])
        tracing = self._profile.arguments(number) if self._profile else {}
        feed = {self._graph.stop_asked: float(stop)}
        try:
            return self._cluster.in_time(lambda: self._session.run(fetches, feed, **tracing))
        except tf.errors.OpError as error:
            if failure := self._explain(error, number):
                raise failure from None
            raise

    def _explain(self, error: tf.errors.OpError, number: int) -> Failure | None:
        failed_op = error.op.type if error.op else None
        if failure := failure_inside(error):
            return InputFailure(str(failure))
        if failed_op == "IteratorGetNext" and isinstance(error, tf.errors.OutOfRangeError):
            return InputFailure(f"the inputs ended at step {number}. End the Dataset with .repeat().")
        if error.op and error.op.name.startswith("split_among_towers"):
            return InputFailure(f"step {number}: the towers cannot share the batch evenly. Use drop_remainder=True.")
        if failed_op == "HistogramSummary":
            return self._not_finite(number, 0, f"{error.op.name} is NaN or infinite")
        if isinstance(error, tf.errors.ResourceExhaustedError):
            return Failure(f"step {number} ran out of memory. More towers with a smaller batch each will take turns.")
        if failed_op == "IteratorGetNext" and self._cluster.size == 1:
            cause = error.message.split("Original stack trace")[0].strip().split("\n")
            return InputFailure(f"step {number}: the inputs failed: {next(filter(None, cause[::-1]))}")
        return self._cluster.explain(error)

    def _check_finite(self, number: int, values: dict[str, Any]) -> None:
        bad_losses = ~np.isfinite(values["losses"])
        # Under float16 a gradient that overflows only lowers the loss scale, while it can go lower.
        bad_gradients = (values["finite"] == 0) & (values.get("loss_scale", 1) <= 1)
        if not bad_losses.any() and not bad_gradients.any():
            return
        tower = int((bad_losses if bad_losses.any() else bad_gradients).argmax())
        fault = f"the loss is {values['losses'][tower]}" if bad_losses.any() else "a gradient is NaN or infinite"
        raise self._not_finite(number, tower, fault)

    def _not_finite(self, number: int, tower: int, fault: str) -> Failure:
        if isinstance(self._inputs, StepInputs):
            taken = self._inputs.taken_by(self._share, number, tower)
            examples = f"examples {listing(taken, 16)} of {self._inputs.examples.name}, counted from 0"
        else:
            examples = f"its examples of batch {number}"
        kept = ""
        if self._folder:
            self._folder.collect(0)
            kept = f" The last checkpoint, {latest}, is good." if (latest := self._folder.latest()) else ""
        return Failure(f"step {number}, tower {tower}: {fault}, on {examples}. It was not applied.{kept} {_WAY_PAST}")

    def _record(self, folder: RunFolder, step: Step, summaries: list[bytes], for_hooks: list[Any]) -> None:
        self._unsaved = step
        folder.metrics.append(step)
        if self._run.summary_is_due(step.number):
            scalars = {"loss": step.loss} | (
                {} if step.learning_rate is None else {"learning_rate": step.learning_rate}
            )
            folder.later(partial(folder.events.add, step.number, scalars, {}, summaries))
        for hook, fetched in zip(self._hooks, for_hooks):
            hook.after_step(self._run, replace(step, fetched=fetched))
        if self._profile:
            self._profile.write_if_done(step.number, folder.path / "profile.json")
        if folder.save_is_due(step.number):
            self._save(folder, step)
        folder.collect()

    def _save(self, folder: RunFolder, step: Step) -> None:
        values = self._session.run(self._variables)
        learned = (name for name, variable in self._variables.items() if variable.trainable or "/moving_" in name)
        broken = [name for name in learned if not np.isfinite(values[name]).all()]
        if broken:
            raise Failure(f"step {step.number} left {listing(broken, 3)} not finite, and is not saved. {_WAY_PAST}")
        with suppress(BrokenPipeError):  # a reader who has left must not cost the checkpoint
            for hook in self._hooks:
                hook.before_save(self._run, step)
        folder.save(values, step.number)
        self._unsaved = None

    def _save_and_wait(self) -> None:
        if self._folder:
            if self._unsaved:
                self._save(self._folder, self._unsaved)
            self._folder.collect(0)
