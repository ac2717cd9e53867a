"""The training loop: take a step, record it, call the hooks, and save or stop when that is due."""

import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..checkpoints.matching import assign
from ..console import discard_output, is_hangup, progress
from ..distributed.job import Job
from ..runs.folder import RunFolder
from ..towers.step import BuiltStep
from .failures import InputFailure
from .hooks import Hook, Requests, Run, Step
from .saving import Saver
from .session import TrainingSession
from .signals import stop_signals
from .stepper import Outcome, Stepper
from .validation import Validation

NO_LIMIT = sys.maxsize


class Stopped(NamedTuple):
    """Why a run ended before its time."""

    signal: int
    steps_done: int


class _Decision(NamedTuple):
    """What all workers do next. Any of them may have had a signal; the rest is worker 0's to say."""

    signal: int
    stop: int
    save: int
    share_variables: int
    busy: int = 0  # worker 0 has not decided yet


@dataclass
class Loop:
    """Only worker 0 has a folder, hooks and validation."""

    run: Run
    requests: Requests
    session: TrainingSession
    step: BuiltStep
    stepper: Stepper
    saver: Saver
    job: Job
    folder: RunFolder | None
    hooks: Sequence[Hook]
    validation: Validation | None

    def __post_init__(self) -> None:
        self._steps_done = self.run.first_step
        self._unsaved: Step | None = None

    def train(self, max_steps: int) -> Stopped | None:
        for hook in self.hooks:
            hook.begin(self.run)

        with stop_signals() as signals:
            try:
                decision = self._take_steps(max_steps, signals)
            except (InputFailure, OSError) as error:
                return self._end_after(error)
            self._flush()
            # A signal that came during the last step or the last save counts too.
            (received,) = self.job.maximum([decision.signal or next(iter(signals), 0)])
            self.job.barrier()
        if received or signals:
            return Stopped(received or signals[0], self._steps_done)

        for hook in self.hooks:
            hook.end(self.run)
        self._flush()
        return None

    def _take_steps(self, max_steps: int, signals: list[int]) -> _Decision:
        decision = self._decide(signals)
        total = None if max_steps >= NO_LIMIT else max_steps
        with progress(None, "training", initial=self._steps_done, total=total, unit="step") as bar:
            while self._steps_done < max_steps and not decision.stop and not decision.signal:
                self._take_step(self._steps_done)
                bar.update()
                decision = self._decide(signals)
                if decision.save or decision.stop or decision.signal or self._steps_done == max_steps:
                    self._save()
                    decision = self._decide(signals)
        return decision

    def _take_step(self, number: int) -> None:
        hook_fetches = [hook.fetches(self.run, number) for hook in self.hooks]
        outcome = self.stepper.take_step(number, hook_fetches, summaries=self.run.summary_is_due(number))
        self._steps_done += 1
        self._unsaved = outcome.step
        if not self.folder:
            return

        self._record(self.folder, outcome)
        for hook, fetched in zip(self.hooks, outcome.fetched):
            hook.after_step(self.run, replace(outcome.step, fetched=fetched))
        self._validate(outcome.step)
        self.requests.save |= self.saver.is_due(number)
        self.folder.raise_failed_writes()

    def _validate(self, step: Step) -> None:
        if not self.validation:
            return
        metrics = self.validation.validate_if_due(self.run, step.number, self._keep_workers_waiting)
        for hook in self.hooks:
            if metrics and isinstance(hook, Hook):
                hook.after_validation(self.run, step, dict(metrics))

    def _keep_workers_waiting(self) -> None:
        """Validation may take longer than --peer_timeout."""
        self.job.maximum(_Decision(0, 0, 0, 0, busy=1))

    def _record(self, folder: RunFolder, outcome: Outcome) -> None:
        step = outcome.step
        folder.metrics.append(step.number, step.loss, step.tower_losses, step.learning_rate, step.seconds, step.losses)
        if self.run.summary_is_due(step.number):
            scalars = {"loss": step.loss, **step.losses}
            if step.learning_rate is not None:
                scalars["learning_rate"] = step.learning_rate
            folder.write_summary(step.number, scalars, {}, outcome.summaries)

    def _decide(self, signals: list[int]) -> _Decision:
        """Brings all workers to one decision, and to one state: worker 0's hooks may have changed variables."""
        changed = {name: v for name, v in self.step.shared_variables.items() if name in self.session.changed}
        others_need_them = self.job.is_chief and self.job.size > 1
        own = _Decision(
            next(iter(signals), 0), self.requests.stop, self.requests.save, bool(changed) and others_need_them
        )
        decision = _Decision(*self.job.maximum(own))
        while decision.busy:
            decision = _Decision(*self.job.maximum(own))

        if decision.share_variables:
            received = self.job.broadcast(self.session.run(changed))
            if not self.job.is_chief:
                assign(self.session, self.step.variables, received)
        self.session.changed.clear()
        return decision

    def _save(self) -> None:
        if not self._unsaved:
            return
        for hook in self.hooks:
            with suppress(BrokenPipeError):  # a reader who has left must not cost the checkpoint
                hook.before_save(self.run, self._unsaved)
        number = self._unsaved.number
        self.saver.save(number, is_best=bool(self.validation and self.validation.is_best(number)))
        self._unsaved = None
        self.requests.save = False

    def _flush(self) -> None:
        if self.folder:
            self.folder.flush()

    def _end_after(self, error: InputFailure | OSError) -> Stopped:
        """Saves what was done before the inputs failed, or before the reader or the terminal went away."""
        hung_up = is_hangup(error)
        if not hung_up and not isinstance(error, InputFailure | BrokenPipeError):
            raise error
        discard_output()
        if self._unsaved:
            with suppress(BrokenPipeError):  # a resumed run would not make up for this validation
                self._validate(self._unsaved)
        if not self.saver.needs_other_workers:
            self._save()
            self._flush()
        if not hung_up:
            raise error
        return Stopped(signal.SIGHUP, self._steps_done)
