"""The steps that the two programs take side by side."""

import math
from collections import defaultdict

import numpy as np

from ..console import counted
from .agreement import Gap, Quantity, gaps, norm
from .explanations import Explanation
from .pairing import ForwardPasses
from .side_by_side import Outcome, SideBySide, Trial
from .step_numbers import FURTHEST_DUE, due_steps, later_steps
from .supplies import Values
from .verdict import Findings, Undecided

_STEPS_PER_UPDATE = 3
_LARGE_GRADIENT = 1e5
# Beyond these shares, rounding would hide a slip.
_MOST_NOISE = 0.1
_MOST_LOSS_NOISE = 1e-3


class Trials:
    def __init__(self, both: SideBySide, forward: ForwardPasses, findings: Findings) -> None:
        self._both = both
        self._forward = forward
        self._findings = findings
        self._gradient_norms: list[float] = []
        self._relative_noise: dict[Quantity, float] = {}
        self._largest_error = 0.0
        # Given one gradient, an optimizer op is the same arithmetic on both sides.
        self._exact = {name for theirs, _ in both.dense for name in (theirs.variable, *theirs.slots.values())}

    def run(self, first: int) -> None:
        """Stops at the first step in which the programs disagree."""
        both = self._both
        findings = self._findings
        numbers = due_steps(both.port, first, _STEPS_PER_UPDATE)
        updates_due = {update for number in numbers for update in both.port.due(number)}
        if len(updates_due) < len(both.port.step.updates):
            raise Undecided(f"One of the port's updates is not due in the {FURTHEST_DUE} steps from step {first}.")

        # Ordinary steps, each from the state that the one before left.
        if not all(self._agree(Trial(number), carry_on=True) for number in numbers):
            return
        if both.dense and not any(self._gradient_norms):
            findings.gaps.append("Every gradient was zero on these examples, so the steps showed nothing.")
            return

        # Clipping acts only on large gradients. A power of two scales them without rounding.
        typical = min((size for size in self._gradient_norms if size), default=1.0)
        exponent = np.ceil(np.log2(_LARGE_GRADIENT / typical))
        scale = 2.0 ** np.clip(exponent, 4, 30)
        if not all(self._agree(Trial(number, scale)) for number in due_steps(both.port, numbers[-1] + 1, 1)):
            return

        # An average's decay shows only after its warm-up, and only where the average lags behind.
        averages = [name for name in both.state if both.pairs.cause_for(name) == "EMA"]
        both.state = both.state | {name: both.state[name] / 2 for name in averages}
        later = later_steps(both)
        if not all(self._agree(Trial(number)) for number in later):
            return
        self._say_what_was_checked(numbers, later)

    def _agree(self, trial: Trial, *, carry_on: bool = False) -> bool:
        both = self._both
        ours, values = both.step_port(trial)
        theirs = both.step_old(trial, ours, values)
        results = [*theirs.losses.values(), *theirs.gradients.values()]
        if not all(np.isfinite(result).all() for result in results):
            raise Undecided(f"The old graph's loss or gradients are not finite at step {trial.number}.")

        found = list(gaps(theirs, ours, both.changing))
        ours.after = {}  # the largest thing held, and no longer needed
        failing = self._beyond_rounding(found, trial, theirs, ours, values, reuse=not carry_on)
        if failing:
            explanation = Explanation(both, self._forward, trial, theirs, ours)
            self._findings.measured += explanation.of(failing, self._findings.certain)
            return False

        self._note_the_error(found, trial)
        if carry_on:
            norms = [gap.old for gap in found if gap.quantity.kind == "gradient"]
            self._gradient_norms.append(norm(np.array(norms)))
            both.state = theirs.after
        return True

    def _note_the_error(self, found: list[Gap], trial: Trial) -> None:
        """Agreement within rounding proves little where the rounding is large."""
        groups = defaultdict(list)
        for gap in found:
            kind = gap.quantity.kind
            if kind == "change":
                kind = self._both.pairs.cause_for(str(gap.quantity.key))
            groups[kind].append(gap)

        gradients = groups["gradient"]
        self._largest_error = max(self._largest_error, _share([gap.distance for gap in gradients], gradients))

        for kind, group in groups.items():
            error = _share([max(gap.distance - gap.floor, 0) for gap in group], group)
            most = _MOST_LOSS_NOISE if kind == "loss" else _MOST_NOISE
            if error > most and not self._findings.gaps:
                self._findings.gaps.append(
                    f"At step {trial.number} the two sides are {error:.1%} apart ({kind}). Rounding alone moves "
                    "the old graph as far, and so could hide a slip. A later checkpoint is steadier."
                )

    def _beyond_rounding(
        self, found: list[Gap], trial: Trial, theirs: Outcome, ours: Outcome, values: Values, *, reuse: bool
    ) -> list[Gap]:
        """Rounding is measured only where the fixed tolerance is not enough, as it costs a step each time."""
        known = self._relative_noise if reuse else {}
        failing = [gap for gap in found if gap.exceeds(known.get(gap.quantity, 0) * gap.old)]
        noise: dict[Quantity, float] = {}
        inexact = [name for name in self._both.changing if name not in self._exact]

        # A ReLU or a maximum that rounding tipped one way is tipped by one of the two directions.
        for sign in (1, -1):
            if not failing:
                break
            for gap in gaps(theirs, self._both.step_old(trial, ours, values, nudge=sign), inexact):
                if np.isfinite(gap.distance):
                    noise[gap.quantity] = max(noise.get(gap.quantity, 0), gap.distance)
                    self._relative_noise[gap.quantity] = noise[gap.quantity] / (gap.old or np.inf)
            failing = [gap for gap in failing if gap.exceeds(noise.get(gap.quantity, 0))]
        return failing

    def _say_what_was_checked(self, numbers: list[int], later: list[int]) -> None:
        both = self._both
        towers = counted(len(both.port.passes), "tower")
        changing = [name for name in both.pairs.places if name in both.old.written]
        causes = [both.pairs.cause_for(name) for name in changing]
        weights = len(set(changing) & set(both.pairs.weights))
        slots = causes.count("optimizer") - weights
        lines = [
            f"{counted(len(numbers), 'step')} from step {numbers[0]}, each from one state: the losses of {towers}, "
            f"and {counted(len(both.dense), 'averaged gradient')} (apart by {self._largest_error:.1e} of their norm).",
            f"The change in {counted(weights, 'weight')}, {counted(slots, 'slot')}, "
            f"{counted(causes.count('statistics'), 'statistic')} and {counted(causes.count('EMA'), 'moving average')}.",
            "A step with the gradients scaled up, in which any clipping acts.",
        ]
        if later:
            lines.append(f"{counted(len(later), 'more step')}, with the step number set to as much as {later[-1]}.")
        self._findings.checked[:0] = lines


def _share(distances: list[float], group: list[Gap]) -> float:
    """The distances together, as a share of the old quantities together."""
    return math.hypot(*distances) / (math.hypot(*(gap.old for gap in group)) or 1)
