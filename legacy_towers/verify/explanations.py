"""What a disagreement in a step points at."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..console import counted
from .agreement import Gap, comparable_losses, norm
from .pairing import ForwardPasses
from .side_by_side import Outcome, SideBySide, Trial
from .verdict import Difference

_CHANGE_HINTS = {
    "optimizer": "The losses agree. Look at the update rule, its rate and settings, and the scale of its gradients.",
    "statistics": "Look at batch norm's decay or momentum, whether it is fused, and whose updates run (--update_ops).",
    "EMA": "Look at `ema_decay`, and at its warm-up.",
}


@dataclass(frozen=True)
class Explanation:
    both: SideBySide
    forward: ForwardPasses
    trial: Trial
    theirs: Outcome
    ours: Outcome

    def of(self, failing: list[Gap], known: list[Difference]) -> list[Difference]:
        """Only the earliest kind of quantity is reported, since the others follow from it."""
        first = failing[0].quantity
        if first.kind == "loss":
            return list(self._of_loss(int(first.key)))
        if first.kind == "gradient":
            return [self._of_gradients([gap for gap in failing if gap.quantity.kind == "gradient"])]
        return list(self._of_changes(failing, known))

    def _of_loss(self, update: int) -> Iterator[Difference]:
        departure = self.forward.first_departure(self.trial.number)
        if departure:
            yield departure

        old, new = comparable_losses(self.theirs.losses[update], self.ours.losses[update])
        tower = int(np.argmax(np.nan_to_num(np.abs(old - new), nan=np.inf)))
        values = [float(old[tower]), float(new[tower])]
        whose = f"tower {tower}'s loss" if len(old) > 1 else "the loss"
        hint = "One is a whole multiple of the other: a sum in place of a mean?" if _is_multiple(*values) else ""
        cause = departure.cause if departure else "loss"
        yield Difference(cause, f"{whose} at {self.trial}", values[0], values[1], hint)

    def _of_gradients(self, failing: list[Gap]) -> Difference:
        first = failing[0]
        node = str(first.quantity.key)
        variable = next(apply.variable for apply, _ in self.both.dense if apply.node == node)
        where = f"the norm of the averaged gradient of {variable} at {self.trial}"
        if self.trial.gradient_scale != 1:
            cause = "gradient scale" if self.trial.gradient_scale > 1 else "gradient"
            return Difference(cause, where, first.old, first.new, self._hint_at_scale())

        # The same direction and another length is a matter of scale.
        ratio = first.new / (first.old or np.inf)
        if norm(self.theirs.gradients[node] * ratio - self.ours.gradients[node]) < 0.05 * first.distance:
            hint = f"The port's is {ratio:.4g} times the old. Look at sum or mean over the towers, and at clipping."
            return Difference("gradient scale", where, first.old, first.new, hint)
        hint = (
            f"The losses agree, but {counted(len(failing), 'gradient')} of {len(self.theirs.gradients)} do not; "
            f"this one by {first.distance:.3g}. Look for clipping, a stop_gradient, or a very small penalty."
        )
        return Difference("gradient", where, first.old, first.new, hint)

    def _of_changes(self, failing: list[Gap], known: list[Difference]) -> Iterator[Difference]:
        """One for each cause that is not known yet. The averages follow the weights, and so differ if those do."""
        causes = {str(gap.quantity.key): self.both.pairs.cause_for(str(gap.quantity.key)) for gap in failing}
        explained = {"optimizer" if difference.cause == "schedule" else difference.cause for difference in known}
        if "optimizer" in causes.values():
            explained.add("EMA")
        for gap, (name, cause) in zip(failing, causes.items()):
            if cause not in explained:
                explained.add(cause)
                hint = _CHANGE_HINTS[cause] if self.trial.gradient_scale == 1 else self._hint_at_scale()
                where = f"the size of the change in {name} at {self.trial}"
                yield Difference(cause, where, gap.old, gap.new, hint)

    def _hint_at_scale(self) -> str:
        if self.trial.gradient_scale > 1:
            return "Only large gradients differ: look at how each side clips them."
        return "Only small gradients differ: look for weight decay outside the loss, and at any epsilon."


def _is_multiple(a: float, b: float) -> bool:
    smaller, larger = sorted([abs(a), abs(b)])
    ratio = larger / smaller if smaller else 0
    return math.isfinite(ratio) and ratio > 1.5 and abs(ratio - round(ratio)) < 1e-4
