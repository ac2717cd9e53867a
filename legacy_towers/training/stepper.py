"""Running one step in the Session, with whatever the summaries and the hooks want from it."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from ..console import listing, warn
from ..distributed.job import Job
from ..towers.step import BuiltStep
from ..towers.tower import LOSS
from .failures import Diagnosis
from .hooks import Step
from .profile import Profile
from .session import TrainingSession


class Outcome(NamedTuple):
    step: Step
    summaries: list[bytes]
    fetched: list[Any]  # for each hook


class Stepper:
    def __init__(
        self, session: TrainingSession, step: BuiltStep, job: Job, diagnosis: Diagnosis, profile: Profile | None
    ) -> None:
        self._session = session
        self._step = step
        self._job = job
        self._diagnosis = diagnosis
        self._profile = profile
        self._warned_of_a_race = False

    def take_step(self, number: int, hook_fetches: Sequence[Any], *, summaries: bool) -> Outcome:
        began = time.perf_counter()
        postponed = [self._must_follow_the_step(fetches) for fetches in hook_fetches]
        along = [() if later else fetches for fetches, later in zip(hook_fetches, postponed)]
        summary_ops = self._step.builder.summaries if summaries else []
        with self._session.tracked(along):
            values, serialized, fetched = self._run(number, (self._step.fetches, summary_ops, along))
        self._diagnosis.check_finite(number, values, [update.loss for update in self._step.updates])

        for position, later in enumerate(postponed):
            if later:
                fetched[position] = self._session.run(hook_fetches[position])
        if self._profile:
            self._profile.finish_step(number)
        return Outcome(self._as_step(number, values, time.perf_counter() - began), serialized, fetched)

    def _run(self, number: int, fetches: Any) -> Any:
        feeds = self._step.feeds(number)
        tracing = self._profile.arguments(number) if self._profile else {}
        try:
            return self._job.call(lambda: self._session.run_untracked(fetches, feeds, **tracing))
        except tf.errors.OpError as error:
            failure = self._diagnosis.explain(error, number)
            if failure:
                raise failure from None
            raise

    def _must_follow_the_step(self, fetches: Any) -> bool:
        """A hook's fetch that changes the model, such as clipping its weights, would race with the update."""
        effects = self._session.effects_of(fetches)
        changed = effects.written & self._step.builder.model_variables.keys()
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
        first = self._step.updates[0].loss
        rate = float(values["learning_rate"]) if "learning_rate" in values else None
        named = {} if list(means) == [LOSS] else means
        return Step(number, means[first], by_tower[first], rate, seconds, losses=named)
