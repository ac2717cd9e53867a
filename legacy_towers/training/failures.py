"""Saying in one message why a step failed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import listing
from ..distributed.job import Job
from ..errors import Failure, cause_of
from ..inputs.batches import Inputs, StepInputs, failure_inside
from ..inputs.order import Share
from ..inputs.towers import SPLIT_OP
from ..runs.folder import RunFolder
from ..towers.tower import LOSS

WAY_PAST = "To get past it, resume with another --seed (other examples), --clip_norm or a lower learning rate."


class InputFailure(Failure):
    """The step could not fetch its batch, so it changed nothing."""


@dataclass(frozen=True)
class Diagnosis:
    inputs: Inputs
    share: Share
    job: Job
    folder: RunFolder | None

    def explain(self, error: tf.errors.OpError, number: int) -> Failure | None:
        """The Failure behind TensorFlow's error, or None if it is not one that a user can mend."""
        failed_op = error.op.type if error.op else None
        from_a_reader = failure_inside(error)
        if from_a_reader:
            return InputFailure(str(from_a_reader))
        if failed_op == "IteratorGetNext" and isinstance(error, tf.errors.OutOfRangeError):
            return InputFailure(f"the inputs ended at step {number}. End the Dataset with .repeat().")
        if error.op and error.op.name.startswith(SPLIT_OP):
            return InputFailure(f"step {number}: the towers cannot share the batch evenly. Use drop_remainder=True.")
        if failed_op == "HistogramSummary":
            return self._not_finite(number, 0, f"{error.op.name} is NaN or infinite")
        if isinstance(error, tf.errors.ResourceExhaustedError):
            return Failure(
                f"step {number} ran out of memory. Use more towers with a smaller batch each: "
                "towers that share a device accumulate their gradients."
            )
        if isinstance(error, tf.errors.UnimplementedError) and "determinis" in cause_of(error).lower():
            return Failure(f"step {number}: {cause_of(error)}. Leave out --deterministic, or replace that op.")
        elsewhere = self.job.explain(error)
        if failed_op == "IteratorGetNext" and not elsewhere:
            return InputFailure(f"step {number}: the inputs failed: {cause_of(error)}")
        return elsewhere

    def check_finite(self, number: int, values: dict[str, Any], minimised: list[str]) -> None:
        for name in minimised:
            losses = values["losses"][name]
            if not np.isfinite(losses).all():
                tower = int(np.isfinite(losses).argmin())
                subject = "the loss" if name == LOSS else f"the loss {name!r}"
                raise self._not_finite(number, tower, f"{subject} is {losses[tower]}")

        # Under float16 a gradient that overflows only lowers the loss scale, while it can go lower.
        finite = values["gradients_finite"]
        if not finite.all() and values.get("loss_scale", 1) <= 1:
            raise self._not_finite(number, int(finite.argmin()), "a gradient is NaN or infinite")

    def _not_finite(self, number: int, tower: int, fault: str) -> Failure:
        if isinstance(self.inputs, StepInputs):
            taken = self.inputs.taken_by(self.share, number, tower)
            examples = f"examples {listing(taken, 16)} of {self.inputs.examples.name}, counted from 0"
        else:
            examples = f"its examples of batch {number}"
        latest = self.folder.latest_checkpoint() if self.folder else None
        kept = f" The last checkpoint, {latest}, is good." if latest else ""
        return Failure(f"step {number}, tower {tower}: {fault}, on {examples}. It was not applied.{kept} {WAY_PAST}")
