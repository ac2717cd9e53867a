"""The training loop: take a step, record it, call the hooks, and save or stop when that is due."""

import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from ..checkpoints.matching import assign
from ..console import discard_output, is_hangup, listing, progress, warn
from ..distributed.job import Job
from ..runs.folder import RunFolder
from ..towers.step import BuiltStep
from ..towers.tower import LOSS
from .failures import Diagnosis, InputFailure
from .hooks import Hook, Requests, Run, Step
from .profile import Profile
from .result import Result
from .saving import Saver
from .session import TrainingSession
from .signals import stop_signals
from .validation import Validation

NO_LIMIT = sys.maxsize


class Outcome(NamedTuple):
    step: Step
    summaries: list[bytes]
    fetched: list[Any]  # for each hook


class _Decision(NamedTuple):
    """What all workers do next. Any of them may have had a signal; the rest is worker 0's to say."""

    signal: int
    stop: int
    save: int
    share_variables: int
    busy: int = 0  # worker 0 has not decided yet


@dataclass
class Loop:
    """Takes the steps of one launch. Only worker 0 has a folder, hooks, validation and a profile."""

    run: Run
    requests: Requests
    session: TrainingSession
    step: BuiltStep
    saver: Saver
    job: Job
    folder: RunFolder | None
    hooks: Sequence[Hook]
    validation: Validation | None
    diagnosis: Diagnosis
    profile: Profile | None

    def __post_init__(self) -> None:
        self._steps_done = self.run.first_step
        self._unsaved: Step | None = None
        self._last_loss: float | None = None
        self._warned_of_a_race = False

    def train(self, max_steps: int) -> int | None:
        """Returns the signal that ended the run before its time, if one did."""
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
            return received or signals[0]

        for hook in self.hooks:
            hook.end(self.run)
        self._flush()
        return None

    def result(self) -> Result:
        saved = self.folder.last_written if self.folder else None
        return Result(self._steps_done, self._last_loss, saved or self.run.resumed_from)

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
        outcome = self.run_step(number, hook_fetches, summaries=self.run.summary_is_due(number))
        self._steps_done += 1
        self._unsaved = outcome.step
        self._last_loss = outcome.step.loss
        if not self.folder:
            return

        self._record(self.folder, outcome)
        for hook, fetched in zip(self.hooks, outcome.fetched):
            hook.after_step(self.run, replace(outcome.step, fetched=fetched))
        self._validate(outcome.step)
        self.requests.save |= self.saver.is_due(number)
        self.folder.raise_failed_writes()

    def run_step(self, number: int, hook_fetches: Sequence[Any], *, summaries: bool) -> Outcome:
        """Runs one step in the Session, with whatever the summaries and the hooks want from it."""
        began = time.perf_counter()
        postponed = [self._must_follow_the_step(fetches) for fetches in hook_fetches]
        along = [() if later else fetches for fetches, later in zip(hook_fetches, postponed)]
        summary_ops = self.step.builder.summaries if summaries else []
        with self.session.tracked(along):
            values, serialized, fetched = self._run(number, (self.step.fetches, summary_ops, along))
        self.diagnosis.check_finite(number, values, [update.loss for update in self.step.updates])

        for position, later in enumerate(postponed):
            if later:
                fetched[position] = self.session.run(hook_fetches[position])
        if self.profile:
            self.profile.finish_step(number)
        return Outcome(self._as_step(number, values, time.perf_counter() - began), serialized, fetched)

    def _run(self, number: int, fetches: Any) -> Any:
        feeds = self.step.feeds(number)
        tracing = self.profile.arguments(number) if self.profile else {}
        try:
            return self.job.call(lambda: self.session.run_untracked(fetches, feeds, **tracing))
        except tf.errors.OpError as error:
            failure = self.diagnosis.explain(error, number)
            if failure:
                raise failure from None
            raise

    def _must_follow_the_step(self, fetches: Any) -> bool:
        """A hook's fetch that changes the model, such as clipping its weights, would race with the update."""
        effects = self.session.effects_of(fetches)
        changed = effects.written & self.step.builder.model_variables.keys()
        if changed and effects.takes_a_batch and not self._warned_of_a_race:
            self._warned_of_a_race = True
            warn(
                f"a hook's fetches change {listing(sorted(changed), 3)} while the step runs, so runs may not repeat. "
                "Put that op in UPDATE_OPS, or run it in after_step."
            )
        return bool(changed) and not effects.takes_a_batch

    def _as_step(self, number: int, values: dict[str, Any], seconds: float) -> Step:
        by_tower = {name: losses.tolist() for name, losses in values["losses"].items()}
        means = {name: sum(losses) / len(losses) for name, losses in by_tower.items()}
        first = self.step.updates[0].loss
        rate = float(values["learning_rate"]) if "learning_rate" in values else None
        named = {} if list(means) == [LOSS] else means
        return Step(number, means[first], by_tower[first], rate, seconds, losses=named)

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

    def _end_after(self, error: InputFailure | OSError) -> int:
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
        return signal.SIGHUP
